"""Arithmetic, matrices and indexing, against NumPy, where ONNX's own node cases do not reach."""

import math

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from .harness import assert_same_bits, refused
from .models import written

TEXT_TYPES = {"float32": "float", "float64": "double", "bool": "bool"}


def type_of(array, free_rows=True):
    sizes = ["N" if free_rows and axis == 0 else str(n) for axis, n in enumerate(array.shape)]
    name = TEXT_TYPES.get(array.dtype.name, array.dtype.name)
    return f"{name}[{', '.join(sizes)}]" if sizes else name


@pytest.fixture
def compute(serve):
    """compute(nodes, constants, **inputs) serves nodes that make Y, and gives it and the plan."""

    def run(nodes, constants=None, opset=20, free_rows=True, **inputs):
        ports = ", ".join(f"{type_of(array, free_rows)} {name}" for name, array in inputs.items())
        model = written(f"g ({ports}) => (Y) {{ {nodes} }}", opset)
        for name, value in (constants or {}).items():
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        served = serve(model)
        return served.run(inputs)["Y"], served.plan()

    return run


def kinds(plan):
    return [step["kind"] for step in plan["steps"]]


FLOATS = np.array([np.nan, -np.inf, -1e30, -7.5, -1, -0.0, 0, 1e-30, 0.5, 2, 3, 90, np.inf])
UNARY = {
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Tanh": np.tanh,
    "Erf": np.vectorize(math.erf),
    "Sin": np.sin,
    "Cos": np.cos,
    "Sign": np.sign,
    "Reciprocal": np.reciprocal,
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", UNARY)
def test_functions_alone_and_fused(compute, name, dtype):
    x = FLOATS.astype(dtype)[:, None]
    with np.errstate(all="ignore"):
        expected = UNARY[name](np.float64(x)).astype(dtype)
    alone, _ = compute(f"Y = {name} (X)", X=x)
    np.testing.assert_allclose(alone, expected, 4 * np.finfo(dtype).eps, strict=True)
    fused, plan = compute(f"a = {name} (X) Y = Concat <axis = 1> (a, X)", X=x)
    assert kinds(plan) == ["columns"]
    np.testing.assert_array_equal(fused[:, :1], alone)


def all_pairs(values, dtype):
    a, b = np.meshgrid(*[np.array(values, dtype)] * 2)
    return {"A": a.ravel(), "B": b.ravel()}


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint64", "float32"])
def test_remainders_never_trap(compute, dtype):
    values = FLOATS
    if dtype != "float32":
        limits = np.iinfo(dtype)
        values = [limits.min, limits.max, 0, 1, 7, *([-1, -7, -3] if limits.min else [])]
    pairs = all_pairs(values, dtype)
    with np.errstate(all="ignore"):
        for fmod, function in enumerate([np.mod, np.fmod]):
            actual, _ = compute(f"Y = Mod <fmod = {fmod}> (A, B)", **pairs)
            np.testing.assert_array_equal(actual, function(*pairs.values()), strict=True)


def test_integer_powers_are_exact_and_wrap(compute):
    bases, powers = np.int64([3, -3, 2, 0, 5, -1, -1, 1]), np.int64([39, 3, 64, 0, -1, -3, -2, -9])
    actual, _ = compute("Y = Pow (A, B)", A=bases, B=powers)
    assert actual.tolist() == [3**39, -27, 0, 1, 0, -1, 1, 1]


def test_a_shift_past_the_width_gives_zero(compute):
    pairs = {"A": np.uint64([2**63 + 1] * 4), "B": np.uint64([1, 63, 64, 2**40])}
    for direction, expected in [("LEFT", [2, 2**63, 0, 0]), ("RIGHT", [2**62, 1, 0, 0])]:
        assert (
            compute(f'Y = BitShift <direction = "{direction}"> (A, B)', **pairs)[0].tolist()
            == expected
        )


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64", "uint64"])
def test_argmin_at_the_ends_of_a_type(compute, dtype):
    limits = np.iinfo(dtype)
    x = np.array([[1, limits.min, limits.max, limits.min], [limits.max, 5, 3, 4]], dtype)
    assert compute("Y = ArgMin <axis = 1, keepdims = 0> (X)", X=x)[0].tolist() == [1, 2]


def test_a_norm_does_not_overflow_in_its_squares(compute):
    actual, plan = compute("Y = ReduceL2 (X, axes)", {"axes": [1]}, X=np.float32([[3e30, 4e30]]))
    np.testing.assert_allclose(actual, [[5e30]], 1e-6)
    assert plan["row_wise"]


def test_softmax_before_opset_13_spans_the_later_axes(compute):
    x = np.random.default_rng(0).normal(size=(2, 3, 4)).astype(np.float32)
    expected = np.exp(x) / np.exp(x).sum((1, 2), keepdims=True)
    np.testing.assert_allclose(compute("Y = Softmax (X)", opset=11, X=x)[0], expected, 1e-5)


def test_short_products_are_fused_and_change_no_bit(compute):
    x = np.random.default_rng(0).normal(size=(70, 3, 4)).astype(np.float32)
    alone, _ = compute("Y = ReduceProd <keepdims = 0> (X, axes)", {"axes": [2]}, X=x)
    nodes = "a = ReduceProd <keepdims = 0> (X, axes) Y = Abs (a)"
    fused, plan = compute(nodes, {"axes": [2]}, X=x)
    assert kinds(plan) == ["columns"]
    assert_same_bits(fused, np.abs(alone))
    np.testing.assert_allclose(alone, x.prod(2), 1e-6)


PRODUCTS = [
    ((19, 5), (5, 37)),
    ((9, 3), (3,)),
    ((3,), (3, 2)),
    ((4,), (4,)),
    ((2, 5, 7, 3), (3, 3)),
    ((2, 1, 9, 4), (3, 4, 17)),
    ((4,), (2, 4, 3)),
    ((2, 3), (1, 1, 3, 2)),
    ((3, 0), (0, 2)),
]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "uint64"])
def test_matmul(compute, dtype):
    random = np.random.default_rng(1)
    for shapes in PRODUCTS:
        a, b = (random.integers(0, 9, shape).astype(dtype) for shape in shapes)
        actual, _ = compute("Y = MatMul (A, B)", free_rows=False, A=a, B=b)
        np.testing.assert_array_equal(actual, a @ b, strict=True, err_msg=str(shapes))


def test_a_rows_product_does_not_depend_on_its_batch(serve):
    random = np.random.default_rng(2)
    model = written("g (float[N, 50] X) => (Y) { Y = Gemm <transB = 1> (X, W, C) }")
    w, c, x = (random.normal(size=size).astype(np.float32) for size in [(21, 50), 21, (3000, 50)])
    model.graph.initializer.extend(map(numpy_helper.from_array, [w, c], "WC"))
    served = serve(model)
    np.testing.assert_allclose(served(x), x @ w.T + c, atol=1e-4)
    assert_same_bits(served(x[1003:1004]), served(x)[1003:1004])
    assert served.plan()["row_wise"]


def test_matrices_that_do_not_fit(serve):
    model = serve(written("g (float[N, K] A, float[L, 2] B) => (Y) { Y = MatMul (A, B) }"))
    with refused("INVALID_ARGUMENT", "[1, 3] cannot be multiplied by FP32 [4, 2]"):
        model.run({"A": np.zeros((1, 3), np.float32), "B": np.zeros((4, 2), np.float32)})


def test_indices_out_of_range_are_refused(compute):
    x = np.zeros((2, 3), np.float32)
    with refused("INVALID_ARGUMENT", "index 3 at position 1", "size 3"):
        compute("Y = GatherElements <axis = 1> (X, I)", X=x, I=np.int64([[0], [3]]))
    with refused("INVALID_ARGUMENT", "index -3 at position 2", "size 2"):
        compute("Y = GatherND (X, I)", X=x, I=np.int64([[1, 2], [-3, 0]]))
    with refused("INVALID_ARGUMENT", "do not fit"):
        compute("Y = GatherElements <axis = 1> (X, I)", X=x, I=np.zeros((3, 1), np.int64))


ROW_WISE = {
    "Y = Tile (X, one_two)": True,
    "Y = Tile (X, two_one)": False,
    "s = Shape (X) Y = Expand (row, s)": True,
    "s = Shape (X) a = ReduceMax (X, one) Y = Expand (a, s)": True,
    "Y = Expand (X, two_one_one)": False,
    "n = Shape <end = 1> (X) a = ReduceMax (X, one) Y = Expand (a, n)": False,
    "n = Size (X) f = Cast <to = 1> (n) Y = Div (X, f)": False,
    "t = Transpose (X) Y = MatMul (X, t)": False,
    "Y = Softmax (X)": True,
    "Y = Softmax <axis = 0> (X)": False,
    "i = ArgMin <axis = 1> (X) Y = GatherElements <axis = 1> (X, i)": True,
    "i = ArgMin <axis = 1> (X) Y = GatherElements <axis = 0> (X, i)": False,
    "i = ArgMin <axis = 1> (X) Y = GatherND <batch_dims = 1> (X, i)": True,
    "i = ArgMin <axis = 1> (X) Y = GatherND (X, i)": False,
}


@pytest.mark.parametrize("nodes", ROW_WISE)
def test_rows_are_merged_only_where_they_do_not_mix(compute, nodes):
    lists = {"one": [1], "one_two": [1, 2], "two_one": [2, 1], "two_one_one": [2, 1, 1]}
    x = np.float32([[1, 2, 3], [6, 5, 4], [8, 7, 9]])
    actual, plan = compute(nodes, {**lists, "row": np.float32([[1, 2, 3]])}, X=x)
    assert plan["row_wise"] == ROW_WISE[nodes]
    if plan["row_wise"]:
        last, _ = compute(nodes, {**lists, "row": np.float32([[1, 2, 3]])}, X=x[2:])
        assert_same_bits(last, actual[2:])


@pytest.mark.parametrize("count", [0, 1, 5, 127, 128, 1000])
def test_bucketize(serve, count):
    edges = np.sort(np.random.default_rng(3).normal(size=count).round(2)).astype(np.float32)
    model = written("g (float[N, 1] X) => (Y) { Y = Bucketize (X) }")
    floats = onnx.AttributeProto.FLOATS
    model.graph.node[0].attribute.add(name="boundaries", type=floats, floats=edges.tolist())
    x = np.concatenate([FLOATS, edges, np.nextafter(edges, -9)], dtype=np.float32)[:, None]
    served = serve(model)
    assert_same_bits(served(x), np.searchsorted(edges, x, "right").astype(np.int32))
    assert served.plan()["row_wise"]
    assert not 0 < count < 128 or kinds(served.plan()) == ["columns"]


def test_one_hot_is_one_step_and_nan_is_no_category(compute):
    constants = {"depth": 3, "values": np.float32([-1, 5])}
    actual, plan = compute(
        "Y = OneHot (X, depth, values)", constants, X=np.float32([0, -1, 3, np.nan])
    )
    assert actual.tolist() == [[5, -1, -1], [-1, -1, 5], [-1] * 3, [-1] * 3]
    assert (kinds(plan), plan["row_wise"]) == (["columns"], True)


def test_feature_vectorizer(compute):
    nodes = "Y = ai.onnx.ml.FeatureVectorizer <inputdimensions = [1, 2]> (A, B)"
    actual, plan = compute(nodes, A=np.int64([[1], [4]]), B=np.float64([[2, 3], [5, 6]]))
    assert_same_bits(actual, np.float32([[1, 2, 3], [4, 5, 6]]))
    assert (kinds(plan), plan["row_wise"]) == (["columns"], True)
