"""Graphs as exporters leave them: out of order, with an If, or with operators that fenc lacks."""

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


def test_an_if_that_depends_on_the_request_is_refused(serve):
    with refused(("INVALID_ARGUMENT", "UNIMPLEMENTED"), "(If)", "export with fixed ones"):
        serve(written(CROP.format(width="W")))


def test_a_cycle_is_refused(serve):
    with refused("INVALID_ARGUMENT", "nothing before it defines"):
        serve(written("g (float[N] X) => (Y) { a = Add (X, Y) Y = Neg (a) }"))


def test_every_unsupported_operator_is_named_at_once(serve):
    model = written("g (float[N] X) => (Y) { a = Acosh (X) b = Acosh (a) Y = Det (b) }")
    with refused(("INVALID_ARGUMENT", "UNIMPLEMENTED"), '"Acosh_0"', 'operator "Det"'):
        serve(model)
