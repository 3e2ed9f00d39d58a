"""Random images and sampling grids, in files that all cases and processes share."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.common.tables import Array
from bench.images.cases import Case

PIECE_BYTES = 2**22  # No image is larger.


@dataclass(frozen=True)
class Input:
    """The start of a file."""

    file: Path
    dtype: str
    shape: tuple[int, ...]

    def array(self) -> Array:
        return np.memmap(self.file, self.dtype, "r+", shape=self.shape)


def _noise(dtype: str) -> Array:
    """Floats are centred on zero, or every average over an image would look alike."""
    random = np.random.default_rng()
    count = PIECE_BYTES // np.dtype(dtype).itemsize
    if dtype == "uint8":
        return random.integers(0, 256, count, np.uint8)
    return random.standard_normal(count, np.float32).astype(dtype)


def _rotation(height: int, width: int, dtype: str) -> Array:
    """A grid that turns an image by up to 30 degrees, as augmentation does."""
    angle = np.random.default_rng().uniform(-math.pi / 6, math.pi / 6)
    cosine, sine = math.cos(angle), math.sin(angle)
    x = np.linspace(-1, 1, width, dtype=np.float32)
    y = np.linspace(-1, 1, height, dtype=np.float32)[:, None]
    return np.stack([x * cosine - y * sine, x * sine + y * cosine], axis=-1).astype(dtype)


class ImageData:
    """Makes each file when it is first needed."""

    def __init__(self, folder: Path, megabytes: float) -> None:
        self._folder = folder
        self._bytes = megabytes * 1e6

    def _file(self, name: str, pieces: int, make_piece: Callable[[], Array]) -> Path:
        path = self._folder / name
        if not path.exists():
            with ThreadPoolExecutor() as threads, path.open("wb") as file:
                for piece in threads.map(lambda _: make_piece(), range(pieces)):
                    file.write(piece.data)
        return path

    def images_shape(self, case: Case) -> tuple[int, ...]:
        image_bytes = math.prod(case.image) * np.dtype(case.dtype).itemsize
        return math.ceil(self._bytes * case.batch_share / image_bytes), *case.image

    def inputs(self, case: Case) -> list[Input]:
        dtype, shape = case.dtype, self.images_shape(case)
        # The batch is rounded up to whole images, which takes up to one piece more.
        pieces = math.ceil(self._bytes / PIECE_BYTES) + 1
        images = Input(self._file(dtype, pieces, lambda: _noise(dtype)), dtype, shape)
        if case.operator != "GridSample":
            return [images]
        count, height, width, _ = shape
        name = f"grid_{count}_{height}_{width}_{dtype}"
        grids = self._file(name, count, lambda: _rotation(height, width, dtype))
        return [images, Input(grids, dtype, (count, height, width, 2))]
