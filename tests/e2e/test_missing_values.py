"""A NaN is never a key, whatever it was cast to, and an imputer's table is no vocabulary."""

import numpy as np
import pytest
from onnx import helper, parser

from .harness import assert_same_bits, refused

NAN, INF = np.nan, np.inf
# A tensor of no declared shape is never fused.
SHAPES = {"fused": "[N, 1]", "unfused": "[]"}
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
TEXT_TYPES = {"float16": "float16", "float32": "float", "float64": "double"}


def graph(body, inputs="float[N, 1] X", output="int64[] Y"):
    return parser.parse_model(f"""<ir_version: 10, opset_import: ["": 22, "ai.onnx.ml": 4]>
        graph ({inputs}) => ({output}) {{ {body} }}""")


def code_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def table(keys, source="key", target="Y", kind="int64s"):
    """It gives a key's position, or -1."""
    lists = f"keys_{kind} = {keys}, values_int64s = {list(range(len(keys)))}".replace("'", '"')
    return f"{target} = ai.onnx.ml.LabelEncoder <{lists}> ({source})"


def column(*values, dtype=np.float32):
    return np.array(values, dtype)[:, None]


@pytest.fixture(params=SHAPES)
def shape(request):
    return SHAPES[request.param]


@pytest.mark.parametrize("target", INTEGERS)
@pytest.mark.parametrize("source", TEXT_TYPES)
def test_what_has_no_integer_finds_no_key(serve, shape, source, target):
    limits = np.iinfo(target)
    ends = np.array([limits.min, limits.max], target).astype(np.int64).tolist()
    keys = list(dict.fromkeys([0, 1, *ends, -(2**63), 1 - 2**63, 2 - 2**63]))
    body = f"whole = Cast <to = {code_of(target)}> (X) key = Cast <to = 7> (whole) {table(keys)}"
    model = serve(graph(body, f"{TEXT_TYPES[source]}{shape} X"))

    largest = float(np.finfo(source).max)
    edges = np.clip([limits.min, limits.min - 1.0, limits.max + 1.0], -largest, largest)
    edges = edges.astype(source)
    with np.errstate(over="ignore"):
        near = [np.nextafter(edges, np.full_like(edges, end)) for end in (-INF, INF)]
    x = np.concatenate([np.array([NAN, INF, -INF, 0, -0.5, 1.5], source), edges, *near])

    def position(value):
        if not (np.isfinite(value) and limits.min <= int(value) <= limits.max):
            return -1
        key = np.array(int(value), target).astype(np.int64).item()
        return keys.index(key) if key in keys else -1

    expected = [position(value) for value in x]
    assert model(x[:, None]).ravel().tolist() == expected
    assert model.metric("fenc_lookup_misses_total") == expected.count(-1)


ONE = "one = Constant <value_int = 1> () zero = Constant <value_int = 0> ()"
LIST = "first = Constant <value_ints = [0]> () second = Constant <value_ints = [1]> ()"
# Each gives the key 0 for 0.0, and would for NaN.
ROUTES = {
    "arithmetic": "more = Add (whole, one) key = Sub (more, one)",
    "clip": "key = Clip (whole, zero, one)",
    "where": "small = Less (whole, one) key = Where (small, whole, one)",
    "through_floats": "real = Cast <to = 1> (whole) key = Cast <to = 7> (real)",
    "views": "flat = Squeeze (whole, second) key = Unsqueeze (flat, second)",
    "transposes": "row = Transpose <perm = [1, 0]> (whole) key = Transpose <perm = [1, 0]> (row)",
    "reduction": "key = ReduceSum (whole, second)",
    "join_and_pick": """nan = IsNaN (X) flags = Cast <to = 7> (nan)
        both = Concat <axis = 1> (flags, whole) key = Gather <axis = 1> (both, second)""",
    "pad_and_slice": """pads = Constant <value_ints = [0, 0, 0, 1]> ()
        wide = Pad (whole, pads, one) key = Slice (wide, first, second, second)""",
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_nan_is_followed_to_the_table(serve, route):
    model = serve(graph(f"{ONE} {LIST} whole = Cast <to = 7> (X) {ROUTES[route]} {table([0, 1])}"))
    assert model(column(0, NAN, 1)).ravel().tolist() == [0, -1, 1]


def test_a_guarded_lookup_is_still_one_step(serve, device):
    model = serve(graph(f"key = Cast <to = 7> (X) {table([0, 1])}"))
    assert model.steps() == [("columns", device)]
    assert model.plan()["row_wise"]


def test_a_nan_marks_only_the_elements_that_it_reaches(serve):
    body = f"""whole = Cast <to = 7> (X) offsets = Constant <value_ints = [0, 1]> ()
        wide = Add (whole, offsets) key = Concat <axis = 1> (wide, Z) {table([0, 1, 2])}"""
    model = serve(graph(body, "float[N, 1] X, int64[N, 1] Z"))
    y = model.run({"X": column(NAN, 1), "Z": column(0, 0, dtype=np.int64)})["Y"]
    assert y.tolist() == [[-1, -1, 0], [1, 2, 0]]


@pytest.mark.parametrize(
    ("cure", "expected"),
    [
        ("nan = IsNaN (X) key = Where (nan, one, whole)", [1, -1, -1, 0]),
        ("key = Clip (whole, zero, one)", [-1, 1, 0, 0]),
    ],
)
def test_imputing_and_clipping_give_a_key(serve, shape, cure, expected):
    body = f"{ONE} whole = Cast <to = 7> (X) {cure} {table([0, 1])}"
    model = serve(graph(body, f"float{shape} X"))
    assert model(column(NAN, INF, -1e30, 0)).ravel().tolist() == expected


def test_a_table_of_floats_after_a_round_trip(serve, shape):
    body = f"whole = Cast <to = 6> (X) key = Cast <to = 1> (whole) {table([0.0], kind='floats')}"
    assert serve(graph(body, f"float{shape} X"))(column(NAN, 0.5)).ravel().tolist() == [-1, 0]


def test_a_category_mapper(serve, shape):
    body = """key = Cast <to = 7> (X)
        Y = ai.onnx.ml.CategoryMapper <cats_int64s = [0], cats_strings = ["zero"]> (key)"""
    model = serve(graph(body, f"float{shape} X", "string[] Y"))
    assert model(column(NAN, 0)).ravel().tolist() == [b"_Unused", b"zero"]


@pytest.mark.parametrize("cast", ["Cast <to = 7>", "Cast <to = 6>", "Identity"])
def test_a_one_hot(serve, shape, cast):
    def one_hot(zeros):
        attributes = f"cats_int64s = [0, {-(2**63)}, {2**63 - 1}], zeros = {zeros}"
        body = f"key = {cast} (X) Y = ai.onnx.ml.OneHotEncoder <{attributes}> (key)"
        return serve(graph(body, f"float{shape} X", "float[] Y"))

    x = column(0, NAN, INF, -INF)
    assert_same_bits(one_hot(zeros=1)(x)[:, 0], np.float32([[1, 0, 0], *[[0, 0, 0]] * 3]))
    with refused("INVALID_ARGUMENT", "NaN", "position 1", '"X"'):
        one_hot(zeros=0)(x)


def test_a_one_hot_that_is_spelled_with_equal(serve, shape):
    body = """key = Cast <to = 7> (X) categories = Constant <value_ints = [0, 1]> ()
        hot = Equal (key, categories) Y = Cast <to = 7> (hot)"""
    model = serve(graph(body, f"float{shape} X"))
    assert model(column(0, NAN, 1)).tolist() == [[1, 0], [0, 0], [0, 1]]


@pytest.mark.parametrize("to", [6, 7])
@pytest.mark.parametrize("operator", ["Gather", "ai.onnx.ml.ArrayFeatureExtractor"])
def test_a_nan_is_no_index(serve, operator, to):
    body = f"""index = Cast <to = {to}> (X) rows = Constant <value_ints = [10, 20]> ()
        Y = {operator} (rows, index)"""
    model = serve(graph(body))
    assert model(column(1, 0)).ravel().tolist() == [20, 10]
    with refused("INVALID_ARGUMENT", "NaN", "position 1"):
        model(column(1, NAN))


FLAG = """flag = ai.onnx.ml.LabelEncoder
    <keys_strings = [""], values_int64s = [1], default_int64 = 0> (X)"""
CITIES = table(["Lima", "Oslo"], kind="strings")


@pytest.mark.parametrize(
    "choice",
    [
        "missing = Cast <to = 9> (flag) key = Where (missing, fill, X)",
        "present = Equal (zero, flag) key = Where (present, X, fill)",
    ],
)
def test_an_imputers_misses_are_no_unknown_keys(serve, shape, choice):
    body = f'{ONE} fill = Constant <value_string = "Oslo"> () {FLAG} {choice} {CITIES}'
    model = serve(graph(body, f"string{shape} X"), unknown_keys="error")
    assert model(column(b"Lima", b"", b"Oslo", dtype=object)).ravel().tolist() == [0, 1, 1]
    assert model.metric("fenc_lookup_misses_total") == 0
    assert model.metric("fenc_lookup_keys_total") == 3
    with refused("INVALID_ARGUMENT", '"Rome"'):
        model(column(b"Rome", dtype=object))


def test_a_table_whose_misses_are_replaced_is_a_vocabulary(serve):
    body = f"""other = Constant <value_string = "Oslo"> () {FLAG}
        known = Cast <to = 9> (flag) Y = Where (known, X, other)"""
    model = serve(graph(body, "string[N, 1] X", "string[] Y"))
    assert model(column(b"", b"Rome", dtype=object)).ravel().tolist() == [b"", b"Oslo"]
    assert model.metric("fenc_lookup_misses_total") == 1


@pytest.mark.parametrize("replacement", ["Identity (new)", "Add (new, X)"])
def test_a_table_that_renames_some_keys_is_a_vocabulary(serve, shape, replacement):
    body = f"""{table([5, 6, 7], "X", "new")} default = Constant <value_int = -1> ()
        missed = Equal (new, default) renamed = {replacement} Y = Where (missed, X, renamed)"""
    model = graph(body, f"int64{shape} X")
    lenient = serve(model)
    assert lenient(column(5, 9, dtype=np.int64))[1].tolist() == [9]
    assert lenient.metric("fenc_lookup_misses_total") == 1
    with refused("INVALID_ARGUMENT", "the key 9 "):
        serve(model, unknown_keys="error")(column(9, dtype=np.int64))


def three_features():
    """The vocabularies of X[0], X[1] and Z each know only the key 1."""
    body = f"""{LIST} left = Gather <axis = 1> (X, first) right = Gather <axis = 1> (X, second)
        {table([1], "left", "a")} {table([1], "right", "b")} {table([1], "Z", "c")}
        Y = Concat <axis = 1> (a, b, c)"""
    return graph(body, "int64[N, 2] X, int64[N, 1] Z")


@pytest.mark.parametrize(
    ("setting", "strict"),
    [
        ("{Z: error}", {"Z"}),
        ("{X: error}", {"X[0]", "X[1]"}),
        ('{X: error, "X[0]": default}', {"X[1]"}),
        ('{"X[1]": default, "*": error}', {"X[0]", "Z"}),
    ],
)
def test_unknown_keys_is_set_for_each_feature(serve, setting, strict):
    model = serve(three_features(), unknown_keys=setting)
    for feature, row in zip(["X[0]", "X[1]", "Z"], 1 + np.eye(3, dtype=np.int64), strict=True):
        inputs = {"X": row[None, :2], "Z": row[None, 2:]}
        if feature in strict:
            with refused("INVALID_ARGUMENT", "the key 2 ", f'feature "{feature}"'):
                model.run(inputs)
        else:
            assert model.run(inputs)["Y"].tolist() == [(1 - row).tolist()]


def test_a_name_that_has_no_vocabulary_is_refused_with_those_that_have(serve):
    with refused("INVALID_ARGUMENT", '"X[2]"', '"X[0]", "X[1]", "Z"'):
        serve(three_features(), unknown_keys='{"X[2]": error}')
