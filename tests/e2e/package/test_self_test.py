"""The rows that the exporters store, by which a model is tested at each load."""

import json
from base64 import b64decode

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import numpy_helper
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import OrdinalEncoder, StandardScaler

import fenc
from tests.e2e.harness import assert_mentions
from tests.e2e.models import write_model
from tests.support.local_server import run_server

ROWS = pd.DataFrame({"shop": [4, 9, 4], "salary": [51_234.5, 77_000.25, 60_321.0]})


def from_sklearn():
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    steps = make_column_transformer((encoder, ["shop"]), (StandardScaler(), ["salary"]))
    return fenc.from_sklearn(steps.fit(ROWS), ROWS, "cpu")


def from_image_processor():
    return fenc.from_image_processor({"size": 32, "resample": 2}, "cpu", dtype="bfloat16")


def file_of(export, folder):
    return onnx.load(export().save(folder / "exported"))


def stored_in(model):
    [entry] = (entry for entry in model.metadata_props if entry.key == "fenc.self_test")
    return entry


def damaged(model):
    """Doubles its constants of floats."""
    graphs = [model.graph] + [a.g for node in model.graph.node for a in node.attribute]
    for constant in (constant for graph in graphs for constant in graph.initializer):
        if (array := numpy_helper.to_array(constant)).dtype.kind == "f" and array.size:
            constant.CopyFrom(numpy_helper.from_array(np.asarray(array * 2), constant.name))
    return model


@pytest.mark.parametrize("export", [from_sklearn, from_image_processor])
def test_a_model_that_disagrees_is_refused(tmp_path, device, export):
    model = file_of(export, tmp_path)
    loaded = fenc.load(write_model(tmp_path, "whole", model), device)
    assert loaded.plan["self_test"]
    assert not any(loaded.unknown_keys().values())
    folder = write_model(tmp_path / "bad", "m", damaged(model))
    with pytest.raises(fenc.InvalidInputError, match=f"on the {device} it fails.*element"):
        fenc.load(folder, device)
    checked = run_server(tmp_path / "bad", check=True, device="cpu")
    assert checked.returncode == 1
    assert_mentions(checked.stdout, "fenc.self_test")


def test_no_value_of_the_sample_is_stored(tmp_path):
    inputs = json.loads(stored_in(file_of(from_sklearn, tmp_path)).value)["inputs"]
    salaries = np.frombuffer(b64decode(inputs[1]["data"]))
    assert inputs[1]["name"] == "salary"
    assert 0 <= salaries.min() < salaries.max() <= 100


def test_settings_that_change_the_answers_do_not_fail_it(tmp_path):
    strict = write_model(tmp_path, "a", file_of(from_sklearn, tmp_path), unknown_keys="error")
    assert fenc.load(strict, "cpu").plan["self_test"]
    photos = file_of(from_image_processor, tmp_path)
    folder = write_model(tmp_path, "b", photos, bilinear_rounding="opencv")
    assert "self_test" not in fenc.load(folder, "cpu").plan


@pytest.mark.parametrize(
    "change",
    [
        lambda test: "{",
        lambda test: json.dumps({"inputs": 3}),
        lambda test: json.dumps(test | {"outputs": [test["outputs"][0] | {"step": 0}]}),
        lambda test: json.dumps(test | {"outputs": [test["outputs"][0] | {"shape": [10**18]}]}),
        lambda test: json.dumps(test | {"inputs": [test["inputs"][0] | {"data": "AAAA"}]}),
    ],
)
def test_a_damaged_test_is_refused(tmp_path, change):
    model = file_of(from_sklearn, tmp_path)
    stored_in(model).value = change(json.loads(stored_in(model).value))
    with pytest.raises(fenc.Error, match=r"fenc\.self_test"):
        fenc.load(write_model(tmp_path, "m", model), "cpu")
