"""Each image operator runs channels-last on the GPU, however the model spells that."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from .harness import operator_table
from .image_cases import assert_right, noise, random_grid
from .image_graphs import (
    Sent,
    channels_first,
    channels_last,
    model_of,
    op,
    resize_by,
    resize_to,
    to_nchw,
    to_nhwc,
)
from .image_reference import unrounded

RNG = np.random.default_rng(20)
IMAGE = noise(RNG, "float32", (2, 12, 10, 14))
GRID = Sent("grid", random_grid(RNG, "float32", (2, 5, 7, 2), [(10, 14)], 0))
STATISTICS = RNG.uniform(0.5, 2, (4, 12)).astype(np.float32)
WINDOW = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 2, 1]}
OPERATORS = {
    each.type: each
    for each in [
        op("AveragePool", **WINDOW),
        op("BatchNormalization", *STATISTICS),
        op("CenterCropPad", np.int64([7, 17]), axes=[2, 3]),
        op("Conv", noise(RNG, "float32", (5, 12, 3, 2)), noise(RNG, "float32", 5), **WINDOW),
        op("ConvTranspose", noise(RNG, "float32", (12, 5, 3, 2)), **WINDOW),
        op("DepthToSpace", blocksize=2, mode="CRD"),
        op("GlobalAveragePool"),
        op("GlobalMaxPool"),
        op("GridSample", GRID, padding_mode="border"),
        op("LRN", size=3, alpha=0.5),
        op("MaxPool", **WINDOW),
        op("SpaceToDepth", blocksize=2),
        resize_to(2, 12, 7, 19, mode="linear"),
        op("Pad", np.int64([0, 0, 1, 2, 0, 0, 3, 4]), mode="reflect"),
    ]
}
NHWC_DOMAIN = "com.ms.internal.nhwc"


@pytest.fixture(params=[(2, 10, 14, 12), ("N", "H", "W", 12)], ids=["static", "free"])
def assert_one_right_nhwc_step(request, serve, gpu_plan):
    def check(operators, meaning, opset=22):
        """`operators` work on NHWC, and must equal `meaning` on NCHW."""
        model = model_of(operators, IMAGE.dtype, request.param, opset)
        plan = gpu_plan(model)
        (step,) = plan["steps"]
        assert (step["layout"], step["device"]) == ("NHWC", "cuda")
        assert f"{meaning.type}_{len(operators) // 2}" in step["nodes"]
        assert (plan["fallbacks"], plan["warnings"]) == ([], [])

        y = serve(model).run({"X": channels_last(IMAGE), **meaning.sent()})["Y"]
        assert_right(channels_first(y), unrounded(meaning, IMAGE), meaning, IMAGE.dtype)

    return check


@pytest.mark.parametrize("name", OPERATORS)
def test_between_two_transposes(assert_one_right_nhwc_step, name):
    assert_one_right_nhwc_step([to_nchw(), OPERATORS[name], to_nhwc()], OPERATORS[name])


@pytest.mark.parametrize("name", sorted(OPERATORS.keys() - {"Resize", "Pad", "CenterCropPad"}))
def test_the_nhwc_domain_moves_only_the_image(assert_one_right_nhwc_step, name):
    assert_one_right_nhwc_step([replace(OPERATORS[name], domain=NHWC_DOMAIN)], OPERATORS[name], 20)


@pytest.mark.parametrize(
    ("resize", "factors"), [(resize_to, (2, 12, 7, 19)), (resize_by, (1, 1, 0.5, 2))]
)
def test_the_nhwc_domain_resizes_by_its_own_axes(assert_one_right_nhwc_step, resize, factors):
    n, c, h, w = factors
    direct = resize(n, h, w, c, mode="linear", domain=NHWC_DOMAIN)
    assert_one_right_nhwc_step([direct], resize(n, c, h, w, mode="linear"), 19)


@pytest.mark.parametrize(
    ("spelling", "mode"), [("bilinear", "linear"), ("bicubic", "cubic"), ("nearest", "nearest")]
)
def test_microsofts_grid_sample(assert_one_right_nhwc_step, spelling, mode):
    contributed = op("GridSample", GRID, mode=spelling, domain="com.microsoft")
    meaning = op("GridSample", GRID, mode=mode)
    assert_one_right_nhwc_step([to_nchw(), contributed, to_nhwc()], meaning, 13)


@pytest.mark.parametrize("spatial", [(11,), (4, 5, 7)], ids=["1-D", "3-D"])
def test_the_nhwc_domain_with_other_ranks(serve, spatial):
    rng = np.random.default_rng(21)
    x = noise(rng, "float32", (2, 3, *spatial))
    conv = op("Conv", noise(rng, "float32", (6, 3, *[2] * len(spatial))))
    model = serve(model_of([replace(conv, domain=NHWC_DOMAIN)], x.dtype, [None] * x.ndim, 11))
    assert_right(channels_first(model(channels_last(x))), unrounded(conv, x), conv, x.dtype)


def with_type(operator, dtype):
    def convert(operand):
        is_weight = isinstance(operand, np.ndarray) and operand.dtype == np.float32
        return operand.astype(dtype) if is_weight else operand

    return replace(operator, operands=tuple(map(convert, operator.operands)))


TAKE_BYTES = ["DepthToSpace", "GridSample", "MaxPool", "Pad", "Resize", "SpaceToDepth"]


@pytest.mark.parametrize(
    ("dtype", "name"),
    [*product(["uint8"], TAKE_BYTES), *product(["float16", "float64"], OPERATORS)],
)
def test_the_other_types_need_no_transpose_either(serve, device, dtype, name):
    operators = [to_nchw(), with_type(OPERATORS[name], dtype), to_nhwc()]
    steps = serve(model_of(operators, dtype, ("N", "H", "W", 12))).plan()["steps"]
    # An operator may take several steps, to convert its operands.
    assert all(f"{name}_1" in step["nodes"] for step in steps), steps
    assert {step["device"] for step in steps} == {device}
    assert "NHWC" in [step.get("layout") for step in steps]


def test_the_registry_has_no_nhwc_operator_that_these_tests_miss():
    rows = [line.strip("| ").split(" | ") for line in operator_table().splitlines()[2:]]
    listed = {domain: set(names.split(", ")) for domain, nhwc, names in rows if nhwc == "Yes"}
    assert listed == {"`ai.onnx`": set(OPERATORS), "`com.microsoft`": {"GridSample"}}


@pytest.mark.parametrize("dtype", ["int32", "int64", "float64"])
def test_a_transpose_that_sinks_into_a_chain_of_columns(gpu_plan, serve, dtype):
    x = noise(np.random.default_rng(23), dtype, (2, 3, 5))
    model = model_of([to_nchw(3), op("Mul", np.array(7, dtype))], dtype, x.shape)
    assert "Mul_1" in [node for step in gpu_plan(model)["steps"] for node in step["nodes"]]
    np.testing.assert_array_equal(serve(model)(x), channels_first(x) * 7, strict=True)
