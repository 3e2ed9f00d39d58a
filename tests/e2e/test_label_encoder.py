"""What LabelEncoder computes, through both indexes on both devices."""

import numpy as np
import pytest
from onnx import helper

from tests.support.onnx_models import label_encoder, make_model, tensor

from . import reference
from .harness import assert_mentions, assert_same_bits, refused
from .models import encoder_model, small_table, table_model

TYPES = ["int16", "int32", "int64", "float32", "float64"]
FLOAT_BITS = {"float32": np.uint32, "float64": np.uint64}


def random_bits(rng, dtype, count):
    return np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)


def extremes(dtype):
    if dtype in FLOAT_BITS:
        limits = np.finfo(dtype)
        positive = [np.inf, limits.max, limits.smallest_subnormal, 1.2, 1.7]
        return np.array([0, *positive, *np.negative(positive)], dtype)
    limits = np.iinfo(dtype)
    return np.array([limits.min, limits.min + 1, -1, 0, 1, limits.max - 1, limits.max], dtype)


@pytest.mark.parametrize("value_type", TYPES)
@pytest.mark.parametrize("key_type", TYPES)
def test_every_type_pair(serve, device, index, key_type, value_type):
    rng = np.random.default_rng(1)
    keys = np.concatenate([extremes(key_type), random_bits(rng, key_type, 3000)])
    values = random_bits(rng, value_type, len(keys))
    default = np.array([77], value_type)
    queries = rng.permutation(np.concatenate([keys, random_bits(rng, key_type, 1001)]))

    model = serve(table_model(keys, values, default_tensor=default), index=index)

    assert_same_bits(model(queries), reference.look_up(keys, values, default[0], queries))
    (table,) = model.plan()["tables"]
    assert (table["index"], table["device"]) == (index, device)


@pytest.mark.parametrize("ml_opset", [2, 3, 4, 5])
@pytest.mark.parametrize("value_type", ["int64", "float32"])
@pytest.mark.parametrize("key_type", ["int64", "float32"])
def test_list_attributes(serve, key_type, value_type, ml_opset):
    suffix = {"int64": "int64", "float32": "float"}
    attributes = {
        f"keys_{suffix[key_type]}s": np.array([5, -3], key_type).tolist(),
        f"values_{suffix[value_type]}s": np.array([50, 30], value_type).tolist(),
        f"default_{suffix[value_type]}": np.array(9, value_type).item(),
    }
    model = serve(encoder_model(key_type, value_type, ml_opset=ml_opset, **attributes))
    assert_same_bits(model(np.array([-3, 4, 5], key_type)), np.array([30, 9, 50], value_type))


@pytest.mark.parametrize("dtype", TYPES)
def test_tensors_stored_in_typed_fields(serve, dtype):
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    keys = helper.make_tensor("keys", element_type, [2], [-7, 8])
    values = helper.make_tensor("values", element_type, [2], [70, -80])
    model = serve(encoder_model(dtype, dtype, keys_tensor=keys, values_tensor=values))
    assert_same_bits(model(np.array([8, -7], dtype)), np.array([-80, 70], dtype))


@pytest.mark.parametrize("dtype", TYPES)
def test_extreme_keys_are_unknown_unless_listed(serve, index, dtype):
    model = serve(table_model(np.array([5, 6], dtype), [50, 60]), index=index)
    assert model(extremes(dtype)).tolist() == [-1] * len(extremes(dtype))


def test_keys_that_a_double_would_confuse(serve, index):
    model = serve(table_model([2**53, 2**53 + 1], [1, 2]), index=index)
    assert model(np.array([2**53 + 1, 2**53, 2**53 + 2])).tolist() == [2, 1, -1]


@pytest.mark.parametrize("dtype", FLOAT_BITS)
def test_a_nan_key_matches_every_nan(serve, index, dtype):
    infinities = np.array([np.inf, -np.inf], dtype)
    signalling = (infinities.view(FLOAT_BITS[dtype]) + 1).view(dtype)
    nans = np.concatenate([np.array([np.nan, -np.nan], dtype), signalling])

    with_nan = serve(table_model(np.array([1, np.nan], dtype), [1, 2]), index=index)
    without_nan = serve(table_model(infinities, [1, 2]), index=index)

    assert with_nan(nans).tolist() == [2] * 4
    assert with_nan(infinities).tolist() == [-1, -1]
    assert without_nan(nans).tolist() == [-1] * 4


def test_a_nan_key_matches_in_version_2(serve, index):
    model = encoder_model(
        "float32", "int64", ml_opset=2, keys_floats=[1.0, np.nan], values_int64s=[1, 2]
    )
    assert serve(model, index=index)(np.float32([np.nan, 1])).tolist() == [2, 1]


@pytest.mark.parametrize("dtype", FLOAT_BITS)
@pytest.mark.parametrize("zero", [0.0, -0.0])
def test_the_two_zeros_are_one_key(serve, index, dtype, zero):
    model = serve(table_model(np.array([zero, -zero], dtype), [1, 2]), index=index)
    assert model(np.array([0.0, -0.0], dtype)).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("value_type", "attributes", "expected"),
    [
        *[(dtype, {}, -0.0 if dtype in FLOAT_BITS else -1) for dtype in TYPES],
        ("int16", {"default_int64": -300}, -300),
        ("float64", {"default_float": 0.5}, 0.5),
        ("float32", {"default_float": np.nan}, np.nan),
        ("float64", {"default_tensor": np.array([np.nan])}, np.nan),
        ("int64", {"default_tensor": np.array([8]), "default_int64": 9}, 8),
    ],
)
def test_default(serve, value_type, attributes, expected):
    model = serve(table_model([1], np.array([10], value_type), **attributes))
    assert_same_bits(model(np.array([2, 1])), np.array([expected, 10], value_type))


@pytest.mark.parametrize(
    ("settings", "winner", "expected"),
    [
        ({}, "first", [1, 2, 4]),
        ({"duplicate_keys": "first"}, "first", [1, 2, 4]),
        ({"duplicate_keys": "last"}, "last", [5, 6, 4]),
    ],
)
def test_duplicate_keys(serve, index, settings, winner, expected):
    model = serve(table_model([7, 8, 7, 9, 7, 8], [1, 2, 3, 4, 5, 6]), index=index, **settings)
    assert model(np.array([7, 8, 9])).tolist() == expected
    (warning,) = model.plan()["warnings"]
    assert_mentions(warning, "encoder", "3 duplicate keys", winner)


def test_duplicate_keys_can_be_an_error(serve):
    assert serve(small_table(), duplicate_keys="error").plan()["warnings"] == []
    with refused("INVALID_ARGUMENT", "encoder", "1 duplicate key"):
        serve(table_model([7, 7], [1, 2]), duplicate_keys="error")


def test_the_first_unknown_key_can_fail_the_request(serve, index):
    model = serve(small_table(), index=index, unknown_keys="error")
    queries = np.ones(200_000, np.int64)
    queries[[70_001, 70_002, 199_999]] = [-41, 42, 43]
    with refused("INVALID_ARGUMENT", "encoder", "key -41 ", "position 70001 "):
        model(queries)
    assert model(np.array([3, 1])).tolist() == [30, 10]


def test_an_empty_table_gives_the_default(serve, index):
    model = serve(table_model(np.int64([]), np.int64([]), default_int64=4), index=index)
    assert model(np.array([0, -1, 5])).tolist() == [4, 4, 4]


@pytest.mark.parametrize("declared", [True, False], ids=["declared", "undeclared"])
@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,), (5, 3), (2, 3, 1, 4, 2, 3)], ids=str)
def test_any_shape(serve, shape, declared):
    queries = np.asarray(np.random.default_rng(2).integers(1, 5, shape))
    model = serve(table_model([1, 2, 3], [10, 20, 30], [None] * len(shape) if declared else None))
    assert_same_bits(model(queries), np.where(queries < 4, queries * 10, -1))


@pytest.mark.parametrize(
    "spread",
    [lambda i: i, lambda i: i << 40, lambda i: (i // 1000 << 50) + i % 1000, lambda i: -(i**3)],
    ids=["dense", "high_bits", "clustered", "cubes"],
)
def test_a_large_table_of_patterned_keys(serve, index, spread):
    rng = np.random.default_rng(3)
    size = 300_000
    listed, asked = rng.permutation(size), rng.permutation(size + 30_001)
    model = serve(table_model(spread(listed), listed), index=index)
    assert_same_bits(model(spread(asked)), np.where(asked < size, asked, -1))


@pytest.mark.parametrize("key_type", ["int32", "int64", "float32"])
def test_large_tables_side_by_side_in_one_step(serve, index, key_type):
    size, rows = 80_000, 2 * 1024 + 131
    listed = np.arange(size)
    keys = listed.astype(key_type)
    model = make_model(
        [
            label_encoder("a", "of_a", keys, listed, -1),
            label_encoder("b", "of_b", keys, 2 * listed, -2),
            helper.make_node("Concat", ["of_a", "of_b"], ["Y"], axis=1),
        ],
        [tensor(name, key_type, ["rows", 1]) for name in "ab"],
        [tensor("Y", np.int64, ["rows", 2])],
    )
    served = serve(model, index=index)
    assert [kind for kind, _ in served.steps()] == ["columns"]
    asked = np.random.default_rng(5).integers(0, size + 9000, (rows, 2))
    a, b = np.hsplit(asked.astype(key_type), 2)
    expected = np.where(asked < size, asked, -1) * [1, 2]
    assert_same_bits(served.run({"a": a, "b": b})["Y"], expected)


def test_many_tables_in_one_model(serve, index):
    keys = np.arange(100)
    tables = range(64)
    model = make_model(
        [label_encoder(f"x{i}", f"y{i}", keys + i, keys * i, -1) for i in tables],
        [tensor(f"x{i}", np.int64, [None]) for i in tables],
        [tensor(f"y{i}", np.int64, [None]) for i in tables],
    )
    inputs = {f"x{i}": np.arange(60 + i) for i in reversed(tables)}
    outputs = serve(model, index=index).run(inputs)
    for i in tables:
        expected = reference.look_up(keys + i, keys * i, -1, inputs[f"x{i}"])
        assert_same_bits(outputs[f"y{i}"], expected)


def test_one_table_feeds_another(serve):
    nodes = [
        label_encoder("X", "middle", np.int64([1, 2]), np.float32([0.5, 1.5]), np.nan),
        label_encoder("middle", "Y", np.float32([0.5, np.nan]), np.int16([5, 99]), 0),
    ]
    model = serve(make_model(nodes, [tensor("X", np.int64)], [tensor("Y", np.int16)]))
    assert_same_bits(model(np.array([1, 2, 3])), np.int16([5, 0, 99]))


def test_the_default_index_suits_the_device(serve, device):
    (table,) = serve(small_table()).plan()["tables"]
    assert table["index"] == {"cpu": "hash", "cuda": "sorted"}[device]


def test_a_model_can_stay_on_the_cpu(serve):
    model = serve(small_table(), device="cpu")
    assert [step["device"] for step in model.plan()["steps"]] == ["cpu"]
    assert model(np.array([2])).tolist() == [20]


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (table_model([1, 2, 3], [1, 2]), ["3 keys", "2 values"]),
        (table_model([1], [1], keys_int64s=[1]), ["keys_int64s", "keys_tensor"]),
        (table_model([1], [1], values_floats=[1.0]), ["values_floats", "values_tensor"]),
        (encoder_model("int64", "int64", values_int64s=[1]), ["no keys"]),
        (encoder_model("int32", "int64", keys_int64s=[1], values_int64s=[1]), ["INT32", "INT64"]),
        (table_model(np.uint8([1]), [1]), ["keys_tensor", "UINT8"]),
        (table_model([1], [1], default_tensor=np.array([1, 2])), ["default_tensor", "[2]"]),
        (table_model([1], [1], default_tensor=np.int64([])), ["default_tensor", "[0]"]),
        (table_model([1], [1], default_tensor=np.float32([1])), ["default_tensor", "FP32"]),
        (table_model([1], [1], default_float=2.5), ["default", "INT64"]),
        (table_model([1], [1], default_float=0.0), ["default", "default_int64"]),
        (table_model([1], [1.0], default_int64=-1), ["default", "default_float"]),
        (encoder_model("int64", "float32", keys_int64s=[1], values_floats=[1]), ["values_floats"]),
        (table_model([1], np.int16([1]), default_int64=40_000), ["40000", "INT16"]),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, list) else "",
)
def test_a_malformed_table_is_refused_at_load(serve, model, words):
    with refused("INVALID_ARGUMENT", '"encoder"', *words):
        serve(model)
