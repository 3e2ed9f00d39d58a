"""No node leaves the GPU silently, and the list of what runs there is the manual's."""

import re
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from tests.support.local_server import ROOT, run_server
from tests.support.onnx_models import label_encoder, make_model, tensor

from .harness import assert_mentions, operator_table, refused
from .image_graphs import model_of, op, to_nchw, to_nhwc
from .models import small_table, write_model

FACTS = ("node", "operator", "domain", "version", "reason")
GAUGE = "fenc_cpu_fallback_nodes"


def mixed_model():
    """Two nodes touch strings, one only feeds them, and "regroup" is free to use the GPU."""
    ml = {"domain": "ai.onnx.ml", "keys_int64s": [1, 2], "values_strings": ["one", "two"]}
    nodes = [
        helper.make_node("Abs", ["X"], ["size"], "magnitude"),
        helper.make_node("LabelEncoder", ["size"], ["word"], "spell", **ml),
        helper.make_node("Concat", ["word", "word"], ["Y"], "double", axis=0),
        label_encoder("other", "regroup", np.int64([1, 2]), np.int64([20, 10]), -1),
    ]
    inputs = [tensor("X", np.int64, ["N"]), tensor("other", np.int64, ["N"])]
    return make_model(nodes, inputs, [tensor("Y", object), tensor("regroup", np.int64)])


def assert_a_line_for_each(lines, fallbacks):
    assert len(fallbacks) == 3
    for fallback in fallbacks:
        facts = [str(fallback[fact]) for fact in FACTS]
        assert any(all(fact in line for fact in facts) for line in lines), (facts, lines)


@pytest.fixture
def repository(tmp_path):
    write_model(tmp_path / "models", "mixed", mixed_model(), version=3)
    return tmp_path / "models"


@pytest.fixture
def fallbacks(gpu_plan):
    return gpu_plan(mixed_model())["fallbacks"]


def test_the_plan_lists_each_node_on_the_cpu(gpu_plan):
    plan = gpu_plan(mixed_model())
    assert all(fallback.keys() == {*FACTS, "runs_on"} for fallback in plan["fallbacks"])
    listed = [(f["node"], f["operator"], f["domain"], int(f["version"])) for f in plan["fallbacks"]]
    assert sorted(listed) == [
        ("double", "Concat", "ai.onnx", 22),
        ("magnitude", "Abs", "ai.onnx", 22),
        ("spell", "LabelEncoder", "ai.onnx.ml", 4),
    ]
    reasons = {fallback["node"]: fallback["reason"] for fallback in plan["fallbacks"]}
    for node, cause in {"spell": "string", "double": "string", "magnitude": "feeds"}.items():
        assert cause in reasons[node]
    on_cpu = {node for step in plan["steps"] if step["device"] == "cpu" for node in step["nodes"]}
    assert on_cpu == {"double", "magnitude", "spell"}
    assert len(plan["warnings"]) == 3
    assert_a_line_for_each(plan["warnings"], plan["fallbacks"])


def test_a_node_made_of_several_operations_is_listed_once(gpu_plan):
    ml = {"domain": "ai.onnx.ml", "cats_strings": ["a", "b"]}
    nodes = [
        helper.make_node("Concat", ["X", "X"], ["twice"], "join", axis=0),
        helper.make_node("OneHotEncoder", ["twice"], ["Y"], "one_hot", **ml),
    ]
    plan = gpu_plan(make_model(nodes, [tensor("X", object, ["N"])], [tensor("Y", np.float32)]))
    assert [fallback["node"] for fallback in plan["fallbacks"]] == ["join", "one_hot"]


def test_the_text_of_check_has_them_too(repository, fallbacks):
    result = run_server(repository, check=True, device="cuda")
    assert result.returncode == 0
    assert_a_line_for_each(result.stdout.splitlines(), fallbacks)


def test_a_server_reports_them_only_if_it_has_a_gpu(serve, server, device, fallbacks):
    model = serve(mixed_model())
    outputs = model.run({"X": np.int64([-2]), "other": np.int64([2])})
    assert (outputs["Y"].tolist(), outputs["regroup"].tolist()) == ([b"two", b"two"], [10])

    expected = fallbacks if device == "cuda" else []
    assert model.plan()["fallbacks"] == expected
    assert model.metric(GAUGE, version="1") == len(expected)
    assert server.metrics().total(GAUGE, model="small", version="1") == 0
    warnings = model.plan()["warnings"]
    assert len(warnings) == len(expected)
    logged = re.findall(rf"(?m)^\S+ warning (.*\b{model.name}\b.*)$", server.local.log())
    assert [any(warning in line for line in logged) for warning in warnings] == [True] * len(logged)


def test_the_gauge_goes_with_its_model(serve, server):
    model = serve(mixed_model())
    assert server.metrics().select(GAUGE, model=model.name)
    server.client.unload_model(model.name)
    assert not server.metrics().select(GAUGE, model=model.name)


def test_strict_placement_refuses_with_the_same_facts(repository, fallbacks):
    result = run_server(repository, check=True, device="cuda", strict_placement=True)
    assert result.returncode == 1
    assert_a_line_for_each((result.stdout + result.stderr).splitlines(), fallbacks)


def test_strict_placement_accepts_what_never_falls_back(repository, small_repository):
    strict = {"check": True, "strict_placement": True}
    assert run_server(small_repository, device="cuda", **strict).returncode == 0
    assert run_server(repository, device="cpu", **strict).returncode == 0


def test_a_strict_server_serves_only_the_other_models(gpu, start_server, repository, fallbacks):
    write_model(repository, "small", small_table())
    server = start_server(repository, device="cuda", strict_placement=True, exit_on_error=False)
    assert not server.client.is_model_ready("mixed")
    assert_a_line_for_each([server.reasons()], fallbacks)
    server.assert_serving()


@pytest.mark.parametrize(
    ("operator", "opset", "facts"),
    [
        (op("Stir"), 18, ["ai.onnx", "18"]),
        (op("LpPool", domain="com.ms.internal.nhwc"), 18, ["com.ms.internal.nhwc", "18"]),
        (op("MaxPool", kernel_shape=[2, 2], domain="com.example"), 17, ["com.example", "17"]),
        (op("Add", np.float32(1)), 6, ["ai.onnx", "6"]),
    ],
    ids=["operator", "nhwc_operator", "domain", "opset"],
)
def test_a_node_with_no_kernel_is_refused_with_the_facts(serve, operator, opset, facts):
    model = model_of([operator], np.float32, [None] * 4, opset)
    model.graph.node[0].name = "subject"
    with refused("UNIMPLEMENTED", '"subject"', operator.type, *facts):
        serve(model)


@pytest.mark.parametrize(
    "conv",
    [
        op("Conv", np.ones((16, 3, 3, 3), np.float32)),
        op("Conv", np.ones((64, 1, 5, 5), np.float32), group=64),
        op("ConvTranspose", np.ones((3, 3, 4, 4), np.float32), strides=[2, 2]),
    ],
    ids=["thin", "depthwise", "transposed"],
)
def test_thin_convolutions_use_no_library(serve, conv):
    channels = conv.operands[0].shape[1] * conv.attributes.get("group", 1)
    model = model_of([to_nchw(), conv, to_nhwc()], np.float32, ("N", "H", "W", channels))
    (step,) = serve(model).plan()["steps"]
    assert "library" not in step


def test_a_wide_convolution_names_cudnn_if_the_server_has_loaded_it(serve, server, device):
    conv = op("Conv", np.ones((64, 64, 3, 3), np.float32))
    model = serve(model_of([to_nchw(), conv, to_nhwc()], np.float32, ("N", "H", "W", 64)))
    y = model(np.ones((2, 9, 11, 64), np.float32))
    np.testing.assert_allclose(y, np.full((2, 7, 9, 64), 576, np.float32), 1e-5, strict=True)

    libraries = Path(f"/proc/{server.local.process.pid}/maps").read_text()
    (step,) = model.plan()["steps"]
    assert step.get("library") == (
        "cuDNN" if device == "cuda" and "libcudnn" in libraries else None
    )


def test_the_manual_has_the_registrys_table():
    table = operator_table()
    assert_mentions(table, "|---", "LabelEncoder", "ConvTranspose", "NHWC")
    assert table in (ROOT / "docs/operators.md").read_text()
