"""Starts the wheel's two programs. It is outside the package, so that they need not load NumPy."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def _become(name: str) -> NoReturn:
    # Python ignores these two, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "fenc/bin" / name, [name, *sys.argv[1:]])


def client() -> NoReturn:
    _become("fenc")


def server() -> NoReturn:
    _become("fenc-server")
