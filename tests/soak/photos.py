"""A model that takes photographs, files of ever new sizes for it, and what Pillow makes of them."""

from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from PIL import Image

from tests.support.inference import Array

WIDTH, HEIGHT = 96, 64  # Of a result.
SHORTEST_SIDE, LONGEST_SIDE = 8, 1024
# Enough for a server with a GPU to share them between its decoders and the host's cores.
LARGE_BATCH = 80
LARGE_BATCH_SHARE = 0.02
GPU_LEVELS = 3  # How far nvJPEG's pixels may be from Pillow's.

# Pillow's mode and options for each kind of file, and whether a GPU may decode it.
KINDS: list[tuple[str, dict[str, Any], bool]] = [
    ("RGB", {"format": "JPEG", "subsampling": "4:2:0", "quality": 75}, True),
    ("RGB", {"format": "JPEG", "subsampling": "4:2:2", "quality": 85}, True),
    ("RGB", {"format": "JPEG", "subsampling": "4:4:4", "quality": 95}, True),
    ("L", {"format": "JPEG"}, True),
    ("RGB", {"format": "JPEG", "progressive": True}, False),
    ("RGB", {"format": "PNG", "compress_level": 1}, False),
]

GRAPH = f"""
<ir_version: 10, opset_import: ["" : 20]>
thumbnails (seq(uint8[?]) x) => (uint8[N, {HEIGHT}, {WIDTH}, 3] y)
<int64[2] size = {{{HEIGHT}, {WIDTH}}}> {{
  each = SequenceMap <body = one (file) => (small) {{
    image = ImageDecoder (file)
    small = Resize <mode = "linear", antialias = 1, exclude_outside = 1, axes = [0, 1]>
                   (image, , , size)
  }}> (x)
  y = ConcatFromSequence <axis = 0, new_axis = 1> (each)
}}"""


def save_photo_model(file: Path) -> None:
    onnx.save(onnx.parser.parse_model(GRAPH), file)


@cache
def _scene() -> Image.Image:
    """Like a photograph, it has detail at every scale, so no two parts of it look alike."""
    random, size = np.random.default_rng(0), (LONGEST_SIDE, LONGEST_SIDE)
    layers = [
        Image.fromarray(random.integers(0, 256, (cells, cells, 3), np.uint8)).resize(size)
        for cells in (8, 32, 128)
    ]
    return Image.blend(Image.blend(layers[0], layers[1], 0.4), layers[2], 0.25)


def _thumbnail(file: bytes) -> Array:
    """The width goes first, as in the model. Pillow 13 would choose the order."""
    image, bilinear = Image.open(BytesIO(file)).convert("RGB"), Image.Resampling.BILINEAR
    narrowed = image.resize((WIDTH, image.height), bilinear)
    return np.asarray(narrowed.resize((WIDTH, HEIGHT), bilinear))


class Photos:
    """Makes requests that no server has seen, and checks the reply to the last one."""

    def __init__(self, random: np.random.Generator, on_gpu: bool, one_file: bool) -> None:
        self._random = random
        self._on_gpu = on_gpu
        self._one_file = one_file
        self._sent: list[tuple[bytes, str, int]] = []

    def _photo(self, longest_side: int) -> tuple[bytes, str, int]:
        """A file, its description, and by how many levels its result may differ."""
        width, height = self._random.integers(SHORTEST_SIDE, longest_side, 2).tolist()
        left, top = (int(self._random.integers(LONGEST_SIDE - side)) for side in (width, height))
        mode, options, for_gpu = KINDS[self._random.integers(len(KINDS))]
        file = BytesIO()
        _scene().crop((left, top, left + width, top + height)).convert(mode).save(file, **options)
        levels = GPU_LEVELS if for_gpu and self._on_gpu else 0
        return file.getvalue(), f"{width} x {height} {mode} {options}", levels

    def ask(self) -> Array:
        if not self._one_file and self._random.random() < LARGE_BATCH_SHARE:
            self._sent = [self._photo(LONGEST_SIDE // 4) for _ in range(LARGE_BATCH)]
        else:
            count = 1 if self._one_file else self._random.integers(1, 4)
            self._sent = [self._photo(LONGEST_SIDE) for _ in range(count)]
        return np.array([file for file, _, _ in self._sent], object)

    def fault_in(self, y: Array) -> str:
        if y.shape != (len(self._sent), HEIGHT, WIDTH, 3):
            return f"the shape {y.shape}, for {len(self._sent)} files"
        for pixels, (file, description, levels) in zip(y, self._sent, strict=True):
            if (difference := np.abs(pixels.astype(int) - _thumbnail(file)).max()) > levels:
                return f"{difference} levels from Pillow, for {description}"
        return ""
