"""Fills an installed share/doc/fenc: the notice, the licences' texts and the bill of materials."""

import json
import shutil
import tomllib
from pathlib import Path
from typing import Any

from scripts import bill_of_materials as bill
from scripts.licences import LicenceError, Review, check_texts, review_of

ROOT = Path(__file__).resolve().parents[1]

# Headers and static libraries, to which no library file leads. tests/e2e/test_install.py holds
# these against what the compiler read.
IN_EVERY_PROGRAM = {
    "cli11",
    "gcc_impl_linux-64",
    "libboost-headers",
    "libgcc-devel_linux-64",
    "libopentelemetry-cpp-headers",
    "libstdcxx-devel_linux-64",
    "nlohmann_json",
    "sysroot_linux-64",
}
WITH_CUDA = {
    "cuda-cccl_linux-64",
    "cuda-crt-dev_linux-64",
    "cuda-cudart-dev_linux-64",
    "cuda-cudart-static_linux-64",
    "cuda-nvvm-tools",  # libdevice, the kernels' mathematical functions.
}
WITH_PYTHON = {"dlpack", "nanobind"}

Package = dict[str, Any]  # conda's record of an installed one.


def installed_packages(conda: Path) -> dict[str, Package]:
    records = (json.loads(file.read_bytes()) for file in conda.glob("conda-meta/*.json"))
    return {record["name"]: record for record in records}


def unpacked(package: Package) -> Path:
    return Path(package["extracted_package_dir"])


def texts_of(name: str, review: Review, packages: dict[str, Package]) -> dict[Path, Path]:
    """The licence's texts, by the paths that their copies get."""
    if review.texts:
        places = (text.split(":") for text in review.texts)
        return {Path(Path(path).name): unpacked(packages[owner]) / path for owner, path in places}
    folder = unpacked(packages[name]) / "info/licenses"
    texts = {file.relative_to(folder): file for file in folder.rglob("*") if file.is_file()}
    if not texts:
        raise LicenceError(f"The package {name} has no licence text")
    return texts


def add_package(
    name: str, files: list[Path], packages: dict[str, Package], prefix: Path, licences: Path
) -> bill.Component:
    package = packages[name]
    review = review_of("conda", name, ships_files=bool(files))
    texts = texts_of(name, review, packages)
    check_texts(name, review, texts.values())
    folder = licences / f"{name}-{package['version']}"
    for path, text in texts.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(text, folder / path)
    if review.source:
        # A library's source includes the patches and the scripts that it was built with.
        shutil.copytree(unpacked(package) / "info/recipe", folder / "recipe")
    where = {"build": package["build"], "channel": "conda-forge", "subdir": package["subdir"]}
    purl = bill.package_url("conda", name, package["version"], **where)
    return bill.component(name, package["version"], purl, review, bill.files_in(prefix, files))


def add_notices(
    prefix: Path, conda: Path, programs: list[Path], libraries: dict[str, Path], cuda: bool
) -> None:
    """`libraries` has the installed files, by their names in the toolchain."""
    packages = installed_packages(conda)
    python = any(program.suffix == ".so" for program in programs)
    compiled_in = [
        *IN_EVERY_PROGRAM,
        *(WITH_CUDA if cuda else ()),
        *(WITH_PYTHON if python else ()),
    ]
    shipped: dict[str, list[Path]] = {name: [] for name in compiled_in}
    owners = {path: name for name, package in packages.items() for path in package["files"]}
    for name, file in libraries.items():
        shipped.setdefault(owners[f"lib/{name}"], []).append(file)

    docs = prefix / "share/doc/fenc"
    shutil.rmtree(docs / "licences", ignore_errors=True)
    components = [
        add_package(name, files, packages, prefix, docs / "licences")
        for name, files in sorted(shipped.items())
    ]
    shutil.copyfile(ROOT / "deploy/NOTICE", docs / "NOTICE")
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    purl = bill.package_url("generic", "fenc", version)
    files = bill.files_in(prefix, programs)
    product = bill.component("fenc", version, purl, Review("Apache-2.0"), files)
    bill.write(prefix, product | {"type": "application"}, components)
