"""Tables whose every answer tells which version gave it."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.common.tables import Array, Table, save_model

# Odd, so that positions map to distinct keys. They come in no order, so a load must sort them.
SCATTER = np.int64(0x5851F42D4C957F2D)
BYTES_A_KEY = 19  # The most that an index takes.
SMALL_KEYS = 100_000
ROWS = 4096


@dataclass
class VersionedTable(Table):
    """No two versions are equal. The server shares equal tables, which would hide a leak."""

    version: int

    @property
    def values(self) -> Array:
        return values_at(np.arange(len(self.keys), dtype=np.int64), self.version)


def values_at(positions: Array, version: int) -> Array:
    return positions + (version << 32)


def make_version(size: int, version: int) -> VersionedTable:
    keys = np.arange(size, dtype=np.int64) * SCATTER
    return VersionedTable(keys, np.empty(0, np.int64), version)


def save_version(model: Path, table: VersionedTable, hidden: bool = False) -> Path:
    """Returns the version's folder. The server skips a hidden one."""
    folder = model / f"{'.' if hidden else ''}{table.version}"
    folder.mkdir(parents=True)
    save_model(table, "external", folder / "model.onnx")
    return folder


def reveal(hidden: Path) -> None:
    hidden.rename(hidden.with_name(hidden.name.removeprefix(".")))


def stage_large_model(size: int, store: Path, repository: Path) -> Path:
    """Puts the model "large" in the repository, hidden. `store` keeps each size for later calls."""
    original = store / f"table-{size}"
    if not original.exists():
        save_version(original, make_version(size, 1))
    return Path(shutil.copytree(original, repository / ".large", copy_function=os.link))


class Queries:
    """Keys from all over a table of this size."""

    def __init__(self, size: int, rows: int = ROWS) -> None:
        self._positions = np.random.default_rng(size).integers(0, size, rows)
        self.x: Array = self._positions * SCATTER

    def answer(self, version: int) -> Array:
        return values_at(self._positions, version)
