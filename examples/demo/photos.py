"""scikit-learn's two photographs, through NHWC pooling and shuffling."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.datasets import load_sample_images

from examples.demo.workload import Call, Workload
from tests.support.inference import Array
from tests.support.onnx_models import Operator, between_transposes, chain_model

CREDIT = "Photographs: danielbuechele and vultilion on Flickr (CC BY 2.0), through scikit-learn."

MAX_POOL: Operator = ("MaxPool", {"kernel_shape": [5, 5], "strides": [2, 2], "pads": [2, 2, 2, 2]})
AVERAGE_POOL: Operator = ("AveragePool", {"kernel_shape": [8, 8], "strides": [8, 8]})
SPACE_TO_DEPTH: Operator = ("SpaceToDepth", {"blocksize": 2})


def read_photos() -> Array:
    """uint8, as [photo, row, column, colour]."""
    return np.stack(load_sample_images().images)


def windows(images: Array, size: int, stride: int) -> Array:
    view: Array = sliding_window_view(images, (size, size), axis=(1, 2))
    return view[:, ::stride, ::stride]


def space_to_depth(images: Array) -> Array:
    corners = [images[:, row::2, column::2] for row in range(2) for column in range(2)]
    return np.concatenate(corners, axis=-1)


def image_workload(name: str, operators: list[Operator], images: Array, result: Array) -> Workload:
    steps = ", ".join(op_type for op_type, _ in operators)
    return Workload(
        name,
        f"{steps} on {images.dtype} {list(images.shape)}, giving {list(result.shape)}",
        chain_model(between_transposes(operators), images.dtype),
        [Call({"X": images}, {"Y": result})],
        rounds=50,
        unit="photos",
        tolerance=1e-5 if images.dtype.kind == "f" else 0,
    )


def workloads(photos: Array) -> list[Workload]:
    # Padding with zero cannot change a maximum of uint8.
    padded = np.pad(photos, [(0, 0), (2, 2), (2, 2), (0, 0)])
    brightest = windows(padded, size=5, stride=2).max(axis=(-2, -1))
    floats = photos.astype(np.float32) / 255
    means = windows(floats, size=8, stride=8).mean(axis=(-2, -1), dtype=np.float64)
    return [
        image_workload("max_pool", [MAX_POOL], photos, brightest),
        image_workload("packed", [MAX_POOL, SPACE_TO_DEPTH], photos, space_to_depth(brightest)),
        image_workload("average_pool", [AVERAGE_POOL], floats, means.astype(np.float32)),
    ]
