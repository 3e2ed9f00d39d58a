"""The time and memory that a table of string keys takes to load, each in a fresh process."""

import multiprocessing
import os
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tritonclient.grpc import InferenceServerClient

from bench.common import ort
from bench.common.load_cost import logged_load_seconds, memory_bytes
from bench.common.tables import Array, make_queries, make_table, save_model
from tests.support.inference import infer
from tests.support.local_server import local_server

CHECKED_QUERIES = 1000


@dataclass
class Load:
    """The bytes are those above the same program with a table of 100 keys."""

    seconds: float
    resident_bytes: int
    peak_bytes: int


@dataclass
class StringLoadResult:
    keys: int
    fenc: Load
    ort: Load


def _load_since(seconds: float, pid: int, idle_bytes: int) -> Load:
    return Load(
        seconds, memory_bytes(pid, "VmRSS") - idle_bytes, memory_bytes(pid, "VmHWM") - idle_bytes
    )


def _load_in_fenc(tiny: Path, model: Path, queries: Array) -> tuple[Load, Array]:
    with local_server(tiny, device="cpu") as server:
        idle_bytes = memory_bytes(server.process.pid, "VmRSS")
    with (
        local_server(model, device="cpu") as server,
        InferenceServerClient(server.address) as client,
    ):
        load = _load_since(logged_load_seconds(server), server.process.pid, idle_bytes)
        return load, infer(client, model.stem, {"x": queries})["y"]


def _load_in_ort(tiny: Path, model: Path, queries: Array) -> tuple[Load, Array]:
    ort.open_session(tiny, threads=0)
    idle_bytes = memory_bytes(os.getpid(), "VmRSS")
    start = time.perf_counter()
    session = ort.open_session(model, threads=0)
    load = _load_since(time.perf_counter() - start, os.getpid(), idle_bytes)
    return load, session.run(["y"], {"x": queries})[0]


def measure_string_loading(size: int) -> StringLoadResult:
    random = np.random.default_rng(size)
    table = make_table("string", size, random)
    keys, expected = make_queries(table, "uniform", CHECKED_QUERIES, random)
    queries = keys.astype(str).astype(object)
    with tempfile.TemporaryDirectory() as name:
        tiny = save_model(make_table("string", 100, random), "lists", Path(name, "tiny.onnx"))
        model = save_model(table, "lists", Path(name, "table.onnx"))
        fenc_load, fenc_answers = _load_in_fenc(tiny, model, queries)
        with multiprocessing.get_context("spawn").Pool(1) as fresh_process:
            ort_load, ort_answers = fresh_process.apply(_load_in_ort, (tiny, model, queries))
    np.testing.assert_array_equal(fenc_answers, expected)
    np.testing.assert_array_equal(ort_answers, expected)
    return StringLoadResult(size, fenc_load, ort_load)
