"""Installs packages from conda-forge into FOLDER, on a machine that has no conda."""

import argparse
import asyncio
from pathlib import Path

import rattler
import yaml


async def install(packages: list[str], folder: Path) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=machine)
    # The unpacked packages stay, since only they have the licences.
    await rattler.install(records, folder, cache_dir=folder / "pkgs", show_progress=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("packages", nargs="*")
    parser.add_argument("--file", type=Path, help="an environment.yml that lists more packages")
    arguments = parser.parse_args()
    if arguments.file:
        arguments.packages += yaml.safe_load(arguments.file.read_bytes())["dependencies"]
    asyncio.run(install(arguments.packages, arguments.folder.resolve()))
