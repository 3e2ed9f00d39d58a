"""Graphs as exporters leave them: out of order, with an If, defaults, or a long way round."""

import random

import numpy as np
import pytest

from .harness import refused
from .models import written

# As tf2onnx writes Keras's CenterCrop. The sizes are INT32, and the branches read what is around.
CROP = """g (float[N, {width}] X) => (Y)
<int64[1] one = {{1}}, int64[1] three = {{3}}, int32 two = {{2}}> {{
  shape = Shape (X)
  sizes = Cast <to = 6> (shape)
  width = Gather (sizes, one)
  is_wide = Greater (width, two)
  doubled = Add (X, X)
  Y = If (is_wide) <then_branch = crop () => (a) {{ a = Slice (doubled, one, three, one) }},
                    else_branch = keep () => (a) {{ a = Neg (doubled) }}>
}}"""


@pytest.mark.parametrize(("width", "expected"), [(4, [[2, 4]]), (2, [[0, -2]])])
def test_an_if_becomes_its_branch_in_any_order_of_the_nodes(serve, width, expected):
    for seed in range(4):
        model = written(CROP.format(width=width))
        nodes = list(model.graph.node)
        random.Random(seed).shuffle(nodes)
        model.graph.ClearField("node")
        model.graph.node.extend(nodes)
        served = serve(model)
        assert served(np.arange(width, dtype=np.float32)[None]).tolist() == expected
        assert served.plan()["row_wise"]


def test_an_if_that_depends_on_the_request_goes_to_onnx_runtime(serve):
    served = serve(written(CROP.format(width="W")))
    assert served(np.float32([[0, 1, 2, 3]])).tolist() == [[2, 4]]
    assert served(np.float32([[0, 1]])).tolist() == [[0, -2]]


def test_a_cycle_is_refused(serve):
    with refused("INVALID_ARGUMENT", "nothing before it defines"):
        serve(written("g (float[N] X) => (Y) { a = Add (X, Y) Y = Neg (a) }"))


def test_every_unsupported_operator_is_named_at_once(serve):
    model = written("g (float[N] X) => (Y) { a = Stir (X) b = Stir (a) Y = Shake (b) }")
    with refused(("INVALID_ARGUMENT", "UNIMPLEMENTED"), '"Stir_0"', 'operator "Shake"'):
        serve(model)


DEFAULTS = """g (float[N] X, float[1] factor = {2.0}, int64[1] shape = {-1}) => (Y) {
  scaled = Mul (X, factor)
  Y = Reshape (scaled, shape)
}"""


def test_a_request_may_override_a_default(serve):
    model = written(DEFAULTS)
    model.graph.input[2].type.tensor_type.shape.dim[0].dim_param = "rank"
    served, x = serve(model), {"X": np.float32([1, 2])}
    factor, shape = {"factor": np.float32([10])}, {"shape": np.int64([2, 1])}
    assert served.run(x)["Y"].tolist() == [2, 4]
    assert served.run(x | factor)["Y"].tolist() == [10, 20]
    assert served.run(shape | x)["Y"].tolist() == [[2], [4]]
    assert served.run(shape | factor | x)["Y"].tolist() == [[10], [20]]
    assert served.plan()["inputs_with_defaults"] == ["factor", "shape"]
    assert served.plan()["row_wise"]
    with refused("INVALID_ARGUMENT", '"X" is missing'):
        served.run(factor)


@pytest.mark.parametrize(
    ("declared", "nodes", "expected"),
    [
        ("N, 4", "Y = Slice (X, zero, four, one)", [-1, 4]),
        ("1, 4", "Y = Slice (X, zero, four, one)", [-1, -1]),
        ("N, 192", "Y = Neg (X)", [-1, -1]),
        ("1, 4", "some = Slice (X, zero, four, one) Y = Trilu (some)", [-1, 4]),
    ],
)
def test_metadata_keeps_a_declared_shape_that_is_right(serve, declared, nodes, expected):
    constants = "<int64[1] zero = {0}, int64[1] one = {1}, int64[1] four = {4}>"
    served = serve(written(f"g (float[N, W] X) => (float[{declared}] Y) {constants} {{ {nodes} }}"))
    assert served.server.client.get_model_metadata(served.name).outputs[0].shape == expected


# As tf2onnx writes the bincount in Keras's one_hot and multi_hot.
BINCOUNT = """g (int64[N, {width}] X) => (Y) <int64 depth = {{4}}, int64 n0 = {{0}},
  int64 n1 = {{1}}, int64 below = {{{below}}}, int64[1] a0 = {{0}}, int64[1] a1 = {{1}},
  int64[1] a2 = {{2}}, int64[2] two_wide = {{-1, 2}}> {{
  largest = ReduceMax <keepdims = 0> (X)  needed = Add (largest, n1)
  at_least = Max (depth, needed)  at_most = Min (depth, at_least)  size = Cast <to = 7> (at_most)
  shape = Shape (X)  rows = Slice (shape, a0, a1, a0)  count = Squeeze (rows, a0)
  numbers = Range (n0, count, n1)  column = Unsqueeze (numbers, a1)  all = Expand (column, shape)
  left = Unsqueeze (all, a2)  codes = Cast <to = 7> (X)  right = Unsqueeze (codes, a2)
  pairs = Concat <axis = 2> (left, right)  list = Reshape (pairs, two_wide)
  distinct = Unique <axis = 0> (list)  second = Slice (distinct, a1, a2, a1)
  code = Squeeze (second, a1)  high = Greater (code, below)  low = Less (code, size)
  fits = And (high, low)  places = Compress <axis = 0> (distinct, fits)
  sizes = Unsqueeze (size, a0)  whole = Concat <axis = 0> (rows, sizes)
  zeros = ConstantOfShape <value = int64[1] {{0}}> (whole)
  both = Shape (places)  length = Slice (both, a0, a1, a0)
  ones = ConstantOfShape <value = int64[1] {{1}}> (length)
  hot = ScatterND (zeros, places, ones)  Y = Cast <to = 1> (hot)
}}"""


@pytest.mark.parametrize("opset", [15, 20])
@pytest.mark.parametrize("width", [1, 3])
def test_kerass_one_hot_and_multi_hot_are_one_step(serve, device, width, opset):
    codes = np.random.default_rng(0).integers(-1, 6, (50, width))
    served = serve(written(BINCOUNT.format(width=width, below=-1), opset))
    np.testing.assert_array_equal(served(codes), (codes[..., None] == np.arange(4)).any(axis=1))
    assert served.steps() == [("columns", device)]
    assert served.plan()["row_wise"]


def test_a_graph_that_only_looks_like_it_keeps_its_meaning(serve):
    served = serve(written(BINCOUNT.format(width=2, below=0)))
    assert served(np.int64([[0, 2]])).tolist() == [[0, 0, 1, 0]]
