"""A bad request gets an error that names the cause, and the server goes on serving."""

import grpc
import numpy as np
import pytest
from tritonclient.grpc.service_pb2 import ModelInferRequest

from .harness import refused
from .models import two_tables

X = {"name": "X", "datatype": "INT64", "shape": [2]}
TYPED_X = {**X, "contents": {"int64_contents": [1, 2]}}
DATA = bytes(16)


def request(inputs=(X,), raw=(DATA,), model_name="small", **fields):
    return ModelInferRequest(model_name=model_name, inputs=inputs, raw_input_contents=raw, **fields)


INVALID = {
    "input name": (request([{**X, "name": "x"}]), ['"x"', '"X"']),
    "no input": (request([], []), ['"X"', "missing"]),
    "input twice": (request([X, X], [DATA, DATA]), ['"X"', "twice"]),
    "type": (request([{**X, "datatype": "FP64"}]), ['"X"', "expected INT64", "FP64"]),
    "made-up type": (request([{**X, "datatype": "LONG"}]), ['"X"', "LONG"]),
    "rank": (request([{**X, "shape": [2, 1]}]), ['"X"', "[-1]", "[2, 1]"]),
    "negative size": (request([{**X, "shape": [-1]}]), ['"X"', "-1"]),
    "overflowing size": (request([{**X, "shape": [2**61 + 2]}]), ['"X"', str(2**61 + 2)]),
    "too few bytes": (request(raw=[bytes(15)]), ['"X"', "16 bytes", "15"]),
    "too many bytes": (request(raw=[bytes(24)]), ['"X"', "16 bytes", "24"]),
    "no data": (request(raw=[]), ['"X"', "2 values", "got 0"]),
    "extra data": (request(raw=[DATA, DATA]), ["1 inputs", "2 raw_input_contents"]),
    "raw and typed": (request([TYPED_X]), ['"X"', "typed", "raw"]),
    "typed count": (request([{**TYPED_X, "shape": [3]}], []), ["3 values", "got 2"]),
    "typed field": (request([{**X, "contents": {"int_contents": [1, 2]}}], []), ["int64_contents"]),
    "output name": (request(outputs=[{"name": "Z"}]), ['"Z"', '"Y"']),
    "output twice": (request(outputs=[{"name": "Y"}, {"name": "Y"}]), ['"Y"', "twice"]),
    "version": (request(model_version="latest"), ['"latest"']),
    "timeout": (request(parameters={"timeout": {"string_param": "1s"}}), ["timeout"]),
}


def test_the_unbroken_request_is_good(cpu_server):
    assert cpu_server.stub.ModelInfer(request()).outputs[0].shape == [2]


@pytest.mark.parametrize("case", INVALID)
def test_an_invalid_request(cpu_server, case):
    bad, words = INVALID[case]
    with refused("INVALID_ARGUMENT", *words):
        cpu_server.stub.ModelInfer(bad)
    cpu_server.assert_serving()


def test_an_unknown_model_or_version(cpu_server):
    client = cpu_server.client
    for call in (client.get_model_metadata, client.get_model_config, cpu_server.look_up):
        with refused("NOT_FOUND", '"smal"', '"small"'):
            call("smal")
    with refused("NOT_FOUND", '"small"', '"2"'):
        cpu_server.stub.ModelInfer(request(model_version="2"))
    cpu_server.assert_serving()


def test_a_wrong_fixed_dimension(serve):
    model = serve(two_tables())
    with refused("INVALID_ARGUMENT", model.name, '"price"', "[-1, 2]", "[1, 3]"):
        model.run({"user": np.int64([1]), "price": np.zeros((1, 3), np.float32)})


def test_classification_is_refused_rather_than_ignored(cpu_server):
    output = {"name": "Y", "parameters": {"classification": {"int64_param": 1}}}
    with refused("UNIMPLEMENTED", "classification"):
        cpu_server.stub.ModelInfer(request(outputs=[output]))


def test_a_truncated_message(cpu_server):
    send_bytes = cpu_server.channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
    with pytest.raises(grpc.RpcError):
        send_bytes(request().SerializeToString()[:-3])
    cpu_server.assert_serving()
