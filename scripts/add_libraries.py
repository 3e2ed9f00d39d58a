"""Copies the libraries that installed programs load from the toolchain to beside them.

`cmake --install` runs it. The libraries go in PREFIX/lib/fenc, and their licences and the bill of
materials in PREFIX/share/doc/fenc.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# It runs with -I, which leaves the repository off the path.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from scripts.bill_of_materials import sha256_of
from scripts.notices import add_notices

# It unwinds the stacks of every library in a process, so all must share one.
UNWINDER = "libgcc_s.so.1"
# The engine opens it by name, when a model first decodes on a GPU. It needs no library of the
# toolchain's.
NVJPEG = "libnvjpeg.so.13"
# Of the file as NVIDIA publishes it, such as in its wheel nvidia-nvjpeg 13.0.1.86.
NVJPEG_SHA256 = "1a359ba735541f0b21d9dd41166b5af05c0609476771ddc688f3cc80e38f1d74"


def libraries_of(program: Path, conda: Path) -> set[str]:
    environment = os.environ | {"LD_LIBRARY_PATH": str(conda / "lib")}
    listing = subprocess.check_output(["ldd", program], env=environment, text=True)
    return set(re.findall(rf"(\S+) => {re.escape(str(conda))}/", listing))


def trust_the_system(library: Path, conda: Path) -> None:
    """libcurl, which sends traces, would look for its authorities in the toolchain."""
    ours, systems = bytes(conda / "ssl/cacert.pem"), b"/etc/ssl/certs/ca-certificates.crt"
    # conda leaves zeros after a path that it has put in, so there is room for a longer one.
    size = max(len(ours), len(systems)) + 1
    library.write_bytes(
        library.read_bytes().replace(ours.ljust(size, b"\0"), systems.ljust(size, b"\0"))
    )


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


def add_nvjpeg(conda: Path, folder: Path) -> Path:
    """NVIDIA lets it be passed on only unmodified, so this undoes conda-forge's one change to it.

    That turned its RUNPATH into an RPATH.
    """
    copy = Path(shutil.copy(conda / "lib" / NVJPEG, folder))
    subprocess.run([conda / "bin/patchelf", "--set-rpath", "$ORIGIN", copy], check=True)
    if sha256_of(copy) != NVJPEG_SHA256:
        raise SystemExit(
            f"{NVJPEG} is not the file that NVIDIA published, so it may not be shipped. "
            "For a new version, set NVJPEG_SHA256 from NVIDIA's own copy."
        )
    return copy


def hidden_name(library: str) -> str:
    return library.replace(".so", "-fenc.so", 1)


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
    names = {library.name: hidden_name(library.name) for library in libraries}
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
        if name.startswith("libcurl."):
            trust_the_system(copy, conda)
        forget_prefix(copy, conda)
    for program in programs:
        # conda's compiler adds its own folder to the search path, which CMake will not take out. A
        # forced RPATH comes before LD_LIBRARY_PATH, where another protobuf might be. The driver and
        # cuDNN are not among these libraries, so they are still found there.
        search = f"$ORIGIN/{os.path.relpath(folder, program.parent)}"
        flags = ["--force-rpath", "--set-rpath", search]
        subprocess.run([conda / "bin/patchelf", *flags, program], check=True)
    copies = {name: folder / name for name in libraries}
    if hidden:
        hide([folder / name for name in libraries - {UNWINDER}], programs, conda)
        copies |= {name: folder / hidden_name(name) for name in libraries - {UNWINDER}}
    # The name of the section that holds the GPU's code.
    cuda = any(b".nv_fatbin" in program.read_bytes() for program in programs)
    if cuda:
        copies[NVJPEG] = add_nvjpeg(conda, folder)
    add_notices(prefix, conda, programs, copies, cuda)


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
