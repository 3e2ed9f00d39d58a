"""Pooling and shuffling, in both layouts. Tests give and get NCHW; `run` does the rest."""

import numpy as np
import pytest
from onnx import helper

from tests.support.onnx_models import between_transposes, chain_model, make_model, tensor

from . import reference
from .cases import random_image, random_pool
from .harness import assert_same_bits, refused
from .image_graphs import cast, model_of, op, to_nchw

FLOATS = ["float32", "float64", "float16"]
TOLERANCE = {"float16": 2e-3, "float32": 1e-6, "float64": 1e-14}


@pytest.fixture(params=["NHWC", "NCHW"])
def layout(request):
    return request.param


@pytest.fixture
def run(serve, device, layout):
    def run_operator(op_type, x, **attributes):
        operators = [(op_type, attributes)]
        if layout == "NCHW":
            return serve(chain_model(operators, x.dtype, x.ndim))(x)
        model = serve(chain_model(between_transposes(operators, x.ndim), x.dtype, x.ndim))
        # One step means that both Transposes have gone.
        (step,) = model.plan()["steps"]
        assert (step["layout"], step["device"]) == ("NHWC", device)
        assert f"{op_type}_1" in step["nodes"]
        return np.moveaxis(model(np.moveaxis(x, 1, -1)), -1, 1)

    return run_operator


def row(*values):
    return np.float32(values).reshape(1, 1, -1)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=TOLERANCE[expected.dtype.name], strict=True)


def test_ceil_mode_drops_a_window_that_starts_in_the_padding(run):
    y = run("AveragePool", row(1, 2, 3), kernel_shape=[2], strides=[2], pads=[1, 1], ceil_mode=1)
    assert_same_bits(y, row(1, 2.5))


def test_padding_counts_but_overhang_does_not(run):
    attributes = {"kernel_shape": [3], "strides": [2], "pads": [1, 1], "ceil_mode": 1}
    y = run("AveragePool", row(1, 2, 3, 4, 5, 6), count_include_pad=1, **attributes)
    assert_close(y, row(1, 3, 5, 3))


@pytest.mark.parametrize(
    ("auto_pad", "expected"), [("SAME_UPPER", row(4, 6, 4)), ("SAME_LOWER", row(3, 5, 3))]
)
def test_same_padding_with_dilation(run, auto_pad, expected):
    x = row(1, 2, 3, 4, 5, 6)
    y = run("MaxPool", x, kernel_shape=[2], strides=[2], dilations=[4], auto_pad=auto_pad)
    assert_same_bits(y, expected)


@pytest.mark.parametrize("dtype", FLOATS)
def test_nan_wins_and_minus_infinity_survives(run, dtype):
    windows = np.array([[np.nan, 1], [1, np.nan], [-np.inf, -np.inf], [np.inf, np.nan]], dtype)
    expected = np.array([np.nan, np.nan, -np.inf, np.nan], dtype)
    local = run("MaxPool", windows.reshape(1, 1, 8), kernel_shape=[2], strides=[2])
    np.testing.assert_array_equal(local.ravel(), expected, strict=True)
    whole = run("GlobalMaxPool", windows.reshape(1, 4, 2))
    np.testing.assert_array_equal(whole.ravel(), expected, strict=True)


@pytest.mark.parametrize("seed", range(30))
def test_random_max_pool(run, seed):
    rng = np.random.default_rng(seed)
    shape, attributes = random_pool(rng, axes=[2, 2, 2, 1, 2, 3][seed % 6])
    x = random_image(rng, [*FLOATS, "uint8", "int8"][seed % 5], shape)
    assert_same_bits(run("MaxPool", x, **attributes), reference.max_pool(x, **attributes)[0])


@pytest.mark.parametrize("seed", range(30))
def test_random_average_pool(run, seed):
    rng = np.random.default_rng(100 + seed)
    shape, attributes = random_pool(rng, axes=[2, 2, 1, 2, 3][seed % 5])
    attributes["count_include_pad"] = seed % 2
    x = random_image(rng, FLOATS[seed % 3], shape)
    assert_close(run("AveragePool", x, **attributes), reference.average_pool(x, **attributes))


@pytest.mark.parametrize("storage_order", [0, 1])
@pytest.mark.parametrize("seed", range(6))
def test_max_pool_indices_count_in_nchw_order(serve, layout, seed, storage_order):
    rng = np.random.default_rng(200 + seed)
    shape, attributes = random_pool(rng, axes=[2, 1, 3][seed % 3])
    attributes["storage_order"] = storage_order
    x = random_image(rng, ["float32", "uint8"][seed % 2], shape)
    axes = list(range(x.ndim))
    outside = axes if layout == "NCHW" else [0, *axes[2:], 1]
    nodes = [
        helper.make_node("Transpose", ["X"], ["nchw"], perm=np.argsort(outside).tolist()),
        helper.make_node("MaxPool", ["nchw"], ["maxima", "indices"], **attributes),
        helper.make_node("Transpose", ["maxima"], ["Y"], perm=outside),
        helper.make_node("Transpose", ["indices"], ["I"], perm=outside),
    ]
    inputs = [tensor("X", x.dtype, [None] * x.ndim)]
    model = serve(make_model(nodes, inputs, [tensor("Y", x.dtype), tensor("I", np.int64)]))

    outputs = model.run({"X": x.transpose(outside)})

    maxima, indices = reference.max_pool(x, **attributes)
    assert_same_bits(outputs["Y"], maxima.transpose(outside))
    assert_same_bits(outputs["I"], indices.transpose(outside))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "shape", [(2, 3, 37, 53), (3, 70, 5, 4), (2, 5, 9), (2, 3, 4, 5, 6)], ids=str
)
def test_global_pools(run, dtype, shape):
    x = random_image(np.random.default_rng(4), dtype, shape)
    over_space = {"axis": tuple(range(2, x.ndim)), "keepdims": True}
    assert_same_bits(run("GlobalMaxPool", x), x.max(**over_space))
    assert_close(run("GlobalAveragePool", x), x.mean(dtype=np.float64, **over_space).astype(dtype))


@pytest.mark.parametrize(
    ("mode", "expected"), [("DCR", [0, 1, 2, 3, 4, 5, 6, 7]), ("CRD", [0, 4, 1, 5, 2, 6, 3, 7])]
)
def test_depth_to_space_orders(run, mode, expected):
    y = run("DepthToSpace", np.arange(8).reshape(1, 8, 1, 1), blocksize=2, mode=mode)
    assert np.moveaxis(y, 1, -1).ravel().tolist() == expected


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "int32", "float64"])
@pytest.mark.parametrize(("block", "channels"), [(2, 3), (3, 4), (5, 1)])
def test_shuffles_of_any_block_and_type(run, dtype, block, channels):
    rng = np.random.default_rng(5)
    deep = rng.integers(0, 2 if dtype == "bool" else 256, (2, channels * block**2, 5, 7))
    deep = deep.astype(dtype)
    for mode in ("DCR", "CRD"):
        wide = reference.depth_to_space(deep, block, mode)
        assert_same_bits(run("DepthToSpace", deep, blocksize=block, mode=mode), wide)
    packed = reference.space_to_depth(wide, block)
    assert_same_bits(run("SpaceToDepth", wide, blocksize=block), packed)


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [("GlobalAveragePool", {}), ("MaxPool", {"kernel_shape": [1, 1], "pads": [1, 1, 1, 1]})],
)
def test_images_with_no_pixels_cannot_ask_for_a_huge_reply(run, op_type, attributes):
    with refused("INVALID_ARGUMENT", "no pixels"):
        run(op_type, np.zeros((10**7, 1, 0, 0), np.float32), **attributes)


def test_an_empty_batch(run):
    y = run("MaxPool", np.zeros((0, 3, 6, 8), np.uint8), kernel_shape=[2, 2], strides=[2, 2])
    assert y.shape == (0, 3, 3, 4)


def test_a_chain_stays_nhwc_at_every_size(serve):
    pool = {"kernel_shape": [2, 2], "strides": [2, 2]}
    operators = [("MaxPool", pool), ("SpaceToDepth", {"blocksize": 2}), ("GlobalMaxPool", {})]
    # As tf2onnx writes it: a pair of Transposes around each operator.
    wrapped = [each for operator in operators for each in between_transposes([operator])]
    model = serve(chain_model(wrapped, np.float32))

    steps = model.plan()["steps"]
    assert {step.get("layout") for step in steps} == {"NHWC"}
    assert not [step for step in steps if all("Transpose" in node for node in step["nodes"])]
    rng = np.random.default_rng(6)
    for shape in [(2, 3, 8, 12), (1, 5, 4, 16), (2, 3, 8, 12)]:
        x = rng.random(shape, np.float32)
        packed = reference.space_to_depth(reference.max_pool(x, **pool)[0], 2)
        assert_same_bits(model(np.moveaxis(x, 1, -1))[:, 0, 0], packed.max(axis=(2, 3)))


def test_nhwc_in_and_nchw_out(serve):
    x = np.random.default_rng(7).random((2, 3, 5, 7), np.float32)
    operators = between_transposes([("MaxPool", {"kernel_shape": [2, 3]})])[:-1]
    y = serve(chain_model(operators, x.dtype))(np.moveaxis(x, 1, -1))
    assert_same_bits(y, reference.max_pool(x, kernel_shape=[2, 3])[0])


@pytest.mark.parametrize(
    ("op_type", "attributes", "words"),
    [
        ("MaxPool", {"kernel_shape": [9, 9]}, ["window", "9"]),
        ("SpaceToDepth", {"blocksize": 2}, ["height", "5", "blocksize 2"]),
        ("DepthToSpace", {"blocksize": 2}, ["channel", "3", "blocksize 2"]),
    ],
)
def test_an_image_that_does_not_fit_is_refused(run, op_type, attributes, words):
    with refused("INVALID_ARGUMENT", op_type, *words):
        run(op_type, np.zeros((2, 3, 5, 8), np.float32), **attributes)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
@pytest.mark.parametrize("channels", [1, 2, 3, 6, 64, 255, 1028])
def test_global_pools_of_scaled_channels_in_rows_of_any_length(serve, dtype, channels):
    """A GPU loads four elements at once, which may be of several pixels."""
    scales = np.float32(2.0 ** (np.arange(channels) % 5)).reshape(-1, 1, 1)
    for name, reduce in ("GlobalMaxPool", np.max), ("GlobalAveragePool", np.mean):
        chain = [to_nchw(), cast("float32"), op("Mul", scales), op(name)]
        model = serve(model_of(chain, dtype, [None, None, None, channels]))
        for size in (2, 2), (3, 5), (4, 3), (2 + 2000 // channels, 52):
            x = np.random.default_rng(0).integers(0, 256, (2, *size, channels)).astype(dtype)
            expected = reduce(np.moveaxis(np.float64(x), -1, 1) * scales, (2, 3), keepdims=True)
            assert_close(model(x), np.float32(expected))
