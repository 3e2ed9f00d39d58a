"""Strings as keys and values, and on the wire."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from tritonclient.grpc.service_pb2 import ModelInferRequest

from tests.support.onnx_models import label_encoder, make_model, tensor

from .harness import assert_mentions, assert_same_bits, refused
from .models import encoder_model, node_model, text_table

NUMBERS = ["int16", "int32", "int64", "float32", "float64"]
AWKWARD = [
    b"",
    b"\0",
    b"\0\0",
    b"a",
    b"a\0",
    b"a\0b",
    b"A",
    "é".encode(),
    b"\xff\xfe",
    b"x" * 70_000,
]


def strings(*values):
    return np.array(values, object)


def string_tensor(*values):
    """onnx's helpers would drop a trailing NUL."""
    return TensorProto(data_type=TensorProto.STRING, dims=[len(values)], string_data=values)


def string_table(keys, **attributes):
    """Maps each key to its position."""
    values = np.arange(len(keys))
    return encoder_model(
        object, "int64", keys_tensor=string_tensor(*keys), values_tensor=values, **attributes
    )


def length_prefixed(*values):
    return b"".join(len(value).to_bytes(4, "little") + value for value in values)


def bytes_request(model, count, raw=None, **fields):
    port = {"name": "X", "datatype": "BYTES", "shape": [count], **fields}
    contents = [] if raw is None else [raw]
    return ModelInferRequest(model_name=model.name, inputs=[port], raw_input_contents=contents)


def test_keys_are_compared_byte_for_byte(serve, index):
    model = serve(string_table(AWKWARD), index=index)
    near_misses = [b"\0\0\0", b"a\0c", b"a ", "e\u0301".encode(), b"x" * 69_999 + b"y"]
    assert model(strings(*AWKWARD, *near_misses)).tolist() == [*range(len(AWKWARD)), *[-1] * 5]


@pytest.mark.parametrize("unpackable", [[], [b"\xff" * 8], [b"ab\0"], [b"abcdefghi"]])
def test_short_keys_are_not_confused_with_their_neighbours(serve, index, unpackable):
    keys = [b"abcdefgh"[:size] for size in range(9)] + [b"\0a", b"\xff" * 7, *unpackable]
    asked = [key + tail for key in keys for tail in (b"", b"\0", b"i", b"\xff")]
    model = serve(string_table(keys), index=index)
    assert model(strings(*asked)).tolist() == [keys.index(k) if k in keys else -1 for k in asked]


def test_values_come_back_byte_for_byte(serve):
    keys = np.arange(len(AWKWARD))
    model = encoder_model("int64", object, keys_tensor=keys, values_tensor=string_tensor(*AWKWARD))
    assert serve(model)(np.array([-1, *keys[::-1]])).tolist() == [b"_Unused", *AWKWARD[::-1]]


def test_a_large_table_of_similar_keys(serve, index):
    rng = np.random.default_rng(11)
    pool = [b"k" * (i % 40) + b"%d" % i + b"\0" * (i % 3) for i in range(50_000)]
    known = 40_000
    asked = rng.integers(0, len(pool), 40_000)
    model = serve(string_table(pool[:known]), index=index)
    assert_same_bits(model(strings(*pool)[asked]), np.where(asked < known, asked, -1))


@pytest.mark.parametrize("dtype", NUMBERS)
def test_strings_to_numbers_and_back(serve, dtype):
    names, numbers = string_tensor(b"b", b""), np.array([-3, 5], dtype)
    encode = encoder_model(
        object, dtype, keys_tensor=names, values_tensor=numbers, default_tensor=np.array([9], dtype)
    )
    decode = encoder_model(
        dtype, object, keys_tensor=numbers, values_tensor=names, default_tensor=string_tensor(b"?")
    )
    codes = serve(encode)(strings(b"", b"c", b"b"))
    assert_same_bits(codes, np.array([5, 9, -3], dtype))
    assert serve(decode)(codes).tolist() == [b"", b"?", b"b"]


@pytest.mark.parametrize("ml_opset", [2, 4])
@pytest.mark.parametrize(
    ("default", "unknown"),
    [({}, b"_Unused"), ({"default_string": "none"}, b"none"), ({"default_string": ""}, b"")],
)
def test_strings_to_strings(serve, ml_opset, default, unknown):
    lists = {"keys_strings": ["NY", "CA"], "values_strings": ["New York", "California"]}
    model = serve(encoder_model(object, object, ml_opset=ml_opset, **lists, **default))
    assert model(strings(b"CA", b"TX", b"NY")).tolist() == [b"California", unknown, b"New York"]


@pytest.mark.parametrize(
    ("op_type", "attributes", "codes"),
    [
        ("LabelEncoder", {"classes_strings": ["a", "", "c"]}, [0, 1, 2]),
        ("CategoryMapper", {"cats_strings": ["a", "", "c"], "cats_int64s": [7, -5, 3]}, [7, -5, 3]),
    ],
)
@pytest.mark.parametrize(
    ("defaults", "unknown_code", "unknown_name"),
    [({}, -1, b"_Unused"), ({"default_int64": 99, "default_string": "?"}, 99, b"?")],
)
def test_the_input_type_chooses_the_direction(
    serve, op_type, attributes, codes, defaults, unknown_code, unknown_name
):
    def mapper(source, target):
        ml = {"domain": "ai.onnx.ml", "ml_opset": 1}
        return serve(node_model(op_type, {"X": source}, target, **ml, **attributes, **defaults))

    assert mapper(object, "int64")(strings(b"a", b"", b"c", b"d")).tolist() == [
        *codes,
        unknown_code,
    ]
    names = mapper("int64", object)(np.array([*codes, 4, -2]))
    assert names.tolist() == [b"a", b"", b"c", unknown_name, unknown_name]


@pytest.mark.parametrize(("winner", "expected"), [("first", [0, 1]), ("last", [2, 3])])
def test_duplicate_keys(serve, winner, expected):
    model = serve(string_table([b"a", b"", b"a", b"", b"a\0"]), duplicate_keys=winner)
    assert model(strings(b"a", b"")).tolist() == expected
    # On a GPU there is also a warning that the node runs on the CPU.
    (warning,) = [each for each in model.plan()["warnings"] if "duplicate" in each]
    assert_mentions(warning, "encoder", "2 duplicate keys", winner)


def test_duplicate_keys_can_be_an_error(serve):
    with refused("INVALID_ARGUMENT", "encoder", "1 duplicate key"):
        serve(string_table([b"a", b"a"]), duplicate_keys="error")


def test_the_first_unknown_key_can_fail_the_request(serve):
    model = serve(string_table([b"JFK", b"LGA"]), unknown_keys="error")
    with refused("INVALID_ARGUMENT", "encoder", '"SFO"', "position 2 "):
        model(strings(b"JFK", b"LGA", b"SFO", b"ORD"))
    assert model(strings(b"LGA")).tolist() == [1]


def test_the_first_unknown_long_key_is_found_deep_in_a_batch(serve):
    model = serve(string_table([b"Newark Liberty"]), unknown_keys="error")
    with refused("INVALID_ARGUMENT", '"San Francisco"', "position 1500 "):
        model(strings(*[b"Newark Liberty"] * 1500, b"San Francisco", b"O'Hare International"))


def test_an_empty_table_gives_the_default(serve):
    assert serve(string_table([]))(strings(b"", b"a")).tolist() == [-1, -1]


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (2, 3, 2)], ids=str)
def test_any_shape(serve, shape):
    model = serve(string_table([b"a", b"b"], shape=None))
    assert_same_bits(model(np.full(shape, b"b", object)), np.ones(shape, np.int64))


def test_text_keys_are_on_the_models_device(serve, device):
    model = serve(text_table([b"a"]))
    assert model.steps() == [("lookup", device)]
    (table,) = model.plan()["tables"]
    assert (table["key_type"], table["device"]) == ("BYTES", device)


def test_strings_before_and_after_numbers(serve):
    def ml_node(source, target, **attributes):
        return helper.make_node(
            "LabelEncoder", [source], [target], target, domain="ai.onnx.ml", **attributes
        )

    nodes = [
        ml_node("X", "code", keys_strings=["a", "b"], values_int64s=[1, 2]),
        label_encoder("code", "group", np.int64([1, 2]), np.int64([20, 10]), -1),
        ml_node("group", "Y", keys_int64s=[10, 20], values_strings=["ten", "twenty"]),
    ]
    model = serve(make_model(nodes, [tensor("X", object, ["N"])], [tensor("Y", object, ["N"])]))
    assert model(strings(b"b", b"c", b"a")).tolist() == [b"ten", b"_Unused", b"twenty"]
    devices = {node: step["device"] for step in model.plan()["steps"] for node in step["nodes"]}
    assert (devices["code"], devices["Y"]) == ("cpu", "cpu")


@pytest.mark.parametrize(
    ("op_type", "constants", "attributes", "move"),
    [
        ("Identity", [], {}, lambda x: x),
        ("Transpose", [], {}, lambda x: x.T),
        ("Reshape", [[5, 2]], {}, lambda x: x.reshape(5, 2)),
        ("Unsqueeze", [[1]], {}, lambda x: x[:, None]),
        ("Gather", [[4, -5, 4]], {"axis": 1}, lambda x: x[:, [4, 0, 4]]),
        ("Slice", [[-1], [0], [1], [-2]], {}, lambda x: x[:, -1:0:-2]),
        ("ArrayFeatureExtractor", [[3, 1]], {"domain": "ai.onnx.ml"}, lambda x: x[:, [3, 1]]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_moving_strings(serve, op_type, constants, attributes, move):
    initializers = [numpy_helper.from_array(np.int64(c), f"c{i}") for i, c in enumerate(constants)]
    node = helper.make_node(op_type, ["X", *(c.name for c in initializers)], ["Y"], **attributes)
    model = make_model([node], [tensor("X", object, ["N", 5])], [tensor("Y", object)])
    model.graph.initializer.extend(initializers)
    x = strings(*AWKWARD).reshape(2, 5)
    assert serve(model)(x).tolist() == move(x).tolist()


def test_raw_and_typed_contents_agree(serve):
    model = serve(node_model("Identity", {"X": object}, object))
    raw = length_prefixed(*AWKWARD)
    for request in (
        bytes_request(model, len(AWKWARD), raw),
        bytes_request(model, len(AWKWARD), contents={"bytes_contents": AWKWARD}),
    ):
        reply = model.server.stub.ModelInfer(request)
        assert (reply.outputs[0].datatype, reply.outputs[0].shape) == ("BYTES", [len(AWKWARD)])
        assert reply.raw_output_contents == [raw]


MALFORMED = {
    "no data": (2, {"raw": b""}),
    "too few strings": (2, {"raw": length_prefixed(b"abcdefgh")}),
    "too many strings": (2, {"raw": length_prefixed(b"a", b"b", b"c")}),
    "half a length": (2, {"raw": length_prefixed(b"abcdefgh") + b"\1\0"}),
    "a length past the end": (2, {"raw": length_prefixed(b"a", b"bc")[:-1]}),
    "the largest length": (2, {"raw": b"\xff\xff\xff\xff" + length_prefixed(b"a")}),
    "a byte left over": (2, {"raw": length_prefixed(b"a", b"b") + b"\0"}),
    "a shape far past the data": (2**40, {"raw": length_prefixed(b"a")}),
    "typed count": (2, {"contents": {"bytes_contents": [b"a"]}}),
    "typed field": (2, {"contents": {"int64_contents": [1, 2]}}),
    "raw and typed": (1, {"raw": length_prefixed(b"a"), "contents": {"bytes_contents": [b"a"]}}),
}


@pytest.mark.parametrize("case", MALFORMED)
def test_malformed_strings(serve, case):
    model = serve(string_table([b"a", b"b"]))
    count, fields = MALFORMED[case]
    with refused("INVALID_ARGUMENT", '"X"'):
        model.server.stub.ModelInfer(bytes_request(model, count, **fields))
    assert model(strings(b"b")).tolist() == [1]
