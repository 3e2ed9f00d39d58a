"""torch.compile as a peer. It compiles in another process while the other cases are timed."""

import multiprocessing
import os
from collections.abc import Callable, Sequence

import torch

from bench.common.torch_clock import median_seconds
from bench.images import torch_peer
from bench.images.cases import Case
from bench.images.data import Input

PATIENCE_SECONDS = 120
REPETITIONS = 51


def _compile_without_running(
    graph: torch.fx.GraphModule, inputs: list[torch.Tensor]
) -> Callable[..., object]:
    """A back end for torch.compile. The first run tunes kernels, which needs an idle GPU."""
    torch._inductor.compile(graph, inputs)
    return lambda *tensors: tensors[:1]


def _fill_caches(cases: Sequence[Case], shapes: Sequence[tuple[int, ...]]) -> None:
    for case, shape in zip(cases, shapes, strict=True):
        images = torch.empty(shape, dtype=getattr(torch, case.dtype), device=torch_peer.DEVICE)
        function = torch_peer.function_of(case)
        torch.compile(function, backend=_compile_without_running, dynamic=False)(images)


def _seconds(case: Case, source: Input) -> float:
    torch.compiler.reset()
    images = torch_peer.upload(source)
    function = torch_peer.function_of(case)
    compiled = torch.compile(function, dynamic=False, fullgraph=True)
    torch.testing.assert_close(compiled(images), function(images), rtol=0, atol=1e-4)
    return median_seconds(lambda: compiled(images), REPETITIONS, queued=True)


class Compiler:
    def __init__(self, cases: Sequence[Case], shapes: Sequence[tuple[int, ...]]) -> None:
        # Or it starts a process on every core, during the timings.
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
        self._process = multiprocessing.get_context("spawn").Pool(1)
        self._opened = self._process.apply_async(torch_peer.open_device)
        # Should this fail, `seconds` merely takes longer.
        self._compiled = self._process.apply_async(_fill_caches, (cases, shapes))

    def wait_until_gpu_is_left_alone(self) -> None:
        self._opened.wait(PATIENCE_SECONDS)

    def ready(self) -> bool:
        return self._compiled.ready()

    def seconds(self, case: Case, source: Input) -> float:
        return self._process.apply_async(_seconds, (case, source)).get(PATIENCE_SECONDS)

    def close(self) -> None:
        self._process.terminate()
