"""Values at which the algebra that fusion relies on stops holding."""

import numpy as np
import pytest

from .harness import assert_same_bits
from .image_cases import noise
from .image_graphs import (
    Sent,
    cast,
    crop,
    model_of,
    op,
    resize_by,
    resize_to,
    to_nchw,
    to_nhwc,
)
from .image_reference import step_by_step

F32 = np.float32
HALVE = {"kernel_shape": [2, 2], "strides": [2, 2]}
PADS = np.int64([0, 0, 1, 2, 0, 0, 3, 0])
MOVES = [
    op("Pad", PADS, mode="reflect"),
    op("SpaceToDepth", blocksize=2),
    crop([-1], [-999], [3], [-1]),
    op("DepthToSpace", blocksize=2, mode="CRD"),
    op("Pad", PADS),
    resize_by(1, 1, 2, 2),
]


@pytest.fixture(params=["NHWC", "NCHW"])
def run(request, serve):
    """Gives the server's result and the unfused one."""

    def both(chain, x):
        if request.param == "NHWC":
            chain, x = [to_nchw(), *chain, to_nhwc()], np.moveaxis(x, 1, -1)
        sent = {name: value for operator in chain for name, value in operator.sent().items()}
        model = serve(model_of(chain, x.dtype, x.shape))
        with np.errstate(all="ignore"):
            return model.run({"X": x, **sent})["Y"], step_by_step(chain, x)

    return both


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, 1e-4, 1e-4, strict=True)


@pytest.mark.parametrize(
    "dtype", ["int8", "int16", "int32", "int64", "float16", "float32", "float64"]
)
def test_moving_keeps_every_bit(run, dtype):
    shape = (2, 3, 16, 70)
    bits = np.random.default_rng(60).bytes(np.prod(shape) * np.dtype(dtype).itemsize)
    x = np.frombuffer(bits, dtype).reshape(shape).copy()
    if x.dtype.kind == "f":
        x.flat[:4] = [-0.0, np.inf, np.nan, np.finfo(dtype).smallest_subnormal]
    for chain in (MOVES, *([move] for move in MOVES if move.type != "DepthToSpace")):
        assert_same_bits(*run(chain, x))


BATCH_NORM = op("BatchNormalization", *F32([[0, -1, 2], [1, 2, 3], [0, 1, 2], [1, 1, 4]]))
CHAINS = {
    "times_zero": [op("Mul", F32([0, 1, -1]).reshape(3, 1, 1)), op("MaxPool", **HALVE)],
    "divided_by_zero": [op("Div", F32(0)), op("AveragePool", **HALVE)],
    "times_infinity": [op("Mul", F32(np.inf)), op("Add", F32(1)), op("MaxPool", **HALVE)],
    "clipped_before_averaging": [op("Clip", F32(-1), F32(1)), op("AveragePool", **HALVE)],
    "clip_bounds_that_cross": [op("Clip", F32(2), F32(-1)), op("MaxPool", **HALVE)],
    "clips_that_do_not_meet": [op("Clip", F32(-3), F32(-2)), op("Relu"), op("Add", F32(1))],
    "clip_then_negate": [op("Relu"), op("Mul", F32(-2)), op("Clip", F32(-3), None)],
    "batch_norm_of_scale_zero": [BATCH_NORM, op("GlobalMaxPool")],
    "nan_cast_to_a_byte": [op("Mul", F32(100)), cast(np.uint8), op("MaxPool", **HALVE)],
    "overflow_in_float16": [op("Mul", F32(3e4)), cast(np.float16), cast(F32), op("Pad", PADS)],
    "padded_with_nan": [op("Pad", PADS, F32(np.nan)), op("Relu"), op("MaxPool", **HALVE)],
    "padded_with_minus_infinity": [op("Pad", PADS, F32(-np.inf)), op("MaxPool", **HALVE)],
}


@pytest.mark.parametrize("name", CHAINS)
def test_nan_infinity_and_zero(run, name):
    x = noise(np.random.default_rng(61), F32, (2, 3, 8, 70))
    x.flat[:900:37], x.flat[1::41], x.flat[2::43], x.flat[3::47] = np.nan, np.inf, -np.inf, 0
    assert_close(*run(CHAINS[name], x))


@pytest.mark.parametrize(
    "operator",
    [
        resize_to(2, 3, 17, 100, mode="linear"),
        resize_to(2, 3, 9, 23, mode="cubic", antialias=1),
        op("AveragePool", kernel_shape=[3, 3]),
        op("Conv", np.ones((3, 1, 3, 3), F32), group=3, pads=[1] * 4),
        op("ConvTranspose", np.ones((3, 1, 4, 4), F32), group=3, strides=[2, 2]),
    ],
    ids=lambda operator: operator.type,
)
def test_a_nan_spoils_only_its_neighbourhood(serve, operator):
    x = np.ones((2, 40, 70, 3), F32)
    x[0, 0, 0, 1] = np.nan
    spoilt = np.isnan(serve(model_of([to_nchw(), operator, to_nhwc()], F32, x.shape))(x))
    assert spoilt[0, 0, 0, 1]
    assert spoilt.sum() == spoilt[0, :4, :4, 1].sum()


def test_operands_that_come_with_the_request_inside_a_chain(run):
    rng = np.random.default_rng(63)
    statistics = map(Sent, "abcd", rng.uniform(0.5, 2, (4, 3)).astype(F32))
    chain = [cast(F32), op("Sub", Sent("mean", noise(rng, F32, (3, 1, 1))))]
    chain += [op("BatchNormalization", *statistics), op("Pad", Sent("pads", PADS))]
    chain += [op("AveragePool", **HALVE), op("Div", F32(255))]
    assert_close(*run(chain, noise(rng, np.uint8, (2, 3, 8, 10))))


def test_float16_sums_do_not_overflow(run):
    x = np.full((2, 3, 40, 70), 6e4, np.float16)
    for operator in (op("AveragePool", kernel_shape=[5, 5]), op("GlobalAveragePool")):
        assert_same_bits(*run([operator], x))
