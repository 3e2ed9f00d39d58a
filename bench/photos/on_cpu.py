"""One thread, against torchvision and whichever Pillow is installed. Use Pillow-SIMD."""

from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

import numpy as np
import PIL
import torch
from PIL import Image
from torchvision.io import decode_jpeg
from torchvision.transforms.v2 import functional

from bench.common.timing import Comparison, Work, take_turns
from bench.photos import files as photos
from bench.photos.dense_model import load_dense_model

FILE_TARGET = 1.1
SIZES = [(500, 375), (1920, 1080)]
PILLOW = f"{'Pillow-SIMD' if 'post' in PIL.__version__ else 'Pillow'} {PIL.__version__}"

_SCALE = torch.from_numpy(1 / (255 * photos.DEVIATION)).view(3, 1, 1)
_SHIFT = torch.from_numpy(photos.MEAN / photos.DEVIATION).view(3, 1, 1)


def _with_torchvision(image: torch.Tensor) -> torch.Tensor:
    """Its fast kernel takes UINT8 whose channels are last in memory, as its decoder leaves them."""
    square = functional.center_crop(functional.resize(image, [photos.SHORTER_SIDE]), [photos.CROP])
    return square.contiguous().float().mul_(_SCALE).sub_(_SHIFT)


def _compare(
    case: str, ways: dict[str, Work], seconds: float, target: float, calls: int
) -> Iterator[Comparison]:
    times = take_turns(ways, seconds, calls=1)
    ours = times.pop("fenc") / calls
    return (Comparison(case, ours, name, theirs / calls, target) for name, theirs in times.items())


def _from_files(case: str, files: list[bytes], seconds: float) -> Iterator[Comparison]:
    model = photos.load_model("cpu", threads=1)
    photos.check(model.run({"image": files})["pixel_values"], files, 1)
    tensors = [torch.frombuffer(bytearray(file), dtype=torch.uint8) for file in files]
    ways: dict[str, Work] = {
        "fenc": lambda _: sum(len(model.run({"image": [file]})) for file in files),
        PILLOW: lambda _: sum(len(photos.with_pillow(Image.open(BytesIO(file)))) for file in files),
        "torchvision": lambda _: sum(len(_with_torchvision(decode_jpeg(file))) for file in tensors),
    }
    return _compare(case, ways, seconds, FILE_TARGET, len(files))


def _from_pixels(folder: Path, width: int, height: int, seconds: float) -> Iterator[Comparison]:
    model, images = (
        load_dense_model(folder, width, height, "cpu"),
        photos.images_of_size(width, height),
    )
    arrays = [np.array(image)[None] for image in images]
    tensors = [torch.from_numpy(array[0]).permute(2, 0, 1) for array in arrays]
    expected = photos.with_pillow(images[0])
    np.testing.assert_allclose(model.run({"X": arrays[0]})["Y"][0], expected, 0, 1.1 * photos.LEVEL)
    ways: dict[str, Work] = {
        "fenc": lambda _: sum(len(model.run({"X": array})) for array in arrays),
        PILLOW: lambda _: sum(len(photos.with_pillow(image)) for image in images),
        "torchvision": lambda _: sum(len(_with_torchvision(tensor)) for tensor in tensors),
    }
    return _compare(f"Pixels of {width}x{height}, one thread", ways, seconds, 1, len(images))


def measure(folder: Path, seconds: float) -> Iterator[Comparison]:
    torch.set_num_threads(1)
    yield from _from_files("A file of mixed sizes, one thread", photos.mixed_files(32), seconds)
    large = list(map(photos.as_jpeg, photos.images_of_size(*SIZES[1])))
    yield from _from_files("A 1080p file, one thread", large, seconds)
    for width, height in SIZES:
        yield from _from_pixels(folder, width, height, seconds)
