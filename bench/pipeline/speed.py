"""The speed of the Criteo-shaped pipeline, beside its peers."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.common import model_bench, ort
from bench.common.tables import Storage
from bench.pipeline.data import Batch, Pipeline, make_batch, make_pipeline
from bench.pipeline.models import save_pipeline, save_separate_tables

CPU_ROWS = (1, 1024, 65_536)
# The least speed that is wanted, as a multiple of the peer's.
CPU_TARGETS = {"random": (10, 3, 3), "string": (2, 2, 2), "long string": (2, 2, 2)}
TORCH_ROWS, TORCH_TARGET = 65_536, 8
SEPARATE_ROWS, SEPARATE_TARGET = 2**20, 0.7


@dataclass
class SpeedResult:
    device: str
    key_set: str
    rows: int
    steps: int
    seconds: float
    peer: str
    peer_seconds: float
    target: float | None


def _time_fenc(model: Path, device: str, batches: list[Batch]) -> dict[int, float]:
    for batch in batches:
        model_bench.write_workload(model, batch.inputs)
    seconds = model_bench.time_workloads(model, device)
    for batch in batches:
        batch.check(model_bench.first_output(model, batch.rows, np.float32))
    return seconds


def measure_cpu(key_set: str, largest: int) -> Iterator[SpeedResult]:
    pipeline = make_pipeline(key_set, largest)
    batches = [make_batch(pipeline, rows) for rows in CPU_ROWS]
    with tempfile.TemporaryDirectory() as name:
        storage: Storage = "tensors" if key_set == "random" else "lists"
        model = save_pipeline(pipeline, storage, Path(name, "criteo"))
        steps = len(model_bench.step_kinds(model, "cpu"))
        session = ort.open_session(model, threads=1)
        seconds = _time_fenc(model, "cpu", batches)
    for batch, target in zip(batches, CPU_TARGETS[key_set], strict=True):
        rows = batch.rows
        output = np.zeros((rows, len(batch.inputs)), np.float32)
        peer_seconds = ort.time_run(session, batch.inputs, output)
        batch.check(output)
        yield SpeedResult(
            "cpu", key_set, rows, steps, seconds[rows], "ONNX Runtime", peer_seconds, target
        )


def _time_separate_tables(pipeline: Pipeline, batch: Batch, folder: Path) -> tuple[str, float]:
    """Returns what ran, and its seconds."""
    model = save_separate_tables(pipeline, "external", folder)
    kinds = model_bench.step_kinds(model, "cuda")
    model_bench.write_workload(model, batch.keys)
    seconds = model_bench.time_workloads(model, "cuda")[batch.rows]
    largest_table_output = model_bench.first_output(model, batch.rows, np.int64)
    np.testing.assert_array_equal(largest_table_output, batch.ordinals[0])
    return f"tables alone, {len(kinds)} {' and '.join(sorted(set(kinds)))} steps", seconds


def measure_cuda(largest: int) -> Iterator[SpeedResult]:
    def result(batch: Batch, peer: str, peer_seconds: float, target: float | None) -> SpeedResult:
        rows = batch.rows
        return SpeedResult("cuda", "random", rows, steps, seconds[rows], peer, peer_seconds, target)

    pipeline = make_pipeline("random", largest)
    small, large = make_batch(pipeline, TORCH_ROWS), make_batch(pipeline, SEPARATE_ROWS)
    with tempfile.TemporaryDirectory() as name:
        model = save_pipeline(pipeline, "external", Path(name, "criteo"))
        steps = len(model_bench.step_kinds(model, "cuda"))
        seconds = _time_fenc(model, "cuda", [small, large])
        separate = _time_separate_tables(pipeline, large, Path(name, "tables"))
    yield result(large, *separate, SEPARATE_TARGET)

    # Only this comparison needs PyTorch.
    from bench.pipeline.torch_peer import TorchPipeline

    peer = TorchPipeline(pipeline, small)
    yield result(small, "PyTorch", peer.eager_seconds(), TORCH_TARGET)
    yield result(small, "PyTorch as a CUDA graph", peer.replayed_seconds(), None)
