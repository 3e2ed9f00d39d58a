"""ONNX Runtime as the peer, on the CPU."""

import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from bench.tables import Array

REPETITIONS = 15


def open_session(model: Path, threads: int) -> Any:  # noqa: ANN401 (onnxruntime has no types)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def keys_per_second(model: Path, queries: dict[str, tuple[Array, Array]]) -> dict[str, float]:
    """By distribution, on one thread. Both buffers are bound once, so no run allocates."""
    session = open_session(model, threads=1)
    speeds = {}
    for distribution, (keys, expected) in queries.items():
        results = np.zeros_like(expected)
        binding = session.io_binding()
        binding.bind_cpu_input("x", keys)
        binding.bind_output("y", "cpu", 0, np.int64, results.shape, results.ctypes.data)
        session.run_with_iobinding(binding)
        np.testing.assert_array_equal(results, expected)
        seconds = []
        for _ in range(REPETITIONS):
            start = time.perf_counter()
            session.run_with_iobinding(binding)
            seconds.append(time.perf_counter() - start)
        speeds[distribution] = len(keys) / statistics.median(seconds)
    return speeds


def load_seconds(model: Path) -> float:
    """With its default number of threads."""
    start = time.perf_counter()
    session = open_session(model, threads=0)
    seconds = time.perf_counter() - start
    del session
    return seconds
