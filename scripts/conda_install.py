"""Installs programs from conda-forge into FOLDER/bin, on a machine that has no conda."""

import argparse
import asyncio
import tempfile
from pathlib import Path

import rattler


async def install(packages: list[str], folder: Path) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=machine)
    with tempfile.TemporaryDirectory() as cache:
        await rattler.install(records, folder, cache_dir=Path(cache), show_progress=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("packages", nargs="+")
    arguments = parser.parse_args()
    asyncio.run(install(arguments.packages, arguments.folder.resolve()))
