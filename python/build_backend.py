"""Builds the wheel with scikit-build-core, inside the toolchain that scripts/setup installs.

So `pip install` needs no compiler, CUDA or library of the machine's, and works from a git URL.
"""

import os
import subprocess
import sysconfig
from pathlib import Path

from scikit_build_core import build
from scikit_build_core.build import build_sdist

__all__ = ["build_sdist", "build_wheel"]

ROOT = Path(__file__).parent.parent


def _enter_toolchain() -> None:
    # pip hides the machine's packages from a build, and setup needs pip itself.
    plain = {name: value for name, value in os.environ.items() if name != "PYTHONNOUSERSITE"}
    subprocess.run([ROOT / "scripts/setup"], check=True, env=plain)
    listing = subprocess.check_output(["bash", "-c", "source scripts/activate; env -0"], cwd=ROOT)
    os.environ.clear()
    os.environb.update(entry.partition(b"=")[::2] for entry in listing.split(b"\0") if entry)
    os.environ.setdefault("CMAKE_BUILD_PARALLEL_LEVEL", str(len(os.sched_getaffinity(0))))


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, str | list[str]] | None = None,
    metadata_directory: str | None = None,
) -> str:
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        raise SystemExit("this Python has no headers; on Debian and Ubuntu, install python3-dev")
    _enter_toolchain()
    name: str = build.build_wheel(wheel_directory, config_settings, metadata_directory)
    return name
