"""The photographs, the recipe that is timed, and the check of its values."""

from io import BytesIO

import numpy as np
import skimage.data
from PIL import Image
from sklearn.datasets import load_sample_images

import fenc
from bench.common.tables import Array

SHORTER_SIDE, CROP = 256, 224
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
LEVEL = 1 / 255 / DEVIATION.min()


def as_jpeg(image: Image.Image) -> bytes:
    file = BytesIO()
    image.save(file, "JPEG", quality=90)
    return file.getvalue()


def _photographs() -> list[Array]:
    return [*load_sample_images().images, skimage.data.astronaut(), skimage.data.coffee()]


def mixed_files(count: int) -> list[bytes]:
    """Parts of four photographs, three quarters of each side or more: ImageNet's sizes."""
    photographs, random = _photographs(), np.random.default_rng(0)
    files = []
    for number in range(count):
        whole = photographs[number % len(photographs)]
        rows, columns = (random.integers(side * 3 // 4, side) for side in whole.shape[:2])
        files.append(as_jpeg(Image.fromarray(whole[:rows, :columns])))
    return files


def images_of_size(width: int, height: int) -> list[Image.Image]:
    bicubic = Image.Resampling.BICUBIC
    return [Image.fromarray(whole).resize((width, height), bicubic) for whole in _photographs()]


def load_model(device: str, dtype: str = "float32", threads: int | None = None) -> fenc.Model:
    config = {
        "image_processor_type": "BitImageProcessor",
        "size": {"shortest_edge": SHORTER_SIDE},
        "crop_size": CROP,
        "resample": 2,
        "image_mean": MEAN,
        "image_std": DEVIATION,
    }
    return fenc.from_image_processor(config, device, dtype=dtype, threads=threads)


def resized_size(width: int, height: int) -> tuple[int, int]:
    shorter = min(width, height)
    return width * SHORTER_SIDE // shorter, height * SHORTER_SIDE // shorter


_SCALE = (1 / (255 * DEVIATION)).reshape(3, 1, 1)
_SHIFT = (MEAN / DEVIATION).reshape(3, 1, 1)


def with_pillow(image: Image.Image) -> Array:
    width, height = resized_size(*image.size)
    left, top = (width - CROP) // 2, (height - CROP) // 2
    resized = image.resize((width, height), Image.Resampling.BILINEAR)
    levels = np.asarray(resized.crop((left, top, left + CROP, top + CROP)))
    planes: Array = levels.transpose(2, 0, 1).astype(np.float32, order="C")
    planes *= _SCALE
    planes -= _SHIFT
    return planes


def check(pixels: Array, files: list[bytes], levels: float) -> None:
    for index in {0, len(files) // 2, len(files) - 1}:
        expected = with_pillow(Image.open(BytesIO(files[index])))
        np.testing.assert_allclose(pixels[index], expected, 0, (levels + 0.1) * LEVEL)
