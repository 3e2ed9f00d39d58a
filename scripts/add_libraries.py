"""Copies the libraries that installed programs load from the toolchain to beside them.

`cmake --install` runs it. The libraries go in PREFIX/lib/fenc, and their licences in
PREFIX/share/doc/fenc/licences.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# These are compiled into the programs, so no library file leads to them.
COMPILED_IN = {
    "cli11",
    "cuda-cccl_linux-64",
    "cuda-cudart-static_linux-64",
    "libboost-headers",
    "nlohmann_json",
    "dlpack",
    "nanobind",
}
# It unwinds the stacks of every library in a process, so all must share one.
UNWINDER = "libgcc_s.so.1"
# The engine opens it by name, when a model first decodes on a GPU. It is copied as NVIDIA made it,
# and needs no library of the toolchain's.
NVJPEG = "libnvjpeg.so.13"


def libraries_of(program: Path, conda: Path) -> set[str]:
    environment = os.environ | {"LD_LIBRARY_PATH": str(conda / "lib")}
    listing = subprocess.check_output(["ldd", program], env=environment, text=True)
    return set(re.findall(rf"(\S+) => {re.escape(str(conda))}/", listing))


def forget_prefix(library: Path, conda: Path) -> None:
    """OpenSSL would read its settings and modules from there, whoever came to own that path."""
    prefix = bytes(conda)
    library.write_bytes(library.read_bytes().replace(prefix, b"/opt/fenc".ljust(len(prefix), b"/")))


def emptied(folder: Path) -> Path:
    """A running server keeps files that were removed, but crashes on ones that are overwritten."""
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    return folder


def add_licences(libraries: set[str], conda: Path, folder: Path) -> None:
    paths = {f"lib/{name}" for name in libraries}
    for record in conda.glob("conda-meta/*.json"):
        package = json.loads(record.read_bytes())
        if package["name"] in COMPILED_IN or paths.intersection(package["files"]):
            # They are under info/, or for GCC's libraries under share/.
            [licences] = Path(package["extracted_package_dir"]).glob("*/licenses")
            shutil.copytree(licences, folder / f"{package['name']}-{package['version']}")


def hide(libraries: list[Path], programs: list[Path], conda: Path) -> None:
    """Gives the libraries, and every symbol that they define, names of their own.

    A process may hold other builds of libstdc++, protobuf, gRPC and OpenSSL. The loader would
    mix those with these wherever a file's name or a symbol's is the same.
    """
    nm = [str(conda / "bin/x86_64-conda-linux-gnu-nm"), "--dynamic", "--defined-only"]

    def rows(*files: Path | str) -> list[list[str]]:
        listing = subprocess.check_output([*nm, *files], text=True)
        return [row for line in listing.splitlines() if len(row := line.split()) == 3]

    # Absolute symbols name versions. Some libraries repeat a few of glibc's or the unwinder's.
    symbols = {name.partition("@")[0] for _, kind, name in rows(*libraries) if kind != "A"}
    shared = [*conda.glob("*/sysroot/lib64/lib[cm].so.6"), conda / "lib" / UNWINDER]
    symbols -= {name.partition("@")[0] for _, _, name in rows(*shared)}
    names = {library.name: library.name.replace(".so", "-fenc.so", 1) for library in libraries}
    patchelf = conda / "bin/patchelf"

    def rename(file: Path, symbol_map: str) -> None:
        subprocess.run([patchelf, "--rename-dynamic-symbols", symbol_map, file], check=True)
        flags = [word for pair in names.items() for word in ("--replace-needed", *pair)]
        subprocess.run([patchelf, *flags, file], check=True)
        if file.name in names:
            subprocess.run([patchelf, "--set-soname", names[file.name], file], check=True)
            file.rename(file.with_name(names[file.name]))

    with tempfile.NamedTemporaryFile("w") as symbol_map, ThreadPoolExecutor() as threads:
        symbol_map.writelines(f"{symbol} {symbol}.fenc\n" for symbol in symbols)
        symbol_map.flush()
        list(threads.map(lambda file: rename(file, symbol_map.name), libraries + programs))


def add_libraries(prefix: Path, conda: Path, programs: list[Path], hidden: bool) -> None:
    libraries = {name for program in programs for name in libraries_of(program, conda)}
    folder = emptied(prefix / "lib/fenc")
    strip = conda / "bin/x86_64-conda-linux-gnu-strip"
    for name in libraries:
        # conda-forge's libstdc++ is mostly debugging information.
        copy = folder / name
        subprocess.run([strip, "--strip-debug", "-o", copy, conda / "lib" / name], check=True)
        forget_prefix(copy, conda)
    for program in programs:
        # conda's compiler adds its own folder to the search path, which CMake will not take out. A
        # forced RPATH comes before LD_LIBRARY_PATH, where another protobuf might be. The driver and
        # cuDNN are not among these libraries, so they are still found there.
        search = f"$ORIGIN/{os.path.relpath(folder, program.parent)}"
        flags = ["--force-rpath", "--set-rpath", search]
        subprocess.run([conda / "bin/patchelf", *flags, program], check=True)
    if hidden:
        hide([folder / name for name in libraries - {UNWINDER}], programs, conda)
    shutil.copy(conda / "lib" / NVJPEG, folder)
    add_licences(libraries | {NVJPEG}, conda, emptied(prefix / "share/doc/fenc/licences"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--hide", action="store_true", help="rename the libraries and their symbols"
    )
    parser.add_argument("prefix", type=Path)
    parser.add_argument("conda", type=Path)
    parser.add_argument("programs", nargs="+", help="their paths under the prefix")
    arguments = parser.parse_args()
    prefix = arguments.prefix
    add_libraries(
        prefix, arguments.conda, [prefix / path for path in arguments.programs], arguments.hide
    )
