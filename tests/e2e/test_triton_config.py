"""What fenc follows of Triton's config.pbtxt."""

import numpy as np
import pytest

from tests.support.local_server import run_server

from .harness import Served, assert_mentions, refused, wait_until
from .models import small_table, table_model, write_file, write_model

OTHER_FIELDS = """\ufeffname: "small"  # As Triton's own examples have them.
backend: "onnxruntime"
instance_group [ { count: 2, kind: KIND_GPU, gpus: [0, 1] } ]
dynamic_batching { preferred_batch_size: [] }
optimization { execution_accelerators { cpu_execution_accelerator : [ { name : "openvino" } ] } }
model_warmup [{ inputs [{ key: "X", value { dims: [ -1 ]; zero_data: true } }] }]
parameters { key: "intra_op_thread_count" value: { string_value: "1" } }
"""


@pytest.fixture
def config(tmp_path):
    """The configuration of a model whose version N multiplies by N."""
    for version in (1, 2, 3):
        write_model(tmp_path, "small", small_table(version), version)
    return tmp_path / "small/config.pbtxt"


@pytest.mark.parametrize(
    ("policy", "versions"),
    [
        ("version_policy: { specific: { versions: [1, 2] } }", "12"),
        ("version_policy { latest { num_versions: 2 } }", "23"),
        ("version_policy: { all: {} }", "123"),
        ("# version_policy: { all: {} }", "3"),
        ("version_policy: {}", "3"),
        ("version_policy { latest {} }", "3"),
        ("max_batch_size: ${left_by_a_template}  # No reshape is needed.", "3"),
        ("max_batch_size: ${left_by_a_template}", "3"),
    ],
)
def test_version_policy(start_server, tmp_path, config, policy, versions):
    config.write_text(OTHER_FIELDS + policy)
    server = start_server(tmp_path)
    assert server.index() == [("small", version, "READY") for version in versions]
    assert server.look_up("small", 1) == [int(versions[-1])]


@pytest.mark.parametrize("kind", ["utf_16", "dangling_link"])
def test_a_config_that_decides_nothing_need_not_be_readable(start_server, tmp_path, config, kind):
    if kind == "utf_16":
        config.write_text('name: "small"', encoding="utf-16")
    else:
        config.symlink_to("absent")
    assert start_server(tmp_path).look_up("small", 1) == [3]


def test_fenc_yaml_wins(start_server, tmp_path, config):
    config.write_text("version_policy { specific { versions: 1 } }")
    config.with_name("fenc.yaml").write_text("pinned_versions: 2")
    assert start_server(tmp_path).index() == [("small", "2", "READY")]


def test_a_policy_outlives_an_emptied_file(start_server, tmp_path, config):
    config.write_text("version_policy { specific { versions: 1 } }")
    server = start_server(tmp_path, poll_seconds=0.01)
    config.write_text("")
    wait_until(lambda: '"config.pbtxt" is empty' in server.reasons())
    assert server.look_up("small", 1) == [1]
    config.write_text("version_policy { specific { versions: 2 } }")
    wait_until(lambda: server.look_up("small", 1) == [2])


@pytest.mark.parametrize(
    ("file", "factor"), [("3/table.onnx", 7), ("4/table.onnx/model.onnx", 7), ("1/table.onnx", 3)]
)
def test_default_model_filename(start_server, tmp_path, config, file, factor):
    config.write_text('default_model_filename: "table.onnx"')
    write_file(config.parent / file, small_table(7))
    assert start_server(tmp_path).look_up("small", 1) == [factor]


def port(kind, name, dims, shape):
    fields = f"data_type: TYPE_INT64 dims: {dims} reshape: {{ shape: {shape} }}"
    return f'{kind} [ {{ name: "{name}" {fields} }} ]\n'


@pytest.mark.parametrize(
    ("batch", "dims", "shape", "sent"),
    [
        (8, [1], [], (5, 1)),
        (8, [6], [2, 3], (5, 6)),
        (0, [1, -1], [-1], (1, 5)),
        (8, [1, -1, -1], [-1, -1], (2, 1, 3, 4)),
    ],
)
def test_reshape(serve, batch, dims, shape, sent):
    inner = [None if size == -1 else size for size in [-1] * bool(batch) + shape]
    text = f"max_batch_size: {batch}\n" + port("input", "X", dims, shape)
    x = np.arange(np.prod(sent)).reshape(sent)

    def load(text):
        model = table_model(np.arange(50), np.arange(50) * 10, inner)
        return serve(model, beside=lambda folder: (folder.parent / "config.pbtxt").write_text(text))

    both = load(text + port("output", "Y", dims, shape))
    np.testing.assert_array_equal(both(x), x * 10, strict=True)
    (metadata,) = both.server.client.get_model_metadata(both.name).inputs
    assert metadata.shape == [-1] * bool(batch) + dims
    y = load(text)(x)
    assert (y.ndim, y.ravel().tolist()) == (len(inner), (x.ravel() * 10).tolist())
    with refused("INVALID_ARGUMENT"):
        both(y)


def test_a_reshaped_model_still_merges_requests(start_server, tmp_path, config):
    ports = port("input", "X", [1], []) + port("output", "Y", [1], [])
    config.write_text("max_batch_size: 8\n" + ports + port("input", "absent", [1], []))
    plan = Served(start_server(tmp_path), "small").plan()
    assert plan["row_wise"]
    assert_mentions(plan["warnings"][0], '"absent" has no effect')


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("name: 'small'\nversion_policy { specific {", ["line 2"]),
        ("version_policy { specfic { versions: 1 } }", ["chooses no version"]),
        ("version_policy { specific { versions: 9 } }", ["has no folder"]),
        ("default_model_filename: '../1/model.onnx'", ["inside the version's folder"]),
        (port("input", "X", [2], [3]), ['input "X"', "[2] and [3]"]),
        (port("input", "X", [6], [2, 3]), ['input "X"', "the model has [-1]"]),
    ],
)
def test_mistakes(tmp_path, config, text, words):
    config.write_text(text)
    result = run_server(tmp_path, check=True, device="cpu")
    assert result.returncode == 1
    assert_mentions(result.stderr, *words)
