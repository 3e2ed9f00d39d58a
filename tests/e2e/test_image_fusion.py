"""The chains that exporters write for image preprocessing are one step, and right."""

import numpy as np
import pytest

from .harness import assert_same_bits
from .image_cases import noise, random_grid
from .image_graphs import (
    Graph,
    Sent,
    cast,
    crop,
    model_of,
    op,
    reshape,
    resize_to,
    to_nchw,
    to_nhwc,
    transpose,
)
from .image_reference import step_by_step

F32 = np.float32
MEAN = F32([0.485, 0.456, 0.406]).reshape(1, 3, 1, 1)
DEVIATION = F32([0.229, 0.224, 0.225]).reshape(1, 3, 1, 1)
TO_UNIT = [to_nchw(), cast(F32), op("Div", F32(255))]
STANDARDISE = [op("Sub", MEAN), op("Div", DEVIATION)]
NORMALISE = [*TO_UNIT, *STANDARDISE]
DENORMALISE = [op("Mul", DEVIATION), op("Add", MEAN), op("Mul", F32(255))]
CLIP = op("Clip", F32(0), F32(255))
BATCH_NORM = op("BatchNormalization", *F32([[-1, 2, 0.5], [0.5, 0, 1], [0.3, 0.5, 1], [1, 2, 3]]))
HALVE = {"kernel_shape": [2, 2], "strides": [2, 2]}
OVERLAP = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": 1}
FLOORED = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
LETTERBOX = op("Pad", np.int64([0, 0, 7, 0, 0, 0, 6, 0]), F32(0.447))
CENTRE = [crop([4], [28], [2]), crop([8], [-8], [3])]


def resize_space(height, width, **attributes):
    return resize_to(height, width, axes=[2, 3], **attributes)


def pixel_unshuffle(height, width):
    split = reshape(-1, 3, height // 2, 2, width // 2, 2)
    return [split, transpose(0, 1, 3, 5, 2, 4), reshape(-1, 12, height // 2, width // 2)]


# Each takes uint8 images of 48 x 280 x 3.
CHAINS = {
    "normalise": NORMALISE,
    "normalise_to_float16": [*NORMALISE, cast("float16"), to_nhwc()],
    "crop_flip_pad": [*NORMALISE, *CENTRE, crop([-1], [-999], [3], [-1]), LETTERBOX, to_nhwc()],
    "normalise_pool_space_to_depth": [
        *NORMALISE,
        *(op("AveragePool", **HALVE), op("SpaceToDepth", blocksize=2), to_nhwc()),
    ],
    "normalise_pool_unshuffle": [
        *NORMALISE,
        *(op("AveragePool", count_include_pad=1, **HALVE), *pixel_unshuffle(24, 140), to_nhwc()),
    ],
    "normalise_max_pool": [*NORMALISE, op("MaxPool", **OVERLAP), to_nhwc()],
    # A pool and a pointwise operator do not commute in these three.
    "negate_max_pool": [*TO_UNIT, op("Mul", MEAN - F32(0.45)), op("MaxPool", **OVERLAP)],
    "padding_counts_as_zero": [*NORMALISE, op("AveragePool", count_include_pad=1, **OVERLAP)],
    "relu_average_pool": [*NORMALISE, op("Relu"), op("AveragePool", **OVERLAP), to_nhwc()],
    "resize_crop_normalise": [
        *TO_UNIT,
        resize_space(32, 100, mode="linear"),
        *CENTRE,
        *STANDARDISE,
    ],
    "antialias": [*NORMALISE, resize_space(17, 60, mode="linear", antialias=1, exclude_outside=1)],
    "letterbox": [*TO_UNIT, resize_space(24, 140, **FLOORED), LETTERBOX],
    "letterbox_normalise": [*TO_UNIT, resize_space(19, 111, mode="cubic"), LETTERBOX, *STANDARDISE],
    "batch_norm_global_pool": [
        *TO_UNIT,
        *(BATCH_NORM, op("Relu"), op("GlobalAveragePool"), op("Flatten")),
    ],
}
NEEDS_STATIC_SIZES = {"normalise_pool_unshuffle"}


def assert_close(actual, expected):
    tolerance = 3e-3 if expected.dtype == np.float16 else 2e-4
    np.testing.assert_allclose(actual, expected, 0, tolerance, strict=True)


@pytest.fixture
def serve_as_one_step(serve, gpu_plan):
    def load(model):
        served = serve(model)
        for plan in (served.plan(), gpu_plan(model)):
            assert len(plan["steps"]) == 1, plan["steps"]
        return served

    return load


@pytest.mark.parametrize("name", CHAINS)
def test_a_chain_of_static_size(serve_as_one_step, name):
    model = serve_as_one_step(model_of(CHAINS[name], np.uint8, ("N", 48, 280, 3)))
    for images in (2, 1):
        x = noise(np.random.default_rng(30), np.uint8, (images, 48, 280, 3))
        assert_close(model(x), step_by_step(CHAINS[name], x))


@pytest.mark.parametrize("name", sorted(CHAINS.keys() - NEEDS_STATIC_SIZES))
def test_a_chain_whose_size_changes(serve_as_one_step, name):
    model = serve_as_one_step(model_of(CHAINS[name], np.uint8, ("N", "H", "W", 3)))
    for shape in [(2, 48, 280, 3), (1, 12, 140, 3), (5, 96, 560, 3)]:
        x = noise(np.random.default_rng(31), np.uint8, shape)
        assert_close(model(x), step_by_step(CHAINS[name], x))


def test_sizes_that_come_from_shape_and_concat(serve_as_one_step):
    graph = Graph(np.uint8, ("N", "H", "W", 3))
    unit = graph.extend(TO_UNIT, "X")
    sizes = graph.extend([op("Shape", end=2), op("Concat", np.int64([32, 40]), axis=0)], unit)
    rest = [*CENTRE, *STANDARDISE]
    graph.extend([op("Resize", None, None, sizes, mode="linear"), *rest], unit, "Y")
    model = serve_as_one_step(graph.model())
    for shape in [(2, 45, 61, 3), (1, 20, 33, 3)]:
        x = noise(np.random.default_rng(32), np.uint8, shape)
        expected = step_by_step([*TO_UNIT, resize_space(32, 40, mode="linear"), *rest], x)
        assert_close(model(x), expected)


def test_a_global_pool_spelled_as_reduce_mean(serve_as_one_step):
    chain = [*TO_UNIT, BATCH_NORM, op("Relu"), op("ReduceMean", np.int64([-1, -2]))]
    x = noise(np.random.default_rng(33), np.uint8, (2, 17, 23, 3))
    model = serve_as_one_step(model_of(chain, np.uint8, ("N", 17, 23, 3)))
    assert_close(model(x), step_by_step(chain, x))


def test_shuffle_to_uint8(serve_as_one_step):
    chain = [to_nchw(), cast(F32), op("Mul", F32(1.1)), op("Sub", F32(20))]
    chain += [op("DepthToSpace", blocksize=3, mode="CRD"), CLIP, cast(np.uint8), to_nhwc()]
    x = noise(np.random.default_rng(34), np.uint8, (2, 41, 35, 27))
    model = serve_as_one_step(model_of(chain, np.uint8, ("N", "H", "W", 27)))
    assert_same_bits(model(x), step_by_step(chain, x))


@pytest.mark.parametrize(
    ("ending", "offset"),
    [
        ([CLIP, cast(np.uint8)], 0),
        ([CLIP, op("Round"), cast(np.uint8)], 0.5),
        ([op("Round")], 0.5),
        ([op("Floor")], 0),
        ([op("Ceil"), op("Add", F32(1))], 0),
        ([op("MaxPool", kernel_shape=[1, 2]), CLIP, cast(np.uint8)], 0),
    ],
    ids=["cast", "round_cast", "round", "floor", "ceil", "max_pool_cast"],
)
def test_denormalising_to_whole_numbers_is_bit_exact(serve_as_one_step, ending, offset):
    # Every value lands within a few bits of a boundary, where any reordering would show.
    levels = np.arange(-3, 259, dtype=F32) + F32(offset)
    x = step_by_step([op("Div", F32(255)), *STANDARDISE], np.tile(levels, (2, 3, 5, 1)))
    x += np.spacing(x) * np.arange(-2, 3, dtype=F32)[:, None]
    chain = [*DENORMALISE, *ending, to_nhwc()]
    model = serve_as_one_step(model_of(chain, F32, ("N", 3, "H", "W")))
    np.testing.assert_array_equal(model(x), step_by_step(chain, x), strict=True)


def test_a_round_trip_through_floats_is_bit_exact(serve_as_one_step):
    chain = [*NORMALISE, *DENORMALISE, cast(np.uint8), to_nhwc()]
    x = np.arange(256, dtype=np.uint8).repeat(3).reshape(1, 8, 32, 3)
    expected = step_by_step(chain, x)
    assert (expected != x).any(), "cancelling the arithmetic must give another answer"
    assert_same_bits(serve_as_one_step(model_of(chain, np.uint8, x.shape))(x), expected)


def test_bytes_are_rounded_between_a_resize_and_a_cast(serve_as_one_step):
    # Thirds leave no ties.
    resize = resize_to(2, 15, 21, 3, mode="linear")
    chain = [resize, to_nchw(), cast(F32), op("Mul", F32(2))]
    x = noise(np.random.default_rng(35), np.uint8, (2, 5, 7, 3))
    model = serve_as_one_step(model_of(chain, np.uint8, x.shape))
    assert_same_bits(model(x), step_by_step(chain, x))


def test_hwc_with_no_batch_axis(serve_as_one_step):
    """As onnxruntime-extensions writes it, with a Pad that also crops."""
    chain = [resize_to(15, 21, 3, mode="linear"), op("Pad", np.int64([2, -3, 0, 3, -2, 0]))]
    chain += [cast(F32), op("Div", F32(255)), op("Sub", MEAN.ravel()), transpose(2, 0, 1)]
    x = noise(np.random.default_rng(36), np.uint8, (5, 7, 3))
    model = serve_as_one_step(model_of(chain, np.uint8, ("H", "W", 3)))
    assert_close(model(x), step_by_step(chain, x))


def test_nan_and_infinity_pass_through_a_fused_chain(serve_as_one_step):
    chain = [
        *STANDARDISE,
        op("Relu"),
        op("MaxPool", **HALVE),
        op("Clip", F32(1), F32(9)),
        to_nhwc(),
    ]
    x = noise(np.random.default_rng(37), F32, (2, 3, 8, 70))
    x.flat[::37], x.flat[1::41], x.flat[2::43] = np.nan, np.inf, -np.inf
    assert_close(serve_as_one_step(model_of(chain, F32, x.shape))(x), step_by_step(chain, x))


RNG = np.random.default_rng(38)
UNFUSED = [
    op("Conv", noise(RNG, F32, (3, 1, 5, 5)) / 20, group=3, pads=[2] * 4),
    op("ConvTranspose", noise(RNG, F32, (3, 3, 4, 4)) / 20, strides=[2, 2], pads=[1] * 4),
    op("GridSample", Sent("grid", random_grid(RNG, F32, (2, 9, 13, 2), [], 0))),
    op("LRN", size=3, alpha=0.5),
]


@pytest.mark.parametrize("operator", UNFUSED, ids=lambda operator: operator.type)
def test_a_step_of_its_own_between_two_fused_ones(serve, operator):
    chain = [*NORMALISE, operator, *DENORMALISE[:2], op("MaxPool", **HALVE), to_nhwc()]
    model = serve(model_of(chain, np.uint8, ("N", "H", "W", 3)))
    _, middle, _ = model.plan()["steps"]
    assert f"{operator.type}_{len(NORMALISE)}" in middle["nodes"]
    assert middle["layout"] == "NHWC"
    x = noise(np.random.default_rng(39), np.uint8, (2, 18, 22, 3))
    assert_close(model.run({"X": x, **operator.sent()})["Y"], step_by_step(chain, x))
