"""Exports that load and run, and may differ from training."""

import pytest

from .harness import assert_mentions
from .models import written

CODES = "ai.onnx.ml.LabelEncoder <keys_int64s = [1, 20000001], values_int64s = [0, 1]{}>"
ROWS = "<float[2] rows = {0.5, 1.5}>"
CASES = {
    "an integer through FP32": (
        """g (int64[N, 1] user, int64[N, 1] time) => (Y) {
          both = Concat <axis = 1> (user, time) Y = Cast <to = 1> (both) }""",
        ['"user", "time"', "FP32"],
    ),
    "IDs that come as FP32": (
        f"g (float[N] user) => (Y) {{ id = Cast <to = 7> (user) Y = {CODES.format('')} (id) }}",
        ['feature "user"', "past 2^24"],
    ),
    "keys that merged": (
        """g (float[N] rate) => (Y) { Y = ai.onnx.ml.LabelEncoder
          <keys_floats = [0.1, 0.100000001], values_int64s = [0, 1]> (rate) }""",
        ['feature "rate"', "1 duplicate key", "rounded to FP32"],
    ),
    "an unknown key that gathers the last row": (
        f"""g (int64[N] item) => (Y) {ROWS} {{
          code = {CODES.format("")} (item) index = Cast <to = 6> (code)
          Y = Gather (rows, index) }}""",
        ['feature "item"', "Gather", "last rows"],
    ),
}


@pytest.mark.parametrize(("graph", "words"), CASES.values(), ids=CASES)
def test_check_names_the_column(gpu_plan, graph, words):
    [warning] = gpu_plan(written(graph))["warnings"]
    assert_mentions(warning, *words)


@pytest.mark.parametrize(
    "graph",
    [
        "g (uint8[N] X) => (Y) { Y = Cast <to = 1> (X) }",
        "g (int64[N] X) => (Y) { Y = Cast <to = 11> (X) }",
        f"g (int64[N] X) => (Y) {{ code = {CODES.format('')} (X) Y = Cast <to = 1> (code) }}",
        f"g (double[N] X) => (Y) {{ id = Cast <to = 7> (X) Y = {CODES.format('')} (id) }}",
        f"""g (int64[N] X) => (Y) {ROWS} {{
          code = {CODES.format(", default_int64 = 0")} (X) Y = Gather (rows, code) }}""",
    ],
)
def test_what_loses_nothing_has_no_warning(gpu_plan, graph):
    assert gpu_plan(written(graph))["warnings"] == []
