"""Worked examples of the cases where runtimes disagree. test_images.py has more for pools."""

import numpy as np
import pytest

from .harness import assert_same_bits
from .image_graphs import Sent, load_operator, op, resize_by, resize_to


@pytest.fixture(params=["NHWC", "NCHW"])
def run(request, serve):
    return lambda operator, x, opset=22: load_operator(serve, request.param, operator, x, opset)(x)


def row(*values, dtype=np.float32):
    return np.array(values, dtype).reshape(1, 1, 1, -1)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, 1e-6, 1e-6, strict=True)


def pool(op_type, kernel, **attributes):
    window = {"kernel_shape": [1, kernel], "strides": [1, 2], "pads": [0, 1, 0, 1]}
    return op(op_type, ceil_mode=1, **window, **attributes)


@pytest.mark.parametrize("opset", [10, 11, 19, 22])
def test_ceil_mode_is_the_same_in_every_opset(run, opset):
    assert_same_bits(run(pool("AveragePool", 2), row(1, 2, 3), opset), row(1, 2.5))
    assert_same_bits(run(pool("MaxPool", 2), row(1, 2, 3), opset), row(1, 3))
    padding_counts = pool("AveragePool", 3, count_include_pad=1)
    assert_close(run(padding_counts, row(1, 2, 3, 4, 5, 6), opset), row(1, 3, 5, 3))


@pytest.mark.parametrize(
    ("padding", "expected"),
    [
        ({"auto_pad": "SAME_UPPER"}, row(31, 53, 5)),
        ({"auto_pad": "SAME_LOWER"}, row(20, 42, 64)),
        ({"auto_pad": "VALID"}, row(31, 53)),
        ({"pads": [0, 2, 0, 1]}, row(10, 31, 53, 5)),
    ],
)
def test_conv_pads_and_dilates_together(run, padding, expected):
    conv = op("Conv", row(1, 10), strides=[1, 2], dilations=[1, 2], **padding)
    assert_same_bits(run(conv, row(1, 2, 3, 4, 5, 6)), expected)


def sample_at(*pixels, size, **attributes):
    """GridSample at these columns of a one-row image."""
    columns = (2 * np.float32(pixels) + 1) / size - 1
    grid = np.stack([columns, np.zeros_like(columns)], -1)[None, None]
    return op("GridSample", Sent("grid", grid), **attributes)


@pytest.mark.parametrize("opset", [16, 20])
@pytest.mark.parametrize(
    ("mode", "expected"), [("linear", 16), ("bilinear", 16), ("cubic", 19), ("bicubic", 19)]
)
def test_grid_sample_takes_both_spellings(run, opset, mode, expected):
    y = run(sample_at(1.5, size=4, mode=mode), row(0, 32, 0, 0), opset)
    assert_close(y, row(expected))


def test_grid_sample_rounds_half_to_even(run):
    nearest = sample_at(-0.5, 0.5, 1.5, 2.5, 3.5, size=4, mode="nearest")
    assert_same_bits(run(nearest, row(10, 11, 12, 13)), row(10, 10, 12, 12, 0))


@pytest.mark.parametrize(("size", "sums"), [(2, [5, 13, 25, 16]), (4, [14, 30, 29, 25])])
def test_an_even_lrn_reaches_further_up_than_down(run, size, sums):
    x = np.float32([1, 2, 3, 4]).reshape(1, 4, 1, 1)
    lrn = op("LRN", size=size, alpha=float(size), beta=1.0, bias=0.0)
    assert_close(run(lrn, x), x / np.float32(sums).reshape(x.shape))


@pytest.mark.parametrize(("size", "scale", "expected"), [(10, 0.7, 7), (10, 1.3, 13), (5, 0.7, 3)])
def test_a_resized_length_is_floored_in_float32(run, size, scale, expected):
    # In float64, 10 times the float32 nearest to 0.7 is just short of 7.
    assert run(resize_by(1, 1, 1, scale), row(*range(size))).shape == (1, 1, 1, expected)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_align_corners_puts_the_corner_on_the_corner_however_the_size_was_reached(run, mode):
    aligned = {"mode": mode, "coordinate_transformation_mode": "align_corners"}
    x = np.arange(35, dtype=np.float32).reshape(1, 1, 5, 7)
    keeping_aspect = {"axes": [2, 3], "keep_aspect_ratio_policy": "not_larger"}
    for resize in (
        resize_to(1, 1, 3, 4, **aligned),
        resize_by(1, 1, 0.7, 0.65, **aligned),  # 3.5 by 4.55
        resize_to(3, 9, **keeping_aspect, **aligned),  # 3 by 4.2
    ):
        assert_close(run(resize, x), x[:, :, ::2, ::2])


def test_a_crop_ends_where_its_region_does(run):
    region, scales = np.float32([0, 0, 0, 0, 1, 1, 1, 0.5]), np.float32([1, 1, 1, 0.7])
    cropping = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize"}
    assert_close(run(op("Resize", region, scales, **cropping), row(0, 1, 2, 3, 4)), row(0, 1, 2))


def test_nearest_in_opset_10_rounds_up_only_along_an_axis_that_shrinks(run):
    x = np.arange(1, 9, dtype=np.float32).reshape(1, 1, 2, 4)
    # ONNX's own test of that opset.
    assert_same_bits(run(op("Resize", np.float32([1, 1, 0.6, 0.6])), x, 10), row(1, 3))
    y = run(op("Resize", np.float32([1, 1, 1.5, 0.6])), x, 10)
    assert y[0, 0].tolist() == [[1, 3], [1, 3], [5, 7]]


def test_resized_bytes_round_to_nearest(run):
    y = run(resize_to(1, 1, 1, 4, mode="linear"), row(0, 3, dtype=np.uint8))
    assert_same_bits(y, row(0, 1, 2, 3, dtype=np.uint8))


def test_resized_bytes_saturate(run):
    y = run(resize_to(1, 1, 1, 8, mode="cubic"), row(0, 0, 255, 255, dtype=np.uint8))
    assert_same_bits(y, row(0, 0, 0, 58, 197, 255, 255, 255, dtype=np.uint8))


def test_antialias_widens_the_filter(run):
    x = row(0, 0, 0, 8, 0, 0, 0, 0)
    assert_close(run(resize_to(1, 1, 1, 4, mode="linear"), x), row(0, 4, 0, 0))
    assert_close(run(resize_to(1, 1, 1, 4, mode="linear", antialias=1), x), row(0, 3, 1, 0))


@pytest.mark.parametrize("factor", [3, 5, 7, 11, 49])
def test_nearest_by_a_whole_factor_repeats_each_pixel_evenly(run, factor):
    x = row(*range(60))
    attributes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    for resize in (resize_by(1, 1, 1, factor), resize_to(1, 1, 1, 60 * factor)):
        resize.attributes |= attributes
        assert_same_bits(run(resize, x), x.repeat(factor, -1))


NO_FLOATS = np.float32([])
ONE_CHANNEL = np.float32([[2], [1], [3], [4]])


@pytest.mark.parametrize(
    ("opset", "operator", "expected"),
    [
        (10, op("Resize", np.float32([1, 1, 1, 2])), row(1, 1, 3, 3)),
        (10, op("Resize", np.float32([1, 1, 1, 2]), mode="linear"), row(1, 2, 3, 3)),
        (11, op("Resize", NO_FLOATS, NO_FLOATS, np.int64([1, 1, 1, 4])), row(1, 1, 3, 3)),
        (11, op("Resize", NO_FLOATS, np.float32([1, 1, 1, 2]), mode="linear"), row(1, 1.5, 2.5, 3)),
        (10, op("Pad", pads=[0, 0, 0, 1, 0, 0, 0, 2], value=9.0), row(9, 1, 3, 9, 9)),
        (10, op("Pad", pads=[0, 0, 0, 1, 0, 0, 0, -1], mode="edge"), row(1, 1)),
        (7, op("BatchNormalization", *ONE_CHANNEL, epsilon=0.0, spatial=1), row(-1, 1)),
        (15, op("BatchNormalization", *ONE_CHANNEL.astype(np.float16), epsilon=0.0), row(-1, 1)),
    ],
    ids=lambda value: getattr(value, "type", None),
)
def test_the_forms_of_older_opsets(run, opset, operator, expected):
    assert_close(run(operator, row(1, 3), opset), expected)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("constant", row(0, 0, 1, 2, 3)),
        ("edge", row(1, 1, 1, 2, 3)),
        ("reflect", row(3, 2, 1, 2, 3)),
        ("wrap", row(2, 3, 1, 2, 3)),
    ],
)
def test_a_negative_pad_crops_before_the_other_end_is_filled(run, mode, expected):
    pad = op("Pad", np.int64([0, 0, 0, 2, 0, 0, 0, -1]), mode=mode)
    assert_same_bits(run(pad, row(1, 2, 3, 4)), expected)


@pytest.mark.parametrize("mode", ["reflect", "wrap"])
def test_a_pad_longer_than_the_image_keeps_repeating(run, mode):
    x = row(1, 2, 3)
    y = run(op("Pad", np.int64([0, 0, 0, 7, 0, 0, 0, 5]), mode=mode), x)
    assert_same_bits(y, np.pad(x, [(0, 0)] * 3 + [(7, 5)], mode))


def test_pad_moves_64_bit_integers_exactly(run):
    big = 2**53 + 1
    y = run(op("Pad", np.int64([0, 0, 0, 1, 0, 0, 0, 0]), np.int64(-big)), row(big, dtype=np.int64))
    assert_same_bits(y, row(-big, big, dtype=np.int64))
