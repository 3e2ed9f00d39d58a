"""Functions that a model defines are inlined."""

import numpy as np
import pytest

from .harness import refused
from .photo_models import parse

FUNCTION = '<domain: "local", opset_import: ["" : 20, "local" : 1]>'


def test_calls_nest_and_keep_their_values_apart(serve):
    model = serve(
        parse(f"""
        g (float[N] X) => (Y, same) {{
          a = local.scale <by = 3.0> (X)
          b, same = local.twice_and_itself (a)
          Y = local.scale (b, X)
        }}
        {FUNCTION} scale <by: float = 10.0> (x, limit) => (y) {{
          a = Constant <value_float: float = @by> ()
          b = Mul (x, a)
          y = Clip (b, limit)
        }}
        {FUNCTION} twice_and_itself (X) => (Y, X) {{ Y = local.scale <by = 2.0> (X) }}""")
    )
    outputs = model.run({"X": np.float32([-1])})
    assert (outputs["Y"].tolist(), outputs["same"].tolist()) == ([-1], [-3])
    assert model(np.float32([2])).tolist() == [120]


def doubling(depth):
    calls = "".join(
        f"{FUNCTION} f{i} (x) => (y) {{ a = local.f{i + 1} (x) y = local.f{i + 1} (a) }}"
        for i in range(depth)
    )
    return f"{calls} {FUNCTION} f{depth} (x) => (y) {{ y = Neg (x) }}"


@pytest.mark.parametrize(
    ("functions", "cause"),
    [
        (f"{FUNCTION} f0 (x) => (y) {{ y = local.f0 (x) }}", "calls itself"),
        (doubling(30), "once they are inlined"),
        (f"{FUNCTION} f0 () => (y) {{ y = Constant <value_int = 1> () }}", "more inputs"),
        (f"{FUNCTION} f0 (x) => (y) {{ y = Stir (x) }}", '"f0_0/Stir_0"'),
    ],
    ids=["recursion", "a billion nodes", "too many inputs", "an unknown operator"],
)
def test_functions_that_cannot_be_inlined(serve, functions, cause):
    with refused(("INVALID_ARGUMENT", "UNIMPLEMENTED"), cause):
        serve(parse(f"g (float[N] X) => (Y) {{ Y = local.f0 (X) }} {functions}"))
