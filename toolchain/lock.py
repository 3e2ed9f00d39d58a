"""Solves environment.yml, and writes every package's file and checksum to lock.json."""

import asyncio
import json
import os
from pathlib import Path

import rattler
import yaml

HERE = Path(__file__).parent
# The oldest machine that fenc supports, whatever this one is. It has no GPU driver, so that the
# driver of the machine that solves has no say in the CUDA version.
MACHINE = {"__unix": "0", "__linux": "4.18", "__glibc": "2.28"}

Packages = dict[str, str]  # From SUBDIR/FILE to its SHA-256.


async def solve(
    specs: list[str], pinned: list[rattler.RepoDataRecord] | None = None
) -> list[rattler.RepoDataRecord]:
    machine = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in MACHINE.items()
    ]
    return await rattler.solve(
        ["conda-forge"], specs, virtual_packages=machine, pinned_packages=pinned
    )


def listing(records: list[rattler.RepoDataRecord], left_out: list[str]) -> Packages:
    return {
        f"{record.subdir}/{record.file_name}": (record.sha256 or b"").hex()
        for record in records
        if record.name.normalized not in left_out
    }


async def lock() -> dict[str, Packages]:
    environment = yaml.safe_load((HERE / "environment.yml").read_bytes())
    groups, left_out = environment["groups"], environment["left_out"]
    # Solved together, so that any choice of groups fits in one folder.
    everything = await solve([spec for specs in groups.values() for spec in specs])
    locked: dict[str, Packages] = {}
    for name, specs in groups.items():
        packages = listing(await solve(specs, everything), left_out)
        locked[name] = {
            file: sha256 for file, sha256 in packages.items() if file not in locked.get("build", {})
        }
    for name, specs in environment["separate"].items():
        locked[name] = listing(await solve(specs), left_out)
    return locked


if __name__ == "__main__":
    text = json.dumps(asyncio.run(lock()), indent=1, sort_keys=True)
    (HERE / "lock.json").write_text(text + "\n")
    os._exit(0)  # See install.py.
