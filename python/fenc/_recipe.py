"""What an image processor does to one picture, in terms that belong to no library."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from fenc.errors import ExportError

Size = tuple[int, int]  # Height and width.
Filter = Literal["bilinear", "bicubic"]
# Of an odd margin, how much goes at the top or the left: the smaller half; the larger half if
# it is padding; or, as Python rounds, the even half.
OddMargin = Literal["smaller", "larger_padding", "even"]


@dataclass(frozen=True)
class Exactly:
    size: Size


@dataclass(frozen=True)
class ShorterSide:
    """The longer side keeps the aspect ratio, rounded down, and may be held to `longest`."""

    size: int
    longest: int | None = None
    # The two libraries round differently once `longest` applies.
    library: Literal["torchvision", "transformers"] = "torchvision"


@dataclass(frozen=True)
class Within:
    """As large as fits, rounded down."""

    size: Size


@dataclass(frozen=True)
class Resize:
    to: Exactly | ShorterSide | Within
    filter: Filter
    antialias: bool = True
    # Levels are resized as floats and rounded once, where Pillow rounds after each axis.
    rounds_once: bool = False


@dataclass(frozen=True)
class CentreCrop:
    """A picture that is too small is padded with zeros."""

    size: Size
    odd_margin: OddMargin


@dataclass(frozen=True)
class Arithmetic:
    """In FP32, by one constant or one for each of red, green and blue."""

    operator: Literal["Div", "Mul", "Sub"]
    constants: tuple[float, ...]


@dataclass(frozen=True)
class Letterbox:
    """YOLO's preprocessing, for `from_image_processor`: Ultralytics's LetterBox, then / 255.

    The picture keeps its aspect ratio and is centred on `size`, a side or a height and width. The
    model also gives each picture's "scale", and the "offsets" of its left and top edges.
    """

    size: int | Size = 640
    fill: int = 114
    scale_up: bool = True  # Or else a small picture keeps its size.


Step = Resize | CentreCrop | Arithmetic | Letterbox


@dataclass
class Recipe:
    steps: list[Step] = field(default_factory=list)
    # Last of all, zeros are added below and to the right: up to a size, or to the batch's largest.
    pad_to: Size | Literal["largest"] | None = None
    gives_mask: bool = False
    over_white: bool = False  # Transparent pixels. Otherwise alpha is dropped.
    resizes_with_pillow: bool = True  # Or else with torchvision's own kernels.


def checked_side(name: str, side: Any) -> int:
    is_number = isinstance(side, int | float | np.number) and not isinstance(side, bool)
    if not is_number or not 1 <= side <= 65_535 or side % 1 != 0:
        raise ExportError(f"{name} has {side!r}; expected a whole number of pixels, 1 to 65535")
    return int(side)


def checked_size(name: str, size: Any) -> Size:
    """From a side, or a list of one, or a height and a width."""
    sides = list(size) if isinstance(size, list | tuple) else [size]
    if len(sides) not in (1, 2):
        raise ExportError(f"{name} is {size!r}; expected a side, or a height and a width")
    return checked_side(name, sides[0]), checked_side(name, sides[-1])


def checked_constants(name: str, given: Any) -> tuple[float, ...]:
    values = np.ravel(np.asarray(given))
    if values.dtype.kind not in "iuf" or values.size not in (1, 3) or not np.isfinite(values).all():
        raise ExportError(f"{name} is {given!r}; expected a number, or one for each of 3 colours")
    return tuple(map(float, values))


def normalising(mean: Any, deviation: Any) -> list[Step]:
    divisors = checked_constants("the standard deviation", deviation)
    if 0 in divisors:
        raise ExportError(f"the standard deviation is {deviation!r}, and cannot be divided by")
    return [Arithmetic("Sub", checked_constants("the mean", mean)), Arithmetic("Div", divisors)]


TO_UNIT_RANGE = Arithmetic("Div", (255,))
