"""`fenc transform` from Parquet to Parquet, against only reading and writing the same rows."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import fenc
from bench.common.timing import Comparison
from bench.frames.criteo import FRAMES, ROWS, Criteo
from tests.support.local_server import CLIENT

TARGET = 0.8
# The input is one file of this many rows, listed over and over. It stays in the page cache, for
# the peers too.
FILE_ROWS = 2_000_000
SMALL_SHARE = 10


def _repeated(table: pa.Table) -> pa.Table:
    return pa.concat_tables([table] * (FILE_ROWS // (FRAMES * ROWS) + 1))[:FILE_ROWS]


def _transform(criteo: Criteo, inputs: list[Path], output: Path) -> tuple[float, int]:
    """Its seconds, loading the model included, and its peak resident MiB."""
    command: list[Path | str] = [
        CLIENT,
        "transform",
        criteo.file,
        "--output",
        output,
        "--input",
        *inputs,
    ]
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(OSError, IndexError):
                peak = int(
                    Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
                )
            time.sleep(0.01)
    seconds = time.perf_counter() - start
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, "fenc transform")
    written = pq.ParquetFile(output)
    assert written.metadata.num_rows == FILE_ROWS * len(inputs)
    criteo.check(next(written.iter_batches(ROWS)))
    output.unlink()
    return seconds, peak // 1024


def _side_by_side(read: Callable[[], object], write: Callable[[], object], output: Path) -> float:
    """The outputs are in memory already, so neither side waits for the other."""
    start = time.perf_counter()
    with ThreadPoolExecutor() as pool:
        for side in [pool.submit(read), pool.submit(write)]:
            side.result()
    with output.open("rb") as file:
        os.fsync(file.fileno())  # As fenc does.
    seconds = time.perf_counter() - start
    output.unlink()
    return seconds


def _pyarrow(inputs: list[Path], features: pa.Table, output: Path) -> float:
    def read() -> None:
        for path in inputs:
            for _ in pq.ParquetFile(path).iter_batches():
                pass

    def write() -> None:
        with pq.ParquetWriter(output, features.schema) as writer:
            for _ in inputs:
                writer.write_table(features)

    return _side_by_side(read, write, output)


def _polars(inputs: list[Path], features: pa.Table, output: Path) -> float:
    rows = pl.concat([pl.DataFrame(features)] * len(inputs), rechunk=False).lazy()
    return _side_by_side(
        lambda: sum(len(batch) for batch in pl.scan_parquet(inputs).collect_batches()),
        lambda: rows.sink_parquet(output, compression="snappy"),
        output,
    )


def measure(criteo: Criteo, folder: Path, rows: int) -> Iterator[Comparison]:
    table, source, output = (
        pa.concat_tables(criteo.tables),
        folder / "rows.parquet",
        folder / "out.parquet",
    )
    pq.write_table(_repeated(table), source)
    features = _repeated(fenc.load(criteo.file, "cpu").transform(table))
    inputs = [source] * max(rows // FILE_ROWS, 1)
    few = inputs[: max(len(inputs) // SMALL_SHARE, 1)]
    _, small_peak = _transform(criteo, few, output)
    # The slower peer is found on one file, and spared the rest.
    peers = {"pyarrow": _pyarrow, "Polars": _polars}
    name = min(peers, key=lambda peer: peers[peer](inputs[:1], features, output))
    seconds, peak = _transform(criteo, inputs, output)
    case = f"{len(inputs) * FILE_ROWS:,} rows of Parquet, {criteo.keys} keys"
    note = f"{peak} MiB; {small_peak} MiB for {len(few) * FILE_ROWS:,} rows"
    yield Comparison(
        case,
        seconds,
        f"{name}, only reading and writing",
        peers[name](inputs, features, output),
        TARGET,
        note=note,
    )
