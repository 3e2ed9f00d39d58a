"""A frame, and one row, on the CPU."""

from collections.abc import Iterator

import numpy as np
import polars as pl

import fenc
from bench.common import model_bench, ort
from bench.common.timing import Comparison, Work, take_turns
from bench.frames import peers
from bench.frames.criteo import FRAMES, ROWS, Criteo, Frame, arrays_of
from bench.pipeline.data import make_batch
from bench.pipeline.models import KEYS

PEER_TARGET, SCIKIT_LEARN_TARGET, ROW_EXTRA_SECONDS = 3, 20, 15e-6


def checked(criteo: Criteo, transform: peers.Peer, frames: list[Frame]) -> Work:
    criteo.check(transform(frames[0]))
    return lambda turn: transform(frames[turn % FRAMES])


def frames(criteo: Criteo, threads: int, seconds: float) -> Iterator[Comparison]:
    model = fenc.load(criteo.file, "cpu", threads=threads)
    polars = [pl.DataFrame(table) for table in criteo.tables]
    categorical = [frame.astype(dict.fromkeys(KEYS, "category")) for frame in criteo.pandas]
    ways = {
        "pandas": (model.transform, criteo.pandas),
        "Polars": (model.transform, polars),
        "Arrow": (model.transform, criteo.tables),
        "categories": (model.transform, categorical),
        "Index.get_indexer": (peers.pandas_indexers(criteo, threads), criteo.pandas),
        "Polars joins": (peers.polars_joins(criteo), polars),
        "ONNX Runtime": (peers.onnx_runtime(criteo, threads), criteo.pandas),
        "scikit-learn": (peers.scikit_learn(criteo, threads), criteo.pandas),
    }
    times = take_turns({name: checked(criteo, *way) for name, way in ways.items()}, seconds)
    rivals = {"Index.get_indexer": "pandas", "Polars joins": "Polars", "ONNX Runtime": "pandas"}
    case = f"{ROWS:,} rows, {criteo.keys} keys, {threads} threads"
    for peer, kind in rivals.items():
        yield Comparison(f"{case}, {kind}", times[kind], peer, times[peer], PEER_TARGET)
    yield Comparison(
        f"{case}, pandas",
        times["pandas"],
        "scikit-learn",
        times["scikit-learn"],
        SCIKIT_LEARN_TARGET,
    )
    for kind in ("Arrow", "categories"):
        yield Comparison(f"{case}, {kind}", times[kind], "fenc on pandas", times["pandas"])


def one_row(criteo: Criteo, seconds: float) -> Iterator[Comparison]:
    model, session = fenc.load(criteo.file, "cpu", threads=1), ort.open_session(criteo.file, 1)
    rows = [
        {
            name: np.ascontiguousarray(array)
            for name, array in arrays_of(criteo.pandas[0][i : i + 1]).items()
        }
        for i in range(64)
    ]
    criteo.check(model.run(rows[0])["features"])
    criteo.check(session.run(None, rows[0])[0])
    times = take_turns(
        {
            "fenc": lambda turn: model.run(rows[turn % len(rows)]),
            "ort": lambda turn: session.run(None, rows[turn % len(rows)]),
        },
        seconds,
        calls=20,
    )
    model_bench.write_workload(criteo.file, make_batch(criteo.pipeline, 1).inputs)
    steps = model_bench.time_workloads(criteo.file, "cpu")[1]
    case = f"One row as a dict of arrays, {criteo.keys} keys"
    yield Comparison(
        case, times["fenc"], "the engine's steps alone", steps, None, ROW_EXTRA_SECONDS
    )
    yield Comparison(case, times["fenc"], "ONNX Runtime", times["ort"], 1)
