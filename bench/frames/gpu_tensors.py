"""PyTorch's GPU tensors, in and out. It needs PyTorch, and onnxruntime-gpu for the peer."""

import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch

import fenc
from bench.common.tables import make_queries, make_table, save_model
from bench.common.timing import Comparison, Work, take_turns
from bench.frames.criteo import Criteo, arrays_of
from tests.support.onnx_models import Operator, between_transposes, chain_model

EXTRA_SECONDS = 30e-6
TABLE_KEYS = 1_000_000
LOOKUP_SIZES = [1, 2**10, 2**16, 2**20, 2**24]
IMAGE_COUNTS = [1, 16, 256]
IMAGE_OPERATORS: dict[str, tuple[Operator, tuple[int, ...]]] = {
    "MaxPool 2x2": (("MaxPool", {"kernel_shape": [2, 2], "strides": [2, 2]}), (224, 224, 3)),
    "DepthToSpace 2": (("DepthToSpace", {"blocksize": 2}), (112, 112, 12)),
}

Tensors = dict[str, Any]


def _kernel_seconds(run: Callable[[], object]) -> float:
    """As the GPU itself times the kernels of one call."""
    calls = 20
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(calls):
            run()
    kernels = [event for event in profile.events() if "fenc::" in event.name]
    return (
        len(kernels)
        / calls
        * statistics.median(float(event.device_time) for event in kernels)
        / 1e6
    )


def _peer(file: Path, inputs: Tensors, expected: Tensors) -> Callable[[], object]:
    """Its outputs are allocated and bound once, which fenc's are not."""
    session = onnxruntime.InferenceSession(
        file, providers=[("CUDAExecutionProvider", {"prefer_nhwc": "1"})]
    )
    if "CUDAExecutionProvider" not in session.get_providers():
        raise RuntimeError("ONNX Runtime could not use the GPU")
    binding = session.io_binding()
    outputs = {name: torch.empty_like(tensor) for name, tensor in expected.items()}
    for bind, tensors in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
        for name, tensor in tensors.items():
            dtype = np.dtype(str(tensor.dtype).removeprefix("torch.")).type
            bind(name, "cuda", 0, dtype, list(tensor.shape), tensor.data_ptr())

    def run() -> Tensors:
        session.run_with_iobinding(binding)  # It waits for its stream.
        return outputs

    for name, tensor in run().items():
        assert torch.equal(tensor, expected[name])
    return run


def _compare(
    case: str, model: fenc.Model, file: Path | None, inputs: Tensors, seconds: float
) -> Iterator[Comparison]:
    stream = torch.cuda.current_stream()

    def run() -> Tensors:
        outputs = model.run(inputs)
        stream.synchronize()
        return outputs

    ways: dict[str, Work] = {"fenc": lambda _: run()}
    if file and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        peer = _peer(file, inputs, run())
        ways["onnxruntime-gpu"] = lambda _: peer()
    times = take_turns(ways, seconds)
    ours = times.pop("fenc")
    yield Comparison(case, ours, "its kernel", _kernel_seconds(run), None, EXTRA_SECONDS)
    for name, theirs in times.items():
        yield Comparison(case, ours, name, theirs, 1)


def measure(criteo: Criteo, folder: Path, seconds: float) -> Iterator[Comparison]:
    random = np.random.default_rng(0)
    table = make_table("random", TABLE_KEYS, random)
    file = folder / "table.onnx"
    save_model(table, "lists", file)
    model = fenc.load(file, "cuda")
    for size in LOOKUP_SIZES:
        queries, expected = make_queries(table, "uniform", size, random)
        inputs = {"x": torch.from_numpy(queries).cuda()}
        np.testing.assert_array_equal(model.run(inputs)["y"].cpu(), expected)
        yield from _compare(f"Lookup of {size:,} on the GPU", model, file, inputs, seconds)

    for name, (operator, shape) in IMAGE_OPERATORS.items():
        file, graph = (
            folder / f"{operator[0]}.onnx",
            chain_model(between_transposes([operator]), np.float32),
        )
        graph.opset_import[0].version = 17  # The peer has NHWC kernels for this one.
        onnx.save(graph, file)
        model, on_cpu = fenc.load(file, "cuda"), fenc.load(file, "cpu")
        for count in IMAGE_COUNTS:
            images = torch.rand(count, *shape, device="cuda")
            np.testing.assert_array_equal(
                model.run({"X": images})["Y"].cpu(), on_cpu.run({"X": images.cpu()})["Y"]
            )
            yield from _compare(
                f"{name} of {count} on the GPU", model, file, {"X": images}, seconds
            )

    model = fenc.load(criteo.file, "cuda")
    inputs = {
        name: torch.tensor(array).cuda() for name, array in arrays_of(criteo.pandas[0]).items()
    }
    criteo.check(model.run(inputs)["features"].cpu().numpy())
    yield from _compare("The pipeline's 39 tensors on the GPU", model, None, inputs, seconds)
