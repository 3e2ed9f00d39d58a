"""ONNX Runtime as the peer, on the CPU."""

import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

from bench.common.tables import Array

# onnxruntime has no type annotations.
Session = Any
Value = Any

REPETITIONS = 15
LEAST_SECONDS = 0.5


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


def _to_value(array: Array) -> Value:
    if array.dtype.kind != "S":
        return onnxruntime.OrtValue.ortvalue_from_numpy(array)
    # Python can make a tensor of strings only as a model's output.
    strings = TensorProto(data_type=TensorProto.STRING, dims=array.shape)
    strings.string_data.extend(array.ravel().tolist())
    node = helper.make_node("Constant", [], ["y"], value=strings)
    output = helper.make_tensor_value_info("y", TensorProto.STRING, array.shape)
    graph = helper.make_graph([node], "strings", [], [output])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    maker = onnxruntime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    return maker.run_with_ort_values(["y"], {})[0]


def time_run(session: Session, inputs: list[Array], output: Array) -> float:
    """The median seconds to fill `output`. All is bound first, so no conversion is timed."""
    values = [_to_value(array) for array in inputs]
    binding = session.io_binding()
    for port, value in zip(session.get_inputs(), values, strict=True):
        binding.bind_ortvalue_input(port.name, value)
    name = session.get_outputs()[0].name
    binding.bind_output(name, "cpu", 0, output.dtype.type, output.shape, output.ctypes.data)
    session.run_with_iobinding(binding)
    seconds: list[float] = []
    end = time.perf_counter() + LEAST_SECONDS
    while len(seconds) < REPETITIONS or time.perf_counter() < end:
        start = time.perf_counter()
        session.run_with_iobinding(binding)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def load_seconds(model: Path) -> float:
    """With its default number of threads."""
    start = time.perf_counter()
    session = open_session(model, threads=0)
    seconds = time.perf_counter() - start
    del session
    return seconds
