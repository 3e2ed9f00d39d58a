"""fenc-server --check."""

import json

import numpy as np
import pytest

from tests.support.local_server import run_server
from tests.support.onnx_models import between_transposes, chain_model

from .harness import Served, assert_mentions
from .models import table_model, write_model


@pytest.fixture
def repository(tmp_path):
    pool = between_transposes([("MaxPool", {"kernel_shape": [2, 2]})])
    write_model(tmp_path, "pool", chain_model(pool, np.uint8), version=3)
    write_model(tmp_path, "table", table_model([1, 2, 2], [10, 20, 30]))
    return tmp_path


def check_json(repository, **options):
    result = run_server(repository, check=True, format="json", **options)
    return result.returncode, json.loads(result.stdout)["models"]


def test_text(repository):
    result = run_server(repository, check=True, device="cpu")
    assert result.returncode == 0
    assert_mentions(result.stdout, '"pool" version 3', "window on cpu, NHWC", "UINT8")
    assert_mentions(result.stdout, "lookup on cpu", "2 keys", "memory", "1 duplicate key")


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_json_for_either_device_without_a_gpu(repository, monkeypatch, target):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    code, (pool, table) = check_json(repository, device=target)
    assert code == 0
    assert (pool["name"], pool["version"], pool["warnings"]) == ("pool", "3", [])
    (step,) = pool["steps"]
    assert (step["kind"], step["device"], step["layout"]) == ("window", target, "NHWC")
    assert "MaxPool_1" in step["nodes"]
    assert table["steps"] == [{"kind": "lookup", "device": target, "nodes": ["encoder"]}]
    assert len(table["warnings"]) == 1
    holder = {"cpu": "host_bytes", "cuda": "cuda_bytes"}[target]
    assert table["memory"][holder] == table["tables"][0]["bytes"] > 0


def test_the_index_flag_yields_to_a_models_setting(repository):
    write_model(repository, "pinned", table_model([1], [1]), index="hash")
    _, (pinned, _, table) = check_json(repository, device="cpu", index="sorted")
    assert (pinned["tables"][0]["index"], table["tables"][0]["index"]) == ("hash", "sorted")


def test_a_broken_model_fails_the_check_and_the_rest_are_still_shown(repository):
    write_model(repository, "broken", b"not a model")
    code, (broken, pool, table) = check_json(repository, device="cpu")
    assert code == 1
    assert "corrupt" in broken["error"]
    assert pool["steps"]
    assert table["steps"]


def test_a_running_server_gives_the_same_plan(cpu_server):
    _, plans = check_json(cpu_server.repository, device="cpu")
    assert plans == [Served(cpu_server, "small").plan()]
