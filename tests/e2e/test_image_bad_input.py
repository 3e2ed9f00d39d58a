"""Image models and requests that are wrong, or at the edge of what makes sense."""

import itertools
import time

import numpy as np
import pytest
from onnx import parser

from .harness import assert_same_bits, refused
from .image_cases import KINDS, noise, random_case
from .image_graphs import Sent, cast, load_operator, model_of, op, resize_by, resize_to
from .image_reference import unrounded

F32 = np.float32
IMAGE = noise(np.random.default_rng(50), F32, (2, 3, 5, 7))
WEIGHTS = np.ones((4, 3, 2, 2), F32)
TRANSPOSED = np.ones((3, 4, 2, 2), F32)
STATISTICS = np.ones((4, 3), F32)
GRID = np.zeros((2, 4, 6, 2), F32)
PADS = np.int64([0, 0, 1, 1, 0, 0, 1, 1])
SCALES = F32([1, 1, 2, 2])
SIZES = np.int64([2, 3, 4, 6])
GOOD = [
    op("BatchNormalization", *STATISTICS),
    op("Conv", WEIGHTS),
    op("ConvTranspose", TRANSPOSED),
    op("GridSample", GRID),
    op("LRN", size=3),
    op("Pad", PADS),
    resize_by(*SCALES),
]


@pytest.fixture(params=["NHWC", "NCHW"])
def load(request, serve):
    return lambda operator, like=IMAGE: load_operator(serve, request.param, operator, like)


def by_type(value):
    return getattr(value, "type", None)


@pytest.mark.parametrize("good", GOOD, ids=by_type)
def test_an_unknown_attribute_is_refused_by_name(serve, good):
    bad = op(good.type, *good.operands, flavour=1, **good.attributes)
    with refused("UNIMPLEMENTED", f'"{good.type}_0"', "flavour"):
        serve(model_of([bad], F32, IMAGE.shape))


@pytest.mark.parametrize(
    ("operator", "attribute"),
    [
        (op("Conv", WEIGHTS), "auto_pad"),
        (op("ConvTranspose", TRANSPOSED), "auto_pad"),
        (op("Conv", np.ones((4, 7, 2, 2), F32), domain="com.ms.internal.nhwc"), "activation"),
        (op("GridSample", GRID), "mode"),
        (op("GridSample", GRID), "padding_mode"),
        (op("Pad", PADS), "mode"),
        (resize_by(*SCALES), "mode"),
        (resize_by(*SCALES), "nearest_mode"),
        (resize_by(*SCALES), "coordinate_transformation_mode"),
        (resize_to(*SIZES), "keep_aspect_ratio_policy"),
    ],
    ids=by_type,
)
def test_an_unknown_mode_is_refused_by_name(serve, operator, attribute):
    bad = op(operator.type, *operator.operands, domain=operator.domain, **{attribute: "sideways"})
    with refused("UNIMPLEMENTED", f'"{operator.type}_0"', attribute):
        serve(model_of([bad], F32, IMAGE.shape))


def test_training_is_refused_by_name(serve):
    training = op("BatchNormalization", *STATISTICS, training_mode=1)
    with refused("UNIMPLEMENTED", '"BatchNormalization_0"', "training_mode"):
        serve(model_of([training], F32, IMAGE.shape))


MALFORMED = {
    "batch_norm_of_other_channels": op("BatchNormalization", *np.ones((4, 5), F32)),
    "batch_norm_with_a_short_mean": op(
        "BatchNormalization", *STATISTICS[:2], F32([1, 1]), F32([1] * 3)
    ),
    "batch_norm_without_statistics": op("BatchNormalization", *STATISTICS[:2]),
    "conv_of_other_channels": op("Conv", np.ones((4, 2, 2, 2), F32)),
    "conv_weights_of_rank_3": op("Conv", WEIGHTS[0]),
    "conv_weights_of_another_type": op("Conv", np.float64(WEIGHTS)),
    "conv_with_an_empty_kernel": op("Conv", WEIGHTS[:, :, :0]),
    "conv_with_a_short_bias": op("Conv", WEIGHTS, F32([1, 2, 3])),
    "conv_without_weights": op("Conv"),
    "conv_groups_that_split_no_outputs": op("Conv", WEIGHTS[:, :1], group=3),
    "conv_of_no_groups": op("Conv", WEIGHTS, group=0),
    "conv_kernel_shape_unlike_the_weights": op("Conv", WEIGHTS, kernel_shape=[3, 3]),
    "conv_stride_0": op("Conv", WEIGHTS, strides=[1, 0]),
    "conv_dilation_0": op("Conv", WEIGHTS, dilations=[0, 1]),
    "conv_strides_for_one_axis": op("Conv", WEIGHTS, strides=[1]),
    "conv_negative_pads": op("Conv", WEIGHTS, pads=[0, -1, 0, 0]),
    "conv_larger_than_the_image": op("Conv", WEIGHTS, dilations=[5, 1]),
    "conv_dilation_that_overflows": op("Conv", np.ones((4, 3, 5, 1), F32), dilations=[2**62, 1]),
    "transposed_of_other_channels": op("ConvTranspose", WEIGHTS),
    "transposed_with_a_short_bias": op("ConvTranspose", TRANSPOSED, F32([1, 2, 3])),
    "transposed_groups_that_split_no_inputs": op("ConvTranspose", TRANSPOSED, group=2),
    "transposed_padded_away": op("ConvTranspose", TRANSPOSED, pads=[4, 0, 4, 0]),
    "transposed_negative_output_shape": op("ConvTranspose", TRANSPOSED, output_shape=[-3, 8]),
    "transposed_short_output_padding": op("ConvTranspose", TRANSPOSED, output_padding=[0]),
    "transposed_stride_that_overflows": op("ConvTranspose", TRANSPOSED, strides=[2**62, 1]),
    "grid_of_rank_3": op("GridSample", GRID[0]),
    "grid_of_another_batch": op("GridSample", GRID[:1]),
    "grid_of_three_coordinates": op("GridSample", np.zeros((2, 4, 6, 3), F32)),
    "grid_of_integers": op("GridSample", np.int32(GRID)),
    "lrn_without_a_size": op("LRN"),
    "lrn_of_size_0": op("LRN", size=0),
    "pads_for_two_axes": op("Pad", PADS[:4]),
    "pads_of_floats": op("Pad", F32(PADS)),
    "pad_value_of_two_elements": op("Pad", PADS, F32([1, 2])),
    "pad_axis_out_of_range": op("Pad", PADS[:4], None, np.int64([2, 4])),
    "pad_axis_twice": op("Pad", PADS[:4], None, np.int64([3, -1])),
    "resize_by_nothing": op("Resize"),
    "resize_by_scales_and_sizes": op("Resize", None, SCALES, SIZES),
    "resize_scales_for_two_axes": resize_by(2, 2),
    "resize_axis_out_of_range": resize_by(2, 2, axes=[2, 4]),
    "resize_axis_twice": resize_by(2, 2, axes=[3, -1]),
    "resize_short_roi": op(
        "Resize", F32([0, 1]), None, SIZES, coordinate_transformation_mode="tf_crop_and_resize"
    ),
}


@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_node_is_refused_at_load(serve, name):
    with refused("INVALID_ARGUMENT", f'"{MALFORMED[name].type}_0"'):
        serve(model_of([MALFORMED[name]], F32, IMAGE.shape))


@pytest.mark.parametrize("good", GOOD, ids=by_type)
def test_an_image_of_the_wrong_rank_is_refused_at_load(serve, good):
    with refused("INVALID_ARGUMENT", f'"{good.type}_0"'):
        serve(model_of([good], F32, ()))


@pytest.mark.parametrize("good", [*GOOD[:3], GOOD[4]], ids=by_type)
def test_float_operators_refuse_bytes(serve, good):
    with refused("INVALID_ARGUMENT", f'"{good.type}_0"', "UINT8"):
        serve(model_of([good], np.uint8, IMAGE.shape))


@pytest.mark.parametrize("good", GOOD[:3], ids=by_type)
def test_a_request_with_other_channels(load, good):
    run = load(good)
    for channels in (1, 2, 6):
        with refused("INVALID_ARGUMENT", good.type):
            run(np.zeros((2, channels, 5, 7), F32))
    np.testing.assert_allclose(run(IMAGE), unrounded(good, IMAGE), atol=1e-4)


def test_a_request_with_other_channels_than_a_fused_constant(serve):
    chain = [cast(F32), op("Sub", np.ones((3, 1, 1), F32)), op("MaxPool", kernel_shape=[2, 2])]
    model = serve(model_of(chain, np.uint8, [None] * 4))
    with refused("INVALID_ARGUMENT", "Sub_1"):
        model(np.zeros((2, 4, 5, 7), np.uint8))
    # One channel broadcasts to three.
    assert_same_bits(model(np.zeros((2, 1, 5, 7), np.uint8)), np.full((2, 3, 4, 6), -1, F32))


BY_SCALES = op("Resize", None, Sent("sent", SCALES))
FITTED = {"axes": [2, 3], "keep_aspect_ratio_policy": "not_larger"}
BY_SIZES = op("Resize", None, None, Sent("sent", SIZES), mode="linear")
BY_PADS = op("Pad", Sent("sent", PADS))
BY_EDGES = op("Pad", Sent("sent", PADS), mode="edge")
BY_GRID = op("GridSample", Sent("sent", GRID))
HUGE = 2**63 - 1


@pytest.mark.parametrize(
    ("operator", "bad_values"),
    [
        (BY_SCALES, [[1, 1, 2, bad] for bad in (0, -1, np.nan, np.inf)] + [[2, 2], [1] * 5, []]),
        (BY_SIZES, [[2, 3, 4, -1], [2, 3, -HUGE - 1, 4], [4, 6], [1] * 5, []]),
        (BY_PADS, [[0, 0, -3, 0, 0, 0, -3, 0], [-HUGE - 1] * 8, [1] * 7, [1] * 4, [1] * 10]),
        (BY_EDGES, [[0, 0, -5, 0, 0, 0, 2, 0]]),
        (BY_GRID, [GRID[:1], GRID[..., :1], np.zeros((3, 4, 6, 2))]),
    ],
    ids=["scales", "sizes", "pads", "edge_of_nothing", "grid"],
)
def test_bad_operands_in_a_request(load, operator, bad_values):
    run = load(operator)
    for bad in bad_values:
        with refused("INVALID_ARGUMENT", operator.type):
            run(IMAGE, sent=np.array(bad, operator.sent()["sent"].dtype))
    np.testing.assert_allclose(run(IMAGE), unrounded(operator, IMAGE), atol=1e-4)


@pytest.mark.parametrize(
    ("operator", "huge_values"),
    [
        (BY_SCALES, [[1, 1, 1e5, 1e5], [1, 1, 1, 1e10], [1, 1, 3e38, 3e38]]),
        (BY_SIZES, [[2, 3, 10**6, 10**6], [2, 3, 1, 2**31 - 1], [2, 3, 2**32, 2**32], [HUGE] * 4]),
        (BY_PADS, [[0, 0, 10**6, 10**6] * 2, [0, 0, 0, 2**31] * 2, [0, 0, 0, HUGE] * 2]),
        (BY_EDGES, [[0, 0, 10**6, 10**6] * 2, [0, 0, 0, 2**31] * 2, [HUGE] * 8]),
    ],
    ids=["scales", "sizes", "pads", "edges"],
)
def test_a_huge_result_is_refused_before_any_work(load, operator, huge_values):
    run = load(operator)
    for huge in huge_values:
        started = time.monotonic()
        with refused(("INVALID_ARGUMENT", "RESOURCE_EXHAUSTED")):
            run(IMAGE, sent=np.array(huge, operator.sent()["sent"].dtype))
        assert time.monotonic() - started < 3, huge


@pytest.mark.parametrize("operator", [BY_SIZES, op("Pad", PADS, mode="wrap"), BY_GRID], ids=by_type)
def test_pixels_cannot_be_taken_from_an_image_with_none(load, operator):
    run = load(operator)
    with refused("INVALID_ARGUMENT", operator.type):
        run(IMAGE[:, :, :0])


@pytest.mark.parametrize(
    ("operator", "height", "width"),
    [
        (op("Resize", None, F32([1, 1, 2, 2])), 0, 5),
        (op("Resize", None, F32([1, 1, 2, 1]), mode="linear"), 5, 0),
        (op("Resize", None, F32([1, 1, 0.1, 0.1]), mode="linear"), 5, 50),
        (op("Resize", None, None, np.int64([8, 8]), **FITTED), 1, 100),
        (op("Resize", None, None, Sent("sent", np.int64([2, 3, 0, 4]))), 0, 5),
        (op("Resize", None, None, Sent("sent", np.int64([2, 3, 0, 4]))), 5, 5),
    ],
)
def test_a_computed_size_cannot_give_an_image_with_no_pixels(load, operator, height, width):
    run = load(operator)
    with refused("INVALID_ARGUMENT", "Resize", "no pixels"):
        run(np.ones((2, 3, height, width), F32))


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_wild_grid_coordinates_read_only_their_own_image(load, mode, padding_mode, align_corners):
    wild = F32([np.nan, np.inf, -np.inf, 3e38, -3e38, 2**31, -(2**31), 2**63, 1e9, 0.1])
    grid = np.stack(np.meshgrid(wild, wild), -1)[None].repeat(2, 0)
    levels = np.arange(10, 70, 10, dtype=F32).reshape(2, 3, 1, 1)
    attributes = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}

    y = load(op("GridSample", Sent("grid", grid), **attributes))(np.tile(levels, (5, 7)))

    # Each plane is flat, so any other value came from outside it.
    own = np.isclose(y, levels, 1e-5)
    assert (own | (y == 0) | np.isnan(y)).all()
    assert own[:, :, -1, -1].all()
    far = np.s_[:, :, 5:-1, 5:]
    assert (y[far] == 0).all() if padding_mode == "zeros" else own[far].all()


@pytest.mark.parametrize("kind", KINDS)
def test_an_empty_batch(load, kind):
    def leaves_the_batch_free(operator, _):
        if operator.type == "Pad":
            return (
                len(operator.operands) == 2 and not operator.values()[0].reshape(2, -1)[:, 0].any()
            )
        return operator.type != "Resize" or len(operator.operands) == 2

    case = random_case(kind, 0, accept=leaves_the_batch_free)
    x = case.images[0]
    empty_grid = {name: value[:0] for name, value in case.operator.sent().items() if name == "grid"}
    y = load(case.operator, x)(x[:0], **empty_grid)
    assert (y.dtype, y.shape) == (x.dtype, (0, *case.expected[0].shape[1:]))


@pytest.mark.parametrize("margins", [[0, 0, -2, 2, 2, 1, 0, -1], [1, 2, 1, 3, 1, 0, 2, 40]])
def test_pad_refuses_an_image_with_no_pixels(load, margins):
    full = np.ones((2, 3, 7, 17), F32)
    run = load(op("Pad", np.int64(margins), F32(5)), full)
    for emptied in itertools.product([False, True], repeat=full.ndim):
        shape = np.where(emptied, 0, full.shape)
        padded = shape + margins[:4] + margins[4:]
        if any(emptied[1:]) and (padded > 0).all():
            with refused("INVALID_ARGUMENT", "Pad", "no pixels"):
                run(np.ones(shape, F32))
        elif any(emptied) and (padded >= 0).all():
            assert_same_bits(run(np.ones(shape, F32)), np.full(padded, 5, F32))


@pytest.mark.parametrize("reduction", ["ReduceMean", "ReduceMax", "ReduceMin"])
def test_a_crop_that_leaves_no_pixels_is_not_reduced(serve, reduction):
    model = parser.parse_model(f"""<ir_version: 10, opset_import: ["": 22]>
        g (uint8[N, H, W, 3] X) => (float[N, 3] Y)
        <int64[2] starts = {{16, 16}}, int64[2] ends = {{-16, -16}}, int64[2] axes = {{1, 2}}> {{
            crop = Slice (X, starts, ends, axes) real = Cast <to = 1> (crop)
            Y = {reduction} <keepdims = 0> (real, axes) }}""")
    run = serve(model)
    with refused("INVALID_ARGUMENT", reduction, "no pixels"):
        run(np.ones((1, 30, 40, 3), np.uint8))
    assert run(np.ones((1, 33, 40, 3), np.uint8)).tolist() == [[1, 1, 1]]
    assert run(np.ones((0, 30, 40, 3), np.uint8)).shape == (0, 3)
