"""The Criteo-shaped pipeline as a model's file, and its rows as users hold them."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bench.common.tables import Array
from bench.pipeline.data import Batch, make_batch, make_pipeline
from bench.pipeline.models import KEYS, NUMBERS, save_pipeline

ROWS = 65_536
# Turns cycle through this many frames, which together outgrow the caches.
FRAMES = 8
KEY_SETS = {"integer": "random", "text": "string"}

Frame = Any  # Of pandas, Polars or Arrow.


def to_arrow(column: Array) -> pa.Array:
    return pa.array(column).cast(pa.string()) if column.dtype.kind == "S" else pa.array(column)


def table_of(batch: Batch) -> pa.Table:
    return pa.table([to_arrow(column) for column in batch.numbers + batch.keys], NUMBERS + KEYS)


def arrays_of(frame: pd.DataFrame) -> dict[str, Array]:
    """As ONNX Runtime and tritonclient take a frame."""
    return {name: frame[name].to_numpy().reshape(-1, 1) for name in frame.columns}


class Criteo:
    def __init__(self, keys: str, largest: int, repository: Path) -> None:
        self.keys = keys
        self.pipeline = make_pipeline(KEY_SETS[keys], largest)
        self.file = save_pipeline(
            self.pipeline, "tensors" if keys == "integer" else "lists", repository / keys
        )
        self._batch = make_batch(self.pipeline, FRAMES * ROWS)
        whole = table_of(self._batch)
        # `take` copies, so that no frame is a slice of another.
        self.tables = [whole.take(np.arange(i * ROWS, (i + 1) * ROWS)) for i in range(FRAMES)]
        self.pandas = [table.to_pandas() for table in self.tables]

    def check(self, result: Frame) -> None:
        """It is the result for the first frame, or for its first rows."""
        values = np.asarray(
            result
            if isinstance(result, np.ndarray | pd.DataFrame)
            else pa.table(result).to_pandas(),
            np.float32,
        )
        parts = self._batch.numbers, self._batch.keys, self._batch.scaled, self._batch.ordinals
        Batch(*([column[: len(values)] for column in part] for part in parts)).check(values)
