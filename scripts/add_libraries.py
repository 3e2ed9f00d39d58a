"""Copies what a folder's programs load from a conda environment into it, with the licences."""

import argparse
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

# These are compiled into the programs, so no library file leads to them.
COMPILED_IN = {"cli11", "cuda-cccl_linux-64", "cuda-cudart-static_linux-64", "nlohmann_json"}
LIBCSV_LICENCE = Path("/usr/share/doc/libcsv3/copyright")


def libraries_of(program: Path, conda: Path) -> set[str]:
    environment = os.environ | {"LD_LIBRARY_PATH": str(conda / "lib")}
    listing = subprocess.check_output(["ldd", program], env=environment, text=True)
    return set(re.findall(rf"(\S+) => {re.escape(str(conda))}/", listing))


def forget_prefix(library: Path, conda: Path) -> None:
    """OpenSSL would read its settings and modules from there, whoever came to own that path."""
    prefix = bytes(conda)
    library.write_bytes(library.read_bytes().replace(prefix, b"/opt/fenc".ljust(len(prefix), b"/")))


def add_licences(libraries: set[str], conda: Path, folder: Path) -> None:
    paths = {f"lib/{name}" for name in libraries}
    for record in conda.glob("conda-meta/*.json"):
        package = json.loads(record.read_bytes())
        if package["name"] in COMPILED_IN or paths.intersection(package["files"]):
            # They are under info/, or for GCC's libraries under share/.
            [licences] = Path(package["extracted_package_dir"]).glob("*/licenses")
            shutil.copytree(licences, folder / f"{package['name']}-{package['version']}")
    (folder / "libcsv").mkdir()
    shutil.copy(LIBCSV_LICENCE, folder / "libcsv")


def add_libraries(folder: Path, conda: Path) -> None:
    programs = list(folder.glob("bin/*"))
    libraries = {name for program in programs for name in libraries_of(program, conda)}
    (folder / "lib").mkdir()
    for name in libraries:
        # conda-forge's libstdc++ is mostly debugging information.
        strip = conda / "bin/x86_64-conda-linux-gnu-strip"
        copy = folder / "lib" / name
        subprocess.run([strip, "--strip-debug", "-o", copy, conda / "lib" / name], check=True)
        forget_prefix(copy, conda)
    # conda's compiler adds its own folder to the search path, which CMake will not take out. A
    # forced RPATH comes before LD_LIBRARY_PATH, where another protobuf might be.
    search = ["--force-rpath", "--set-rpath", "$ORIGIN/../lib"]
    subprocess.run([conda / "bin/patchelf", *search, *programs], check=True)
    add_licences(libraries, conda, folder / "share/doc/fenc/licences")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("conda", type=Path)
    arguments = parser.parse_args()
    add_libraries(arguments.folder, arguments.conda.absolute())
