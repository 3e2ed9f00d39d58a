"""What the image benchmark measures, and the targets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bench.common.tables import Array

TYPES = ("float32", "uint8", "float16")
# The height and width that make an image about 3 MB of float32, by channels.
SIDES = {3: 512, 12: 256, 64: 112}

UNSHUFFLE_CHAIN = "normalise_pool_unshuffle"
RESIZE_CHAIN = "resize_crop_normalise"
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
PHOTO, RESIZED = (480, 640, 3), (256, 341)
CROP_ROWS, CROP_COLUMNS = slice(16, 240), slice(58, 282)

SELECTING_OPERATORS = ("MaxPool", "GlobalMaxPool", "DepthToSpace", "SpaceToDepth")
UINT8_OPERATORS = ("MaxPool", "DepthToSpace", "SpaceToDepth", "Resize")


@dataclass(frozen=True)
class Targets:
    """The least speeds, as multiples of another's. All but `onnxruntime` are for the GPU."""

    copy: float | None = None
    eager: float | None = None
    compiled: float | None = None
    onnxruntime: float | None = None
    one_launch: bool = False


@dataclass(frozen=True)
class Case:
    label: str
    operator: str  # ONNX's name for it, or one of the chains.
    image: tuple[int, int, int]  # Height, width and channels.
    targets: Targets
    attributes: dict[str, Any] = field(default_factory=dict)
    weights: tuple[Array, ...] = ()  # The inputs after the image.
    resized: tuple[int, int] | None = None
    dtype: str = "float32"
    batch_share: float = 1.0

    @property
    def name(self) -> str:
        return f"{self.label} C={self.image[2]} {self.dtype}"

    @property
    def is_chain(self) -> bool:
        return self.operator in (UNSHUFFLE_CHAIN, RESIZE_CHAIN)

    @property
    def output_type(self) -> str:
        return "float32" if self.is_chain else self.dtype

    def in_float32(self) -> "Case":
        """The same work on inputs of float32, which is the reference for every type."""
        return replace(self, dtype="float32")


def _image(channels: int) -> tuple[int, int, int]:
    return SIDES[channels], SIDES[channels], channels


def _weights(*shape: int, least: float = -1) -> Array:
    """float16 holds them exactly, so every type has the same ones."""
    return np.random.default_rng().uniform(least, 1, shape).astype(np.float16)


def _window(size: int, stride: int, pad: int) -> dict[str, Any]:
    return {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [pad] * 4}


def _chains() -> Iterator[Case]:
    targets = Targets(copy=0.85, compiled=3, onnxruntime=3, one_launch=True)
    unshuffle = Case(UNSHUFFLE_CHAIN, UNSHUFFLE_CHAIN, _image(3), targets, dtype="uint8")
    yield unshuffle
    # As many images as a float32 case has. A launch's fixed cost weighs more here.
    yield replace(unshuffle, label=f"{UNSHUFFLE_CHAIN} quarter batch", batch_share=0.25)
    targets = Targets(eager=3, onnxruntime=3)
    for label, antialias in ((RESIZE_CHAIN, 0), (f"{RESIZE_CHAIN} antialias", 1)):
        attributes = {"mode": "linear", "antialias": antialias, "exclude_outside": antialias}
        yield Case(label, RESIZE_CHAIN, PHOTO, targets, attributes, resized=RESIZED, dtype="uint8")


def _pools_and_shuffles(channels: int) -> Iterator[Case]:
    image, targets = _image(channels), Targets(copy=0.75, onnxruntime=1.2)
    for operator, counting in (("MaxPool", {}), ("AveragePool", {"count_include_pad": 1})):
        for size, pad in ((2, 0), (3, 1)):
            attributes = _window(size, 2, pad) | counting
            yield Case(f"{operator} {size}x{size} stride 2", operator, image, targets, attributes)
        yield Case(f"Global{operator}", f"Global{operator}", image, targets)
    yield Case("SpaceToDepth", "SpaceToDepth", image, targets, {"blocksize": 2})
    if channels % 4 == 0:
        for mode in ("DCR", "CRD"):
            attributes = {"blocksize": 2, "mode": mode}
            yield Case(f"DepthToSpace {mode}", "DepthToSpace", image, targets, attributes)


def _normalisations(channels: int) -> Iterator[Case]:
    image, targets = _image(channels), Targets(copy=0.75)
    weights = tuple(_weights(channels, least=0.25) for _ in range(4))
    yield Case("BatchNormalization", "BatchNormalization", image, targets, weights=weights)
    # With the default alpha, a plain copy would pass the check.
    yield Case("LRN 5", "LRN", image, targets, {"size": 5, "alpha": 0.5})


def _samplers(channels: int) -> Iterator[Case]:
    image, targets = _image(channels), Targets(eager=1)
    yield Case("GridSample bilinear", "GridSample", image, targets, {"mode": "bilinear"})
    for scale in (0.625, 2):
        side = int(SIDES[channels] * scale)
        label = f"Resize linear x{scale}"
        yield Case(label, "Resize", image, targets, {"mode": "linear"}, resized=(side, side))


def _convolutions() -> Iterator[Case]:
    def conv(label: str, channels: int, kernel: Array, target: float) -> Case:
        size = kernel.shape[-1]
        attributes = _window(size, 1, size // 2) | {"group": channels // kernel.shape[1]}
        return Case(label, "Conv", _image(channels), Targets(eager=target), attributes, (kernel,))

    for outputs in (3, 16):
        yield conv(f"Conv 3x3 to {outputs}", 3, _weights(outputs, 3, 3, 3), 2)
    label, weights = "ConvTranspose 4x4 stride 2 to 3", (_weights(3, 3, 4, 4),)
    yield Case(label, "ConvTranspose", _image(3), Targets(eager=2), _window(4, 2, 1), weights)
    for channels in SIDES:
        yield conv("Conv depthwise 5x5", channels, _weights(channels, 1, 5, 5), 1.5)
    yield conv("Conv wide 3x3 to 64", 64, _weights(64, 64, 3, 3), 1)


def _in_type(case: Case, dtype: str) -> Case:
    targets = {
        "float32": case.targets,
        "float16": Targets(eager=1),
        "uint8": Targets(copy=0.8) if case.operator in SELECTING_OPERATORS else Targets(),
    }
    return replace(case, dtype=dtype, targets=targets[dtype])


def make_cases(types: Sequence[str]) -> list[Case]:
    """The chains, and then each operator in each type."""
    families = (_pools_and_shuffles, _normalisations, _samplers)
    operators = [case for family in families for channels in SIDES for case in family(channels)]
    operators += _convolutions()
    return [
        *_chains(),
        *(
            _in_type(case, dtype)
            for dtype in TYPES
            if dtype in types
            for case in operators
            if dtype != "uint8" or case.operator in UINT8_OPERATORS
        ),
    ]
