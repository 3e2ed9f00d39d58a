"""The two models that are served, with rows for them and the right answers."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bench.common.tables import Array, Storage, make_queries, make_table, save_model
from bench.pipeline.data import CATEGORICAL_COLUMNS, NUMERIC_COLUMNS, make_batch, make_pipeline
from bench.pipeline.models import KEYS, NUMBERS, save_pipeline

TABLE, CRITEO = "table", "criteo"
CRITEO_ROWS = 2**18
KEYS_AT_A_TIME = 2**20
# A turn cycles through different rows, because repeated keys would be found in a cache.
CALLS_IN_A_WINDOW = 1024
WINDOW_BYTES = 32 << 20


@dataclass
class Workload:
    model: str
    inputs: dict[str, Array]
    output: str
    expected: Array
    tolerance: Array  # Relative, for each column of the output.

    def __len__(self) -> int:
        return len(self.expected)

    @property
    def input_bytes(self) -> int:
        return sum(array.nbytes for array in self.inputs.values())

    def rows(self, start: int, count: int) -> "Workload":
        chosen = slice(start, start + count)
        inputs = {name: array[chosen] for name, array in self.inputs.items()}
        return replace(self, inputs=inputs, expected=self.expected[chosen])

    def window(self, call_rows: int, turn: int) -> "Workload":
        """The rows for one turn: a whole number of calls, and others than the last turn's."""
        call_bytes = self.input_bytes // len(self) * call_rows
        calls = min(CALLS_IN_A_WINDOW, WINDOW_BYTES // call_bytes, len(self) // call_rows)
        count = max(calls, 1) * call_rows
        return self.rows(turn % (len(self) // count) * count, count)

    def check(self, output: Array) -> None:
        output = output.reshape(self.expected.shape)
        if np.array_equal(output, self.expected):
            return
        right = np.isclose(output, self.expected, rtol=self.tolerance, atol=1e-6)
        if not right.all():
            raise AssertionError(f"{self.model}: {(~right).sum()} of {right.size} values are wrong")


def model_file(repository: Path, model: str) -> Path:
    return repository / model / "1/model.onnx"


def make_table_workload(repository: Path, keys: int, queries: int) -> Workload:
    random = np.random.default_rng(keys)
    table = make_table("random", keys, random)
    file = model_file(repository, TABLE)
    file.parent.mkdir(parents=True)
    save_model(table, "external", file)
    with ThreadPoolExecutor() as pool:
        parts = pool.map(
            lambda seeded: make_queries(table, "uniform", KEYS_AT_A_TIME, seeded),
            random.spawn(queries // KEYS_AT_A_TIME),
        )
    x, y = map(np.concatenate, zip(*parts, strict=True))
    return Workload(TABLE, {"x": x}, "y", y, np.zeros(1))


def make_criteo_workload(repository: Path, largest: int, storage: Storage) -> Workload:
    pipeline = make_pipeline("random", largest)
    (repository / CRITEO).mkdir(parents=True)
    save_pipeline(pipeline, storage, model_file(repository, CRITEO).parent)
    batch = make_batch(pipeline, CRITEO_ROWS)
    inputs = dict(zip(NUMBERS + KEYS, batch.inputs, strict=True))
    expected = np.column_stack(batch.scaled + batch.ordinals).astype(np.float32)
    tolerance = np.array([1e-5] * NUMERIC_COLUMNS + [0] * CATEGORICAL_COLUMNS)
    return Workload(CRITEO, inputs, "features", expected, tolerance)
