"""Makes FOLDER hold exactly these groups of lock.json. It needs no conda, and solves nothing."""

import argparse
import asyncio
import json
import os
from pathlib import Path

import rattler

LOCK = Path(__file__).with_name("lock.json")
CHANNEL = rattler.Channel(os.environ.get("FENC_CONDA_CHANNEL", "conda-forge")).base_url


def record_of(path: str, sha256: str) -> rattler.RepoDataRecord:
    """`path` is SUBDIR/NAME-VERSION-BUILD with an archive's suffix."""
    subdir, file = path.split("/")
    name, version, build = file.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2)
    package = rattler.PackageRecord(
        name, version, rattler.BuildString(build), 0, subdir, sha256=bytes.fromhex(sha256)
    )
    return rattler.RepoDataRecord(package, file, CHANNEL + path, CHANNEL)


async def install(groups: list[str], folder: Path) -> None:
    lock = json.loads(LOCK.read_bytes())
    packages = {path: sha256 for group in groups for path, sha256 in lock[group].items()}
    records = [record_of(*package) for package in packages.items()]
    # The unpacked packages stay, since only they have the licences.
    await rattler.install(records, folder, cache_dir=folder / "pkgs", show_progress=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("groups", nargs="+")
    arguments = parser.parse_args()
    asyncio.run(install(arguments.groups, arguments.folder.resolve()))
    # rattler's own threads can still call into Python while it shuts down, which crashes it. All
    # the files are written by now, so the shutdown is skipped.
    os._exit(0)
