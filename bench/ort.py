"""ONNX Runtime as the peer, on the CPU."""

import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from bench.tables import Array

Session = Any  # onnxruntime has no type annotations.

REPETITIONS = 15


def open_session(model: Path, threads: int) -> Session:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def keys_per_second(session: Session, queries: Array, expected: Array) -> float:
    """Both buffers are bound once, so no run allocates."""
    results = np.zeros_like(expected)
    binding = session.io_binding()
    binding.bind_cpu_input("x", queries)
    binding.bind_output("y", "cpu", 0, np.int64, results.shape, results.ctypes.data)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(results, expected)
    seconds = []
    for _ in range(REPETITIONS):
        start = time.perf_counter()
        session.run_with_iobinding(binding)
        seconds.append(time.perf_counter() - start)
    return len(queries) / statistics.median(seconds)


def load_seconds(model: Path) -> float:
    """With its default number of threads."""
    start = time.perf_counter()
    session = open_session(model, threads=0)
    seconds = time.perf_counter() - start
    del session
    return seconds
