"""Cast between numbers and text, and the tables that are given its results."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper

from .harness import refused
from .models import written


def cast(source, target):
    names = {"O": "string", "float32": "float", "float64": "double"}
    source, target = np.dtype(source), np.dtype(target)
    name = names.get(source.kind, names.get(source.name, source.name))
    code = helper.np_dtype_to_tensor_dtype(target)
    return written(f"g ({name}[N] X) => (Y) {{ Y = Cast <to = {code}> (X) }}")


@pytest.mark.parametrize(
    "numbers",
    [
        np.int64([0, -1, 2**63 - 1, -(2**63)]),
        np.uint64([2**64 - 1]),
        np.int8([-128]),
        np.bool_([0, 1]),
        np.float32([0.1, -0.0, 1e20, 16_777_216, 1e-40, np.nan, np.inf, -np.inf]),
        np.float64([1 / 3, -2.5e-308, 100]),
    ],
    ids=lambda numbers: numbers.dtype.name,
)
def test_numbers_are_spelled_as_in_onnx_runtime(serve, numbers):
    model = cast(numbers.dtype, object)
    [theirs] = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"X": numbers})
    assert serve(model)(numbers).tolist() == [text.encode() for text in theirs]


def test_text_is_read_as_numbers(serve):
    texts = np.array(["1e3", "-INF", "NaN", " 2.5"], object)
    np.testing.assert_array_equal(serve(cast(object, "f4"))(texts), [1e3, -np.inf, np.nan, 2.5])
    texts = np.array(["9007199254740993", "-100.5", "+7"], object)
    assert serve(cast(object, "i8"))(texts).tolist() == [2**53 + 1, -100, 7]


@pytest.mark.parametrize("text", ["", "12 apples", "128", "NaN", "1e99"])
def test_text_that_is_no_such_number_is_refused(serve, text):
    with refused("INVALID_ARGUMENT", f'"{text}"', "INT8"):
        serve(cast(object, "i1"))(np.array(["1", text], object))


def test_many_rows_keep_their_order(serve):
    numbers = np.arange(50_000)
    assert serve(cast("i8", object))(numbers).tolist() == [b"%d" % each for each in numbers]


TABLE = """ai.onnx.ml.LabelEncoder <keys_strings = ["10", "-3", "07", "+5", "0", "nan"],
    values_int64s = [1, 2, 3, 4, 5, 6], default_int64 = 0>"""


def test_a_table_behind_a_cast_has_integer_keys(serve, device):
    served = serve(written(f"g (int32[N, 1] X) => (Y) {{ t = Cast <to = 8> (X) Y = {TABLE} (t) }}"))
    assert served(np.int32([[10], [-3], [7], [5], [0]])).ravel().tolist() == [1, 2, 0, 0, 5]
    assert [table["key_type"] for table in served.plan()["tables"]] == ["INT64"]
    assert {step[1] for step in served.steps()} == {device}


def test_a_nan_does_not_find_the_text_zero(serve):
    nodes = f"whole = Cast <to = 7> (X) t = Cast <to = 8> (whole) Y = {TABLE} (t)"
    served = serve(written(f"g (float[N] X) => (Y) {{ {nodes} }}"))
    assert served(np.float32([0, np.nan])).tolist() == [5, 0]


def test_integers_are_followed_through_a_join_with_other_text(serve):
    served = serve(
        written(f"""g (int64[N, 1] id, string[N, 1] word) => (a, b, both)
        <int64[1] first = {{0}}, int64[1] second = {{1}}> {{
          t = Cast <to = 8> (id)
          joined = Concat <axis = 1> (word, t)
          words = ai.onnx.ml.ArrayFeatureExtractor (joined, first)
          ids = ai.onnx.ml.ArrayFeatureExtractor (joined, second)
          a = {TABLE} (ids)
          b = {TABLE} (words)
          both = {TABLE} (joined)
        }}""")
    )
    reply = served.run({"id": np.int64([[10], [7]]), "word": np.array([["07"], ["x"]], object)})
    assert [reply[name].tolist() for name in ("a", "b", "both")] == [
        [[1], [0]],
        [[3], [0]],
        [[3, 1], [0, 0]],
    ]
    assert [table["key_type"] for table in served.plan()["tables"]] == ["INT64", "BYTES", "BYTES"]
