"""grpcurl, which has no schema and so depends on reflection."""

import base64
import json
import subprocess

import numpy as np
import pytest

from .harness import assert_mentions, find_tool

SERVICE = "inference.GRPCInferenceService"


@pytest.fixture
def grpcurl(cpu_server):
    def run(*arguments, request=None):
        data = ["-d", json.dumps(request)] if request else []
        command = [find_tool("grpcurl"), "-plaintext", *data, cpu_server.local.address, *arguments]
        return subprocess.check_output(command, text=True, timeout=60)

    return run


def test_list_and_describe(grpcurl):
    assert {SERVICE, "grpc.health.v1.Health"} <= set(grpcurl("list").split())
    assert_mentions(grpcurl("describe", SERVICE), "ModelInfer", "ModelConfig", "RepositoryIndex")


def test_health(grpcurl):
    assert json.loads(grpcurl("grpc.health.v1.Health/Check")) == {"status": "SERVING"}


def test_typed_inference(grpcurl):
    tensor = {
        "name": "X",
        "datatype": "INT64",
        "shape": [2],
        "contents": {"int64_contents": [2, 7]},
    }
    reply = grpcurl(f"{SERVICE}/ModelInfer", request={"model_name": "small", "inputs": [tensor]})
    # The spelling depends on whether the server's protobuf gives reflection the JSON names.
    fields = json.loads(reply)
    (raw,) = fields.get("raw_output_contents") or fields["rawOutputContents"]
    assert np.frombuffer(base64.b64decode(raw), np.int64).tolist() == [20, -1]


def test_the_plan_is_in_the_metadata(grpcurl):
    metadata = json.loads(grpcurl(f"{SERVICE}/ModelMetadata", request={"name": "small"}))
    assert json.loads(metadata["properties"]["fenc.plan"])["models"][0]["name"] == "small"
