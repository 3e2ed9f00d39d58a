"""The speed of each image case beside its peers, and the check of its output."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

from bench.common.tables import Array
from bench.images.cases import SELECTING_OPERATORS, Case, Targets
from bench.images.data import ImageData, Input
from bench.images.image_bench import ImageBench, Timing
from bench.images.models import make_model
from bench.images.ort_peer import OrtPeer

CHECKED_IMAGES = 4
# As shares of the largest output. Sampling rounds a coordinate of 500 to float32, hence so much.
TOLERANCES = {"float32": 5e-4, "float16": 5e-3}
UINT8_TOLERANCE = 0.55  # The reference is not rounded.


class Peer(Protocol):
    name: str
    version: str

    def seconds(self, case: Case, inputs: Sequence[Input]) -> float | None:
        """The median, or None if the peer has no kernel for the case's type."""

    def deviation(
        self, case: Case, inputs: Sequence[Input], samples: list[int], output: Array
    ) -> tuple[float, float]:
        """The largest difference from the peer's float32 result, and that result's largest size."""


@dataclass
class ImageResult:
    name: str
    device: str
    device_description: str
    peer: str
    shape: tuple[int, ...]
    targets: Targets
    fenc: Timing | None = None
    difference: float | None = None
    peer_seconds: float | None = None
    compiled_seconds: float | None = None
    errors: list[str] = field(default_factory=list)

    @contextmanager
    def recording_failure(self, stage: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.errors.append(f"{stage}: {type(error).__name__}: {error}")


def _tolerance(case: Case, largest: float) -> float:
    if case.operator in SELECTING_OPERATORS:
        return 0
    if case.output_type == "uint8":
        return UINT8_TOLERANCE
    return TOLERANCES[case.output_type] * largest


def _measure(
    case: Case, device: str, data: ImageData, bench: ImageBench, peer: Peer
) -> ImageResult:
    inputs = data.inputs(case)
    shape, peer_name = inputs[0].shape, f"{peer.name} {peer.version}"
    result = ImageResult(
        case.name, device, bench.device_description, peer_name, shape, case.targets
    )
    samples = sorted({int(image) for image in np.linspace(0, shape[0] - 1, CHECKED_IMAGES)})
    with result.recording_failure("fenc"):
        result.fenc, output = bench.time(make_model(case), inputs, case.output_type, samples)
    if result.fenc:
        with result.recording_failure("check"):
            difference, largest = peer.deviation(case, inputs, samples, output)
            tolerance = _tolerance(case, largest)
            if not difference <= tolerance:  # Which NaN never is.
                raise ValueError(f"the output is off by {difference:.3g}, beyond {tolerance:.3g}")
            result.difference = difference
    with result.recording_failure(peer.name):
        result.peer_seconds = peer.seconds(case, inputs)
    return result


def measure_cpu(cases: Sequence[Case], megabytes: float) -> Iterator[ImageResult]:
    with tempfile.TemporaryDirectory() as name, closing(ImageBench("cpu", Path(name))) as bench:
        data, peer = ImageData(Path(name), megabytes), OrtPeer(Path(name))
        for case in cases:
            yield _measure(case, "cpu", data, bench, peer)


def measure_cuda(cases: Sequence[Case], megabytes: float) -> Iterator[ImageResult]:
    """A result is yielded a second time when it gains the time of torch.compile."""
    # Only this part needs PyTorch.
    from bench.images.compiler import Compiler
    from bench.images.torch_peer import TorchPeer

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        data = ImageData(folder, megabytes)
        compiled = [case for case in cases if case.targets.compiled]
        shapes = [data.images_shape(case) for case in compiled]
        compiler = stack.enter_context(closing(Compiler(compiled, shapes)))
        bench = stack.enter_context(closing(ImageBench("cuda", folder)))
        peer = TorchPeer()
        compiler.wait_until_gpu_is_left_alone()

        waiting: list[tuple[Case, ImageResult]] = []
        for case in cases:
            result = _measure(case, "cuda", data, bench, peer)
            yield result
            if case.targets.compiled:
                waiting.append((case, result))
            while waiting and (compiler.ready() or case is cases[-1]):
                chain, result = waiting.pop(0)
                with result.recording_failure("torch.compile"):
                    result.compiled_seconds = compiler.seconds(chain, data.inputs(chain)[0])
                yield result
