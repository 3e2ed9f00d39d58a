"""What a model costs to load and to hold, whatever it has many of."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.support.local_server import run_server
from tests.support.onnx_models import make_model, tensor

from .harness import assert_mentions
from .models import small_table, write_model

MB = 1 << 20
MILLIONS = 3_000_000


def memory_of(server):
    """Its peak, and what is resident now."""
    status = Path(f"/proc/{server.local.process.pid}/status").read_text()
    return np.array([int(re.search(rf"{key}:\s+(\d+)", status)[1]) << 10 for key in ("HWM", "RSS")])


@pytest.fixture
def load(start_server, tmp_path):
    """load(model) gives a server that tried it, and its memory beyond that of an idle one."""
    write_model(tmp_path / "idle", "model", small_table())
    idle = memory_of(start_server(tmp_path / "idle"))

    def load(model):
        write_model(tmp_path / "models", "model", model)
        server = start_server(tmp_path / "models", exit_on_error=False)
        return server, *(memory_of(server) - idle)

    return load


def varint(number):
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


def many_empty(*path):
    """Millions of empty fields, at this path of field numbers from the ModelProto."""
    message = (varint(path[-1] << 3 | 2) + b"\0") * MILLIONS
    for number in reversed(path[:-1]):
        message = varint(number << 3 | 2) + varint(len(message)) + message
    return message


@pytest.mark.parametrize(
    ("path", "what"),
    [
        ((8,), "opset imports"),
        ((25,), "functions"),
        ((7, 1), "nodes"),
        ((7, 5), "initializers"),
        ((7, 11), "inputs"),
        ((7, 12), "outputs"),
        ((7, 1, 1), "inputs and outputs of nodes"),
        ((7, 1, 5), "attributes"),
        ((7, 5, 13), "external_data entries"),
        ((7, 11, 2, 1, 2, 1), "dimensions"),
    ],
)
def test_too_many_are_refused_before_they_take_memory(load, path, what):
    server, peak, _ = load(small_table().SerializeToString() + many_empty(*path))
    assert_mentions(server.reasons(), what, "the limit is")
    assert peak < 20 * MB


@pytest.mark.parametrize(
    "path",
    [(14,), (20, 1, 1), (7, 13), (999,)],
    ids=["metadata", "training nodes", "value_info", "unknown"],
)
def test_what_is_never_read_takes_no_memory(load, path):
    server, peak, _ = load(small_table().SerializeToString() + many_empty(*path))
    assert server.look_up("model", 2) == [20]
    assert peak < 20 * MB


def text_tables(count, size, reverse):
    """From keys of 17 bytes to their positions, or the reverse."""
    nodes = []
    for i in range(count):
        texts = TensorProto(data_type=TensorProto.STRING, dims=[size])
        texts.string_data.extend(b"%017d" % (i + key) for key in range(size))
        lists = [texts, numpy_helper.from_array(np.arange(size))][:: -1 if reverse else 1]
        attributes = {"domain": "ai.onnx.ml", "keys_tensor": lists[0], "values_tensor": lists[1]}
        nodes.append(helper.make_node("LabelEncoder", ["X"], [f"{i}"], **attributes))
    outputs = [helper.make_empty_tensor_value_info(f"{i}") for i in range(count)]
    return make_model(nodes, [tensor("X", np.int64 if reverse else object, ["N"])], outputs)


@pytest.mark.parametrize(("count", "reverse"), [(1, False), (1, True), (12, False), (60, False)])
def test_text_tables_take_what_the_budget_counts(load, tmp_path, count, reverse):
    keys = 600_000
    server, peak, resident = load(text_tables(count, keys // count, reverse))
    held = server.metrics().total("fenc_table_bytes")
    assert held < (50 if reverse else 68) * keys
    assert resident < 1.15 * held

    refusal = run_server(tmp_path / "models", check=True, host_memory_budget_bytes=int(0.9 * peak))
    assert_mentions(refusal.stdout, "--host-memory-budget-bytes")


def test_a_list_that_would_swell_past_the_budget_is_not_parsed(start_server, tmp_path):
    model = small_table()
    zeros = model.graph.initializer.add(name="zeros", data_type=TensorProto.INT64, dims=[10 * MB])
    zeros.MergeFromString(b"\x3a" + varint(10 * MB) + bytes(10 * MB))  # int64_data, a byte each.
    write_model(tmp_path, "model", model)
    server = start_server(tmp_path, exit_on_error=False, host_memory_budget_bytes=50 * MB)
    assert_mentions(server.reasons(), "--host-memory-budget-bytes")
    assert memory_of(server)[0] < 80 * MB


def chain(length, op_type, **attributes):
    return [helper.make_node(op_type, [f"{i}"], [f"{i + 1}"], **attributes) for i in range(length)]


LENGTH = 4000
SHARED = chain(1, "Abs") + chain(LENGTH, "Flatten")[1:]
BRANCHES = [helper.make_node("Neg", [f"{i}"], [f"branch_{i}"]) for i in range(LENGTH)]


@pytest.mark.parametrize(
    ("nodes", "shape", "outputs"),
    [
        (chain(LENGTH, "Transpose", perm=[0, 2, 1]), ["N", 2, 3], [f"{LENGTH}"]),
        (SHARED + BRANCHES, ["N", 4], [node.output[0] for node in BRANCHES]),
    ],
    ids=["transposes", "branches"],
)
def test_a_long_chain_is_not_copied_for_each_of_its_nodes(load, nodes, shape, outputs):
    ports = [tensor(name, np.float32) for name in outputs]
    server, peak, _ = load(make_model(nodes, [tensor("0", np.float32, shape)], ports))
    assert server.index() == [("model", "1", "READY")]
    assert peak < 80 * MB


def test_the_plan_of_a_large_graph_is_counted(load, tmp_path):
    nodes = chain(LENGTH, "MaxPool", kernel_shape=[1, 1])
    ports = [tensor(name, np.float32, ["N", 1, 2, 2]) for name in ("0", f"{LENGTH}")]
    _, peak, resident = load(make_model(nodes, ports[:1], ports[1:]))
    report = json.loads(run_server(tmp_path / "models", check=True, format="json").stdout)
    assert 0.5 * resident < report["models"][0]["memory"]["host_bytes"] < 2 * resident
    refusal = run_server(tmp_path / "models", check=True, host_memory_budget_bytes=int(0.9 * peak))
    assert_mentions(refusal.stdout, "--host-memory-budget-bytes")
