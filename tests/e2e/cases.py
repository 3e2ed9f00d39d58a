"""Seeded random image cases."""

import numpy as np

from . import reference


def random_image(rng, dtype, shape):
    """Few distinct values, so that windows hold ties."""
    lowest = 0 if np.dtype(dtype).kind == "u" else -100
    return (lowest + 7 * rng.integers(0, 30, shape)).astype(dtype)


def random_pool(rng, axes):
    """An NCHW shape whose sizes all differ, and attributes under which no window is all padding."""
    while True:
        shape = [
            2,
            int(rng.choice([1, 3, 4, 8, 17])),
            *rng.integers(3, 18 - 3 * axes, axes).tolist(),
        ]
        kernel = rng.integers(1, 5, axes)
        attributes = {
            "kernel_shape": kernel.tolist(),
            "strides": rng.integers(1, 4, axes).tolist(),
            "dilations": rng.integers(1, 3, axes).tolist(),
        }
        if rng.random() < 0.4:
            attributes["auto_pad"] = str(rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]))
        else:
            attributes["pads"] = rng.integers(0, np.tile(kernel, 2)).tolist()
            attributes["ceil_mode"] = int(rng.integers(2))
        windows = reference.pool_windows(shape[2:], **attributes)
        reads_input = all(axis and all(taps for taps, _ in axis) for axis in windows)
        if reads_input and len(set(shape)) == len(shape):
            return shape, attributes
