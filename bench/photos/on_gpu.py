"""From a list of files' bytes to a tensor on the GPU, against DALI at its best setting."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import torch

import fenc
from bench.common.timing import Comparison, Work, take_turns
from bench.common.torch_clock import median_seconds
from bench.photos import files as photos
from bench.photos.dense_model import load_dense_model

BATCH = 256
# Its threads, and the share of the files that its hardware decoders get.
DALI_SETTINGS = [(2, 1.0), (4, 1.0), (8, 1.0), (4, 0.9), (16, 0.8), (16, 0.65)]
# More than fenc keeps bindings for, so that nearly every size is new to it.
MANY_FILES = 8192
GPU_LEVELS = 3
COPY_TARGET = 0.5


def _batches(files: list[Any], size: int) -> Iterator[list[Any]]:
    return cycle([files[start : start + size] for start in range(0, len(files), size)])


def with_fenc(model: fenc.Model, files: list[bytes], size: int) -> Work:
    """Each call has finished before the next starts."""
    on_gpu, batches = torch.empty(0, device="cuda"), _batches(files, size)

    def run(batch: list[bytes]) -> torch.Tensor:
        pixels = model.run({"image": batch}, like=on_gpu)["pixel_values"]
        torch.cuda.current_stream().synchronize()
        return pixels

    photos.check(run(files[:size]).float().cpu().numpy(), files[:size], GPU_LEVELS)
    return lambda _: run(next(batches))


def _with_dali(files: list[bytes], size: int, threads: int, hardware_share: float) -> Work:
    """It works on the next two batches while it hands over one."""
    from nvidia.dali import Pipeline, fn, types

    batches = _batches([np.frombuffer(file, np.uint8) for file in files], size)
    pipeline = Pipeline(batch_size=size, num_threads=threads, device_id=0)
    with pipeline:
        images = fn.decoders.image(
            fn.external_source(lambda: next(batches)),
            device="mixed",
            hw_decoder_load=hardware_share,
            jpeg_fancy_upsampling=True,
        )
        pipeline.set_outputs(
            fn.crop_mirror_normalize(
                fn.resize(images, resize_shorter=photos.SHORTER_SIDE, antialias=True),
                crop=(photos.CROP, photos.CROP),
                mean=(255 * photos.MEAN).tolist(),
                std=(255 * photos.DEVIATION).tolist(),
                dtype=types.FLOAT,
            )
        )
    pipeline.build()
    for _ in range(5):
        pipeline.run()
    return lambda _: pipeline.run()


def _against_dali(
    case: str, model: fenc.Model, files: list[bytes], size: int, seconds: float, target: float
) -> Comparison:
    # Enough calls in a row that the batches which DALI has made ahead count for little.
    calls = max(16, 512 // size)

    def time_of(make: Callable[[], Work]) -> float:
        return take_turns({"": make()}, seconds / 5, calls)[""]

    best = min(
        DALI_SETTINGS, key=lambda setting: time_of(lambda: _with_dali(files, size, *setting))
    )
    ways = {"fenc": with_fenc(model, files, size), "DALI": _with_dali(files, size, *best)}
    ours, theirs = take_turns(ways, seconds, 2 * calls).values()
    note = f"{size / ours:,.0f} and {size / theirs:,.0f} a second"
    return Comparison(
        case, ours, f"DALI, {best[0]} threads, {best[1]:.0%} by hardware", theirs, target, note=note
    )


def against_dali(seconds: float) -> Iterator[Comparison]:
    model, files = photos.load_model("cuda"), photos.mixed_files(MANY_FILES)
    large = list(map(photos.as_jpeg, photos.images_of_size(1920, 1080))) * (BATCH // 4)
    for size, target in ((BATCH, 1.1), (16, 1), (1, 1)):
        yield _against_dali(f"Batches of {size}", model, files[:BATCH], size, seconds, target)
    yield _against_dali(f"Batches of {BATCH}, sizes ever new", model, files, BATCH, seconds, 1.1)
    yield _against_dali(f"Batches of {BATCH}, 1080p", model, large, BATCH, seconds, 1)


def against_copy(folder: Path) -> Iterator[Comparison]:
    for width, height, count in ((640, 480, 256), (1920, 1080, 64)):
        model, images = (
            load_dense_model(folder, width, height, "cuda"),
            photos.images_of_size(width, height),
        )
        pixels = torch.from_numpy(np.array(images)).cuda().repeat(count // len(images), 1, 1, 1)
        result = model.run({"X": pixels})["Y"]
        np.testing.assert_allclose(result[-1].cpu(), photos.with_pillow(images[-1]), atol=1e-5)
        source = torch.empty((pixels.nbytes + result.nbytes) // 2, dtype=torch.uint8, device="cuda")
        yield Comparison(
            f"The chain alone, on {count} images of {width}x{height}",
            median_seconds(partial(model.run, {"X": pixels}), 30, queued=True),
            "a copy that moves as many bytes",
            median_seconds(partial(torch.empty_like(source).copy_, source), 30, queued=True),
            COPY_TARGET,
        )
