"""Seeded Criteo-shaped data: what a pipeline has fitted, rows for it, and the right answers."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from bench.common.tables import Array, Table, make_queries, make_table

NUMERIC_COLUMNS = 13
CATEGORICAL_COLUMNS = 26
SMALLEST_TABLE = 10
MISSING_RATE = 0.2


@dataclass
class Pipeline:
    medians: Array
    offsets: Array
    scales: Array
    tables: list[Table]  # The largest first.


@dataclass
class Batch:
    numbers: list[Array]
    keys: list[Array]
    scaled: list[Array]
    ordinals: list[Array]

    @property
    def rows(self) -> int:
        return len(self.keys[0])

    @property
    def inputs(self) -> list[Array]:
        return [column.reshape(-1, 1) for column in self.numbers + self.keys]

    def check(self, output: Array) -> None:
        """Ordinals are exact in float32, up to 2^24."""
        columns = output.reshape(self.rows, NUMERIC_COLUMNS + CATEGORICAL_COLUMNS).T
        for actual, scaled in zip(columns[:NUMERIC_COLUMNS], self.scaled, strict=True):
            np.testing.assert_allclose(actual, scaled, rtol=1e-5, atol=1e-6)
        for actual, ordinals in zip(columns[NUMERIC_COLUMNS:], self.ordinals, strict=True):
            np.testing.assert_array_equal(actual, ordinals.astype(np.float32))


def make_pipeline(key_set: str, largest: int) -> Pipeline:
    random = np.random.default_rng(largest)
    medians, offsets, scales = random.uniform(0.1, 10, (3, NUMERIC_COLUMNS)).astype(np.float32)
    sizes = np.geomspace(largest, SMALLEST_TABLE, CATEGORICAL_COLUMNS).round().astype(int).tolist()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        tables = pool.map(make_table, [key_set] * len(sizes), sizes, random.spawn(len(sizes)))
    return Pipeline(medians, offsets, scales, list(tables))


def make_batch(pipeline: Pipeline, rows: int) -> Batch:
    def numeric(column: int) -> tuple[Array, Array]:
        random = np.random.default_rng([rows, column])
        counts = np.floor(30 * random.standard_exponential(rows, np.float32))
        missing = random.random(rows, np.float32) < MISSING_RATE
        imputed = np.where(missing, pipeline.medians[column], counts)
        counts[missing] = np.nan
        return counts, (imputed - pipeline.offsets[column]) * pipeline.scales[column]

    def categorical(column: int) -> tuple[Array, Array]:
        random = np.random.default_rng([rows, NUMERIC_COLUMNS + column])
        return make_queries(pipeline.tables[column], "zipf", rows, random)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        numeric_columns = pool.map(numeric, range(NUMERIC_COLUMNS))
        categorical_columns = pool.map(categorical, range(CATEGORICAL_COLUMNS))
    numbers, scaled = zip(*numeric_columns, strict=True)
    keys, ordinals = zip(*categorical_columns, strict=True)
    return Batch(list(numbers), list(keys), list(scaled), list(ordinals))
