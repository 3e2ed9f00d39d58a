"""Where the standard defines no result, both devices give the same one, or the same error."""

import numpy as np
import pytest
from onnx import helper

from .harness import assert_same_bits, refused
from .models import node_model

SIGNED = ["int8", "int16", "int32", "int64"]
INTEGERS = [*SIGNED, "uint8", "uint16", "uint32", "uint64"]


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_division_by_zero_gives_zero(serve, dtype):
    model = serve(node_model("Div", {"A": dtype, "B": dtype}, dtype))
    limits = np.iinfo(dtype)
    inputs = {
        "A": np.array([7, 0, limits.min, limits.max, 7], dtype),
        "B": np.array([0, 0, 0, 0, 2], dtype),
    }
    assert_same_bits(model.run(inputs)["Y"], np.array([0, 0, 0, 0, 3], dtype))


@pytest.mark.parametrize("dtype", SIGNED)
def test_integer_division_truncates_and_its_overflow_wraps(serve, dtype):
    model = serve(node_model("Div", {"A": dtype, "B": dtype}, dtype))
    lowest = np.iinfo(dtype).min
    inputs = {"A": np.array([-7, 7, lowest], dtype), "B": np.array([2, -2, -1], dtype)}
    assert_same_bits(model.run(inputs)["Y"], np.array([-3, -3, lowest], dtype))


@pytest.mark.parametrize("target", INTEGERS)
@pytest.mark.parametrize("source", ["float16", "float32", "float64"])
def test_a_cast_to_an_integer_saturates_and_nan_gives_zero(serve, source, target):
    limits, largest = np.iinfo(target), float(np.finfo(source).max)
    edges = np.clip([float(limits.min), float(limits.max + 1)], -largest, largest).astype(source)
    ordinary = np.array([0.9, -0.9, 2.5, -2.5, largest, -largest], source)
    finite = np.concatenate([ordinary, edges, np.nextafter(edges, np.zeros_like(edges))])
    expected = [min(max(int(value), limits.min), limits.max) for value in finite]
    x = np.concatenate([finite, np.array([np.inf, -np.inf, np.nan], source)])

    to = helper.np_dtype_to_tensor_dtype(np.dtype(target))
    model = serve(node_model("Cast", {"X": source}, target, to=to))
    assert_same_bits(model(x), np.array([*expected, limits.max, limits.min, 0], target))


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_gather_refuses_an_index_out_of_range(serve, dtype):
    model = serve(node_model("Gather", {"data": "float32", "indices": dtype}, "float32"))

    def gather(*indices):
        return model.run({"data": np.float32([10, 20, 30]), "indices": np.array(indices, dtype)})

    for index in (3, -4, np.iinfo(dtype).max, np.iinfo(dtype).min):
        with refused("INVALID_ARGUMENT", '"subject"'):
            gather(0, index)
    assert gather(2, -3)["Y"].tolist() == [30, 10]


@pytest.mark.parametrize(
    ("categories", "x"),
    [
        ({"cats_int64s": [5, 3]}, np.int64([3, 5, 4])),
        ({"cats_int64s": [5, 3]}, np.float32([3, 5, 4])),
        ({"cats_strings": ["e", "c"]}, np.array([b"c", b"e", b"d"], object)),
    ],
    ids=["int64", "float", "string"],
)
def test_one_hot_of_an_unknown_category(serve, categories, x):
    def one_hot(zeros):
        ml = {"domain": "ai.onnx.ml", "zeros": zeros, **categories}
        return serve(node_model("OneHotEncoder", {"X": x.dtype}, "float32", **ml))

    assert_same_bits(one_hot(zeros=1)(x), np.float32([[0, 1], [1, 0], [0, 0]]))
    strict = one_hot(zeros=0)
    with refused("INVALID_ARGUMENT", '"subject"'):
        strict(x)
    assert_same_bits(strict(x[:2]), np.float32([[0, 1], [1, 0]]))
