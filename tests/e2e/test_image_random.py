"""Seeded random shapes and attributes of each image operator, against plain loops."""

import numpy as np
import pytest

from .image_cases import FLOATS, KINDS, Case, assert_right, noise, random_case, random_grid
from .image_graphs import Sent, load_operator, op, resize_to
from .image_reference import unrounded


def assert_right_in_both_layouts(serve, case, fixed_axes):
    for layout in ("NHWC", "NCHW"):
        run = load_operator(serve, layout, case.operator, case.images[0], fixed_axes=fixed_axes)
        for x, expected in zip(case.images, case.expected, strict=True):
            assert_right(run(x), expected, case.operator, x.dtype, f"{layout} {x.shape}")


# Twenty seeds pair every type with every number of axes.
@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("kind", KINDS)
def test_small_images_whose_size_changes(serve, kind, seed):
    assert_right_in_both_layouts(serve, random_case(kind, seed), [1] if seed < 12 else [])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", KINDS)
def test_images_that_span_several_tiles(serve, kind, seed):
    assert_right_in_both_layouts(serve, random_case(kind, seed, large=True), range(4))


def common_operators(rng, dtype, channels):
    """What real pipelines use, which is where kernels specialise and random draws seldom land."""
    halve = {"kernel_shape": [2, 2], "strides": [2, 2]}
    overlap = {"kernel_shape": [3, 3], "strides": [2, 2]}
    for window in (halve, overlap, {**overlap, "pads": [1] * 4}):
        yield op("MaxPool", **window)
        if dtype != "uint8":
            yield op("AveragePool", **window)
    yield op("SpaceToDepth", blocksize=2)
    if channels % 4 == 0:
        yield from (op("DepthToSpace", blocksize=2, mode=mode) for mode in ("DCR", "CRD"))
    for antialias in (0, 1):
        yield resize_to(19, 17, axes=[2, 3], mode="linear", antialias=antialias)
    if dtype == "uint8":
        return
    yield op("LRN", size=5, alpha=0.5)
    yield op("GridSample", Sent("grid", random_grid(rng, dtype, (2, 41, 35, 2), [], 0)))
    yield op("Conv", noise(rng, dtype, (channels, 1, 5, 5)), group=channels, pads=[2] * 4)
    yield op("ConvTranspose", noise(rng, dtype, (channels, 3, 4, 4)), strides=[2, 2], pads=[1] * 4)
    for outputs in (3, 16):
        weights, bias = noise(rng, dtype, (outputs, channels, 3, 3)), noise(rng, dtype, outputs)
        yield op("Conv", weights, bias, pads=[1] * 4)


@pytest.mark.parametrize("dtype", ["uint8", *FLOATS[:2]])
@pytest.mark.parametrize(("channels", "width"), [(3, 272), (3, 150), (12, 46), (64, 18)])
def test_the_common_shapes(serve, dtype, channels, width):
    rng = np.random.default_rng(22)
    x = noise(rng, dtype, (2, channels, 42, width))
    for operator in common_operators(rng, dtype, channels):
        assert_right_in_both_layouts(serve, Case(operator, [x], [unrounded(operator, x)]), [1])
