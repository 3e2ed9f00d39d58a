"""Fits the Criteo-shaped pipeline's 26 vocabularies of text to Parquet files."""

import os
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import fenc
from bench.common.timing import Comparison
from bench.pipeline.data import make_pipeline
from bench.pipeline.models import KEYS

LARGEST, FILES, TURNS = 1_000_000, 100, 2


def _write(vocabularies: list[pa.Array], rows: int, file: Path) -> None:
    """Rank r has a probability near 1/r."""
    random = np.random.default_rng(int(file.stem))
    columns = [
        keys.take(np.exp(random.random(rows) * np.log(len(keys) + 1)).astype(np.int32) - 1)
        for keys in vocabularies
    ]
    pq.write_table(pa.table(columns, KEYS), file, row_group_size=2**17)


def _count(files: list[Path]) -> list[int]:
    """Each column's counts, left inside DuckDB. Gives how many keys each has."""
    with duckdb.connect(config={"preserve_insertion_order": False}) as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.read_parquet(list(map(str, files))).create_view("data")
        query = "CREATE OR REPLACE TABLE counts AS SELECT {0}, count(*) FROM data GROUP BY {0}"
        return [connection.execute(query.format(name)).fetchall()[0][0] for name in KEYS]


def _fit(files: list[Path], folder: Path) -> list[int]:
    model = fenc.fit({"codes": {n: fenc.features.Vocabulary(n) for n in KEYS}}, files, "cpu")
    model.save(folder / "fitted")
    sizes = {table["feature"]: table["keys"] for table in model.plan["tables"]}
    return [sizes[name] for name in KEYS]


def _timed(work: Callable[[], list[int]]) -> tuple[float, list[int]]:
    start = time.perf_counter()
    sizes = work()
    return time.perf_counter() - start, sizes


def measure(folder: Path, rows: int) -> Iterator[Comparison]:
    tables = make_pipeline("string", LARGEST).tables
    vocabularies = [pa.array(table.keys).cast(pa.string()) for table in tables]
    files = [folder / f"{number}.parquet" for number in range(FILES)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(partial(_write, vocabularies, rows // FILES), files))
    ways = [partial(_fit, files[: FILES // 10], folder), partial(_fit, files, folder)]
    turns = [list(map(_timed, [*ways, partial(_count, files)])) for _ in range(TURNS)]
    assert turns[0][1][1] == turns[0][2][1]
    tenth, ours, theirs = (statistics.mean(t for t, _ in way) for way in zip(*turns, strict=True))
    case = f"Fitting and saving 26 vocabularies, {rows:,} rows"
    yield Comparison(case, ours, "DuckDB's counting alone", theirs, 1 / 1.3)
    yield Comparison(case, ours, "a tenth of the rows", tenth, 1 / 11)
