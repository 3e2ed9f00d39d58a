"""A table that is updated without end, and whose every answer tells which update gave it.

As in tables.py, a key is known by its position. Each update gives the first STEP positions values
that hold its number. It also deletes the oldest STEP of the others, and adds as many new ones. So
the table keeps its size, while its keys are ever new.
"""

import subprocess
from pathlib import Path

import numpy as np

from tests.soak.tables import SCATTER, make_version, save_version, values_at
from tests.soak.watch import WAIT_SECONDS
from tests.support.inference import Array
from tests.support.local_server import CLIENT

# An update is then 160 KiB, so the writer compacts a table of up to 2 M keys at every seventh.
STEP = 4096
UNKNOWN = -1
MOST_ROWS = 4096


class Updater:
    """Saves the table with `keys` keys beside the first STEP, and updates it by `fenc update`."""

    def __init__(self, model: Path, keys: int, scratch: Path) -> None:
        self._keys = keys
        self._file = save_version(model, make_version(STEP + keys, 1)) / "model.onnx"
        self._set, self._delete = scratch / "set.csv", scratch / "delete.csv"
        self.number = 0  # Of the last update.
        self.compactions = 0

    def update(self, compact: bool = False) -> None:
        self.number += 1
        first = np.arange(STEP)
        deleted = first + self.number * STEP
        added = deleted + self._keys
        keys = np.concatenate([first, added]) * SCATTER
        values = np.concatenate([values_at(first, 1 + self.number), values_at(added, 1)])
        np.savetxt(self._set, np.c_[keys, values], "%d", ",", header="key,value", comments="")
        np.savetxt(self._delete, deleted * SCATTER, "%d", header="key", comments="")

        before = self._file.read_bytes()
        flags = ["--key=key", "--value=value", f"--set={self._set}", f"--delete={self._delete}"]
        command = [str(CLIENT), "update", str(self._file), *flags, *["--compact"] * compact]
        result = subprocess.run(command, capture_output=True, text=True, timeout=WAIT_SECONDS)
        if result.returncode != 0:
            raise RuntimeError(f"update {self.number} failed: {result.stderr}")
        self.compactions += self._file.read_bytes() != before


class Lookups:
    """Makes requests, and checks that the reply to the last one has all of one update."""

    def __init__(self, random: np.random.Generator, keys: int, update: int) -> None:
        self._random = random
        self._keys = keys
        self._positions: Array = np.empty(0, np.int64)
        self.update = update  # Of the last reply. An older one after it is wrong.

    def ask(self) -> Array:
        """Keys that each update sets, keys from all over, and those that are coming and going."""
        count = int((MOST_ROWS / 4) ** self._random.random())
        oldest = (1 + self.update) * STEP
        end, near = oldest + self._keys, 2 * STEP
        spans = [(0, STEP), (0, end), (oldest - STEP, oldest + near), (end - STEP, end + near)]
        self._positions = np.concatenate([self._random.integers(*span, count) for span in spans])
        return self._positions * SCATTER

    def fault_in(self, y: Array) -> str:
        positions = self._positions
        if y.shape != positions.shape:
            return f"the shape {y.shape}, for {len(positions)} keys"
        previous, update = self.update, (int(y[0]) >> 32) - 1
        if update < previous:
            return f"update {update} after update {previous}"
        self.update = update
        oldest = (1 + update) * STEP
        expected = np.select(
            [positions < STEP, (oldest <= positions) & (positions < oldest + self._keys)],
            [values_at(positions, 1 + update), values_at(positions, 1)],
            UNKNOWN,
        )
        wrong = np.count_nonzero(y != expected)
        return f"{wrong} of {len(y)} values are not those of update {update}" if wrong else ""
