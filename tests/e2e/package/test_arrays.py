"""Model.run, on NumPy arrays, lists and tensors on the host."""

import gc

import numpy as np
import pyarrow as pa
import pytest

import fenc
from tests.e2e.harness import assert_same_bits
from tests.e2e.models import identity_model, small_table, table_model, text_table, two_tables

NUMBERS = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]


@pytest.mark.parametrize("dtype", NUMBERS)
def test_every_type_comes_back(open_model, dtype):
    x = np.arange(6).reshape(2, 3).astype(dtype)
    assert_same_bits(open_model(identity_model(dtype, ["N", 3])).run({"X": x})["Y"], x)


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        unaligned,
        np.ndarray.tolist,
        memoryview,
        lambda x: x.astype(">i8"),
        lambda x: np.repeat(x, 2, 1)[:, ::2],
        lambda x: np.broadcast_to(x, x.shape),
        lambda x: x.astype(object),
    ],
)
def test_any_layout_gives_the_same(open_model, form):
    model = open_model(table_model([1, 2, 3], [10, 20, 30], ["N", 2]))
    assert model.run({"X": form(np.int64([[1, 2], [3, 4]]))})["Y"].tolist() == [[10, 20], [30, -1]]


@pytest.mark.parametrize(
    "form",
    [
        list,
        tuple,
        np.array,
        lambda x: np.array(x, object),
        lambda x: np.array(x, "T"),
        lambda x: [text.encode() for text in x],
    ],
)
def test_text_in_any_form(open_model, form):
    model = open_model(text_table(["", "a", "größe", "x" * 100]))
    assert model.run({"X": form(["größe", "", "b", "x" * 100])})["Y"].tolist() == [2, 0, -1, 3]
    assert model.run({"X": []})["Y"].shape == (0,)


def test_text_keeps_its_shape_and_its_zero_bytes(open_model):
    model = open_model(identity_model(object, ["N", 1]))
    assert model.run({"X": [["a\0"], ["é"]]})["Y"].tolist() == [["a\0"], ["é"]]
    assert model.run({"X": [[b"\xff"], ["a"]]})["Y"].tolist() == [[b"\xff"], [b"a"]]


def test_chosen_outputs_outlive_their_model_and_can_be_written(open_model):
    model = open_model(two_tables())
    result = model.run({"price": [[0.5, 0.1]], "user": [2]}, outputs="price_code")
    del model
    gc.collect()
    result["price_code"] += 1
    assert {name: array.tolist() for name, array in result.items()} == {"price_code": [[6, -1]]}


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, 'input "X" is missing'),
        ({"X": np.int64([1]), "Z": np.int64([1])}, 'there is no input "Z"'),
        ({"X": np.int32([1])}, r"expected INT64 \[-1\], got INT32"),
        ({"X": [1, 2.5]}, "element 1 is 2.5"),
        ({"X": [2**63]}, "cannot be INT64"),
        ({"X": [1, None]}, "cannot be INT64"),
        ({"X": ["a", None]}, "element 1 is NoneType"),
        ({"X": np.complex64([1])}, "not an array of numbers"),
        ({"X": np.ma.masked_array([1, 2], [0, 1])}, "masked"),
    ],
)
def test_a_bad_input_is_named(open_model, inputs, message):
    with pytest.raises(fenc.InvalidInputError, match=message):
        open_model(small_table()).run(inputs)


def test_a_whole_number_is_never_rounded_to_a_float(load):
    with pytest.raises(fenc.InvalidInputError, match="16777217, which FP32 cannot hold"):
        load(identity_model(np.float32)).run({"X": [0.1, float("nan"), 2**24 + 1]})


def test_tensors_on_the_host(open_model, torch):
    model = open_model(table_model([1, 2, 3], [10, 20, 30], ["N", 2]))
    x = torch.tensor([[1, 2], [3, 4]])
    assert torch.from_dlpack(model.run({"X": x})["Y"]).tolist() == [[10, 20], [30, -1]]
    assert model.run({"X": x.T})["Y"].tolist() == [[10, 30], [20, -1]]


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_anything_with_dlpack(open_model):
    model = open_model(small_table())
    for keys in (np.int64([3, 7, 1]), np.int64([1, 7, 3])[::-1]):
        assert model.run({"X": OnlyDlpack(keys)})["Y"].tolist() == [30, -1, 10]


def test_unsigned_keys(open_model):
    model = open_model(table_model(np.uint64([2**64 - 1, 2**63, 1]), [5, 6, 7]))
    assert model.run({"X": [2**63, 2**63 - 1, 1, 2**64 - 1]})["Y"].tolist() == [6, -1, 7, 5]


def test_unknown_keys_are_counted_by_feature(load):
    model = load(two_tables())
    for _ in range(2):
        model.run({"user": [1, 9], "price": [[0.5, 9], [9, 9]]})
    assert model.unknown_keys() == {"user": 2, "price": 6}


def test_arrows_arrays(load):
    model = load(table_model(np.array(["a"], object), [1]))
    assert model.run({"X": pa.array(["b", "a"])})["Y"].tolist() == [-1, 1]
    with pytest.raises(fenc.InvalidInputError, match="it has nulls"):
        model.run({"X": pa.array(["a", None])})
