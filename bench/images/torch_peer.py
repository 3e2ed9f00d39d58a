"""PyTorch as the images' peer and reference, on the GPU. It is not in the requirements."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import torch
from torch.nn import functional

from bench.common.tables import Array
from bench.common.torch_clock import median_seconds
from bench.images.cases import (
    CROP_COLUMNS,
    CROP_ROWS,
    DEVIATION,
    MEAN,
    RESIZE_CHAIN,
    UNSHUFFLE_CHAIN,
    Case,
)
from bench.images.data import Input

DEVICE = "cuda"
REPETITIONS = 15

Function = Callable[..., torch.Tensor]


def _nchw(images: torch.Tensor) -> torch.Tensor:
    """Only a view: in memory it stays channels-last."""
    return images.permute(0, 3, 1, 2)


def _nhwc(images: torch.Tensor) -> torch.Tensor:
    """Only a view, so an operator that gives NCHW is not charged for converting it."""
    return images.permute(0, 2, 3, 1)


def _space_to_depth(images: torch.Tensor) -> torch.Tensor:
    """pixel_unshuffle has another order of channels than ONNX."""
    count, height, width, channels = _nhwc(images).shape
    blocks = _nhwc(images).view(count, height // 2, 2, width // 2, 2, channels)
    return _nchw(blocks.transpose(2, 3).reshape(count, height // 2, width // 2, -1))


def _depth_to_space_dcr(images: torch.Tensor) -> torch.Tensor:
    count, height, width, _ = _nhwc(images).shape
    blocks = _nhwc(images).view(count, height, width, 2, 2, -1)
    return _nchw(blocks.transpose(2, 3).reshape(count, height * 2, width * 2, -1))


def _resize(case: Case) -> Function:
    antialias = bool(case.attributes.get("antialias"))
    return partial(functional.interpolate, size=case.resized, mode="bilinear", antialias=antialias)


def _windowed(case: Case) -> Function:
    attributes = case.attributes
    window = {"stride": attributes["strides"], "padding": attributes["pads"][:2]}
    if not case.weights:
        pool = functional.max_pool2d if case.operator == "MaxPool" else functional.avg_pool2d
        return partial(pool, kernel_size=attributes["kernel_shape"], **window)
    weight = torch.from_numpy(case.weights[0].astype(case.dtype)).to(DEVICE)
    weight = weight.to(memory_format=torch.channels_last)
    conv = functional.conv2d if case.operator == "Conv" else functional.conv_transpose2d
    return partial(conv, weight=weight, groups=attributes.get("group", 1), **window)


def _operator(case: Case) -> Function:
    match case.operator:
        case "MaxPool" | "AveragePool" | "Conv" | "ConvTranspose":
            return _windowed(case)
        case "GlobalMaxPool":
            return partial(torch.amax, dim=(2, 3), keepdim=True)
        case "GlobalAveragePool":
            return partial(torch.mean, dim=(2, 3), keepdim=True)
        case "SpaceToDepth":
            return _space_to_depth
        case "DepthToSpace" if case.attributes["mode"] == "DCR":
            return _depth_to_space_dcr
        case "DepthToSpace":
            return partial(functional.pixel_shuffle, upscale_factor=2)
        case "BatchNormalization":
            weights = (torch.from_numpy(each).float().to(DEVICE) for each in case.weights)
            scale, bias, mean, variance = weights
            return lambda images: functional.batch_norm(images, mean, variance, scale, bias)
        case "LRN":
            return partial(functional.local_response_norm, **case.attributes)
        case "GridSample":
            return partial(functional.grid_sample, align_corners=False, **case.attributes)
        case "Resize":
            return _resize(case)
    raise ValueError(f"no PyTorch form of {case.operator}")


def function_of(case: Case) -> Function:
    """It takes and gives the shapes that the case's model does."""
    mean = torch.tensor(MEAN, device=DEVICE).view(1, 3, 1, 1)
    deviation = torch.tensor(DEVIATION, device=DEVICE).view(1, 3, 1, 1)

    def normalise_pool_unshuffle(images: torch.Tensor) -> torch.Tensor:
        pooled = functional.avg_pool2d((_nchw(images).float() / 255 - mean) / deviation, 2)
        return _nhwc(functional.pixel_unshuffle(pooled, 2)).contiguous()

    def resize_crop_normalise(images: torch.Tensor) -> torch.Tensor:
        resized = _resize(case)(_nchw(images).float() / 255)
        return (resized[:, :, CROP_ROWS, CROP_COLUMNS] - mean) / deviation

    if case.operator == UNSHUFFLE_CHAIN:
        return normalise_pool_unshuffle
    if case.operator == RESIZE_CHAIN:
        return resize_crop_normalise
    operator = _operator(case)
    return lambda images, *grid: _nhwc(operator(_nchw(images), *grid))


@cache
def _uploaded_bytes(file: Path) -> torch.Tensor:
    whole = Input(file, "uint8", (file.stat().st_size,))
    return torch.from_numpy(whole.array()).to(DEVICE)


def upload(source: Input) -> torch.Tensor:
    start = _uploaded_bytes(source.file)[: source.array().nbytes]
    return start.view(getattr(torch, source.dtype)).view(source.shape)


def open_device() -> None:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.ones(1, device=DEVICE).item()


class TorchPeer:
    name = "PyTorch"

    def __init__(self) -> None:
        open_device()
        self.version = str(torch.__version__)

    def seconds(self, case: Case, inputs: Sequence[Input]) -> float | None:
        run = partial(function_of(case), *map(upload, inputs))
        try:
            return median_seconds(run, REPETITIONS, queued=True)
        except RuntimeError as error:
            if "not implemented for" in str(error):
                return None
            raise

    def deviation(
        self, case: Case, inputs: Sequence[Input], samples: list[int], output: Array
    ) -> tuple[float, float]:
        chosen = [upload(source)[samples].float() for source in inputs]
        # cuDNN would try all its algorithms again for this smaller shape.
        torch.backends.cudnn.enabled = False
        try:
            expected = function_of(case.in_float32())(*chosen)
        finally:
            torch.backends.cudnn.enabled = True
        actual = torch.from_numpy(output).to(DEVICE).float()
        if actual.shape != expected.shape:
            raise ValueError(f"the output is {actual.shape} instead of {expected.shape}")
        return (actual - expected).abs().max().item(), expected.abs().max().item()
