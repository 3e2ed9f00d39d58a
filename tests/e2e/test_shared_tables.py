"""Identical tables are stored once."""

import numpy as np
import pytest
from onnx import helper

from tests.support.onnx_models import make_model, tensor

SIZE = 5000


def model_of(tables, key_type, joined):
    """Looks up the input xI in table I. The results are joined into Y, or are the outputs yI."""
    numbers = range(len(tables))
    nodes = [
        helper.make_node(
            "LabelEncoder", [f"x{i}"], [f"y{i}"], f"table{i}", domain="ai.onnx.ml", **table
        )
        for i, table in enumerate(tables)
    ]
    outputs = [f"y{i}" for i in numbers]
    if joined:
        nodes.append(helper.make_node("Concat", outputs, ["Y"], axis=1))
        outputs = ["Y"]
    inputs = [tensor(f"x{i}", key_type, ["N", 1]) for i in numbers]
    return make_model(nodes, inputs, [tensor(name, np.int64) for name in outputs])


def bytes_held(served):
    return sum(served.plan()["memory"].values())


@pytest.mark.parametrize("joined", [False, True], ids=["separate", "joined"])
@pytest.mark.parametrize("key_type", ["int64", "object"])
def test_only_identical_tables_are_shared(serve, key_type, joined):
    rng = np.random.default_rng(12)
    keys, values = rng.integers(2**62, size=(2, SIZE)).tolist()
    if key_type == "object":
        keys = [b"%d" % key for key in keys]
    keys_name = "keys_strings" if key_type == "object" else "keys_int64s"
    table = {keys_name: keys, "values_int64s": values}
    nearly = {**table, "values_int64s": [*values[:-1], 7]}

    one = serve(model_of([table], key_type, joined))
    four = serve(model_of([table, table, nearly, table], key_type, joined))

    assert bytes_held(four) == pytest.approx(2 * bytes_held(one), rel=0.05)
    outputs = four.run({f"x{i}": np.array([keys[-1:]], key_type) for i in range(4)})
    assert np.hstack(list(outputs.values())).tolist() == [[values[-1], values[-1], 7, values[-1]]]


@pytest.mark.parametrize("joined", [False, True], ids=["separate", "joined"])
def test_equal_entries_keep_their_own_defaults(serve, joined):
    tables = [{"keys_int64s": [1], "values_int64s": [10], "default_int64": d} for d in (-1, -2)]
    x = np.int64([[1], [2]])
    outputs = serve(model_of(tables, np.int64, joined)).run({"x0": x, "x1": x})
    assert np.hstack(list(outputs.values())).tolist() == [[10, 10], [-1, -2]]
