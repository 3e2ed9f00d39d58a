"""UINT8 batches that are large enough for a GPU to filter them in tiles."""

import numpy as np
import pytest

from . import image_cases as cases
from .harness import assert_same_bits
from .image_graphs import cast, crop, model_of, op, reshape, to_nchw, to_nhwc, transpose
from .image_reference import step_by_step

END, START = 2**62, -(2**62)


def pool(kind, size, stride, pad=0):
    return op(f"{kind}Pool", kernel_shape=[size] * 2, strides=[stride] * 2, pads=[pad] * 4)


def normalise(channels):
    """Powers of two, so that the order of the arithmetic changes no bit."""
    scales = np.float32(2.0 ** -(np.arange(channels) % 5)).reshape(-1, 1, 1)
    return [cast("float32"), op("Mul", scales), op("Sub", scales * 100)]


def unshuffle(channels, height, width):
    blocks = reshape(-1, channels, height // 2, 2, width // 2, 2)
    return [blocks, transpose(0, 1, 3, 5, 2, 4), reshape(-1, 4 * channels, height // 2, width // 2)]


# Each has its operators, and the channels, height and width of an image. The heights leave a
# block's last batch of bands short, and most widths leave a warp or a tile part empty.
CHAINS = {
    "max 2x2": ([pool("Max", 2, 2)], 3, 102, 400),
    "max 3x3": ([pool("Max", 3, 2, 1)], 3, 101, 1200),
    "max 3x3, stride 1": ([pool("Max", 3, 1, 1)], 12, 37, 100),
    "max 2x2, stride 3": ([pool("Max", 2, 3)], 64, 44, 53),
    "space to depth": ([op("SpaceToDepth", blocksize=2)], 3, 106, 368),
    "space to depth by 3": ([op("SpaceToDepth", blocksize=3)], 16, 57, 111),
    "depth to space": ([op("DepthToSpace", blocksize=2)], 12, 53, 220),
    "depth to space, CRD": ([op("DepthToSpace", blocksize=2, mode="CRD")], 64, 67, 75),
    "crop": ([crop([3, 5], [-2, -3], [2, 3])], 3, 75, 400),
    "flip": ([crop([-1] * 3, [START] * 3, [1, 2, 3], [-1] * 3)], 3, 70, 1040),
    "every other row": ([crop([1], [END], [2], [2])], 4, 150, 100),
    "to FP16": ([*normalise(3), cast("float16")], 3, 70, 400),
    "max, then arithmetic": ([pool("Max", 3, 2, 1), *normalise(5)], 5, 99, 208),
    "mean and unshuffle": (
        [*normalise(3), pool("Average", 2, 2), *unshuffle(3, 54, 200)],
        *(3, 108, 400),
    ),
    "mean 3x3": ([cast("float32"), pool("Average", 3, 2)], 4, 71, 204),
    "rows that are not aligned": ([pool("Max", 2, 2)], 3, 100, 504),
}


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("name", CHAINS)
def test_a_large_batch_equals_its_operators_one_by_one(serve, name, layout):
    operators, channels, height, width = CHAINS[name]
    distinct = cases.noise(np.random.default_rng(0), "uint8", (3, channels, height, width))
    expected = step_by_step(operators, distinct)
    if layout == "NHWC":
        operators = [to_nchw(), *operators, to_nhwc()]
        distinct, expected = np.moveaxis(distinct, 1, -1), np.moveaxis(expected, 1, -1)
    order = np.arange(2**21 // expected[0].size + 8) % len(distinct)
    model = serve(model_of(operators, np.uint8, [None, *distinct.shape[1:]]))
    assert_same_bits(model(distinct[order]), expected[order])
