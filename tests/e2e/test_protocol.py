"""The calls of the Open Inference Protocol."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tritonclient.grpc import InferenceServerClient, InferRequestedOutput, model_config_pb2
from tritonclient.grpc.service_pb2 import ModelInferRequest
from tritonclient.utils import np_to_triton_dtype

from tests.support.inference import infer, to_inputs
from tests.support.onnx_models import between_transposes, chain_model

from .harness import assert_same_bits, refused
from .models import table_model, two_tables

TWO_INPUTS = {"user": np.int64([2, 9]), "price": np.float32([[0.5, 1.5], [2.5, 0.5]])}
TYPED_FIELDS = {
    "bool": "bool_contents",
    "int8": "int_contents",
    "int16": "int_contents",
    "int32": "int_contents",
    "int64": "int64_contents",
    "uint8": "uint_contents",
    "uint16": "uint_contents",
    "uint32": "uint_contents",
    "uint64": "uint64_contents",
    "float32": "fp32_contents",
    "float64": "fp64_contents",
}


def identity(dtype):
    return chain_model([("Identity", {})], dtype, rank=1)


def typed_request(model, dtype, values):
    request = ModelInferRequest(model_name=model.name)
    datatype = np_to_triton_dtype(np.dtype(dtype))
    tensor = request.inputs.add(name="X", datatype=datatype, shape=[len(values)])
    getattr(tensor.contents, TYPED_FIELDS[dtype]).extend(values)
    return request


def test_liveness_and_readiness(cpu_server):
    client = cpu_server.client
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("small")
    assert client.is_model_ready("small", "1")
    assert not client.is_model_ready("small", "2")
    assert not client.is_model_ready("absent")


def test_server_metadata(cpu_server):
    metadata = cpu_server.client.get_server_metadata()
    assert metadata.name == "fenc"
    assert re.fullmatch(r"\d+\.\d+\.\d+", metadata.version)
    assert {"model_configuration", "model_repository"} <= set(metadata.extensions)


def test_model_metadata(server, serve):
    name = serve(two_tables()).name
    metadata = server.client.get_model_metadata(name)
    assert (metadata.name, metadata.versions) == (name, ["1"])
    assert [(t.name, t.datatype, t.shape) for t in [*metadata.inputs, *metadata.outputs]] == [
        ("user", "INT64", [-1]),
        ("price", "FP32", [-1, 2]),
        ("user_code", "INT64", [-1]),
        ("price_code", "INT32", [-1, 2]),
    ]


def test_model_config(server, serve):
    name = serve(two_tables()).name
    config = server.client.get_model_config(name).config
    assert (config.name, config.max_batch_size) == (name, 0)
    assert [(t.name, t.data_type, t.dims) for t in [*config.input, *config.output]] == [
        ("user", model_config_pb2.TYPE_INT64, [-1]),
        ("price", model_config_pb2.TYPE_FP32, [-1, 2]),
        ("user_code", model_config_pb2.TYPE_INT64, [-1]),
        ("price_code", model_config_pb2.TYPE_INT32, [-1, 2]),
    ]


def test_a_reply_names_its_request_and_ignores_unknown_parameters(cpu_server):
    inputs = to_inputs({"X": np.int64([2])})
    options = {"request_id": "r-17", "priority": 1, "parameters": {"team": "ads"}}
    result = cpu_server.client.infer("small", inputs, **options)
    reply = result.get_response()
    assert (reply.id, reply.model_name, reply.model_version) == ("r-17", "small", "1")
    assert result.as_numpy("Y").tolist() == [20]


@pytest.mark.parametrize("wanted", [[], ["price_code"], ["price_code", "user_code"]], ids=str)
def test_requested_outputs(server, serve, wanted):
    expected = {"user_code": [20, -1], "price_code": [[5, 15], [-2, 5]]}
    outputs = [InferRequestedOutput(name) for name in wanted]
    result = server.client.infer(serve(two_tables()).name, to_inputs(TWO_INPUTS), outputs=outputs)
    names = [output.name for output in result.get_response().outputs]
    assert names == (wanted or list(expected))
    assert [result.as_numpy(name).tolist() for name in names] == [expected[name] for name in names]


@pytest.mark.parametrize("dtype", TYPED_FIELDS)
def test_typed_and_raw_inputs_give_the_same_raw_output(server, serve, dtype):
    is_integer = np.issubdtype(dtype, np.integer)
    x = np.array([np.iinfo(dtype).min, 1, np.iinfo(dtype).max] if is_integer else [0, -1.5], dtype)
    model = serve(identity(dtype))
    reply = server.stub.ModelInfer(typed_request(model, dtype, x.tolist()))
    assert list(reply.raw_output_contents) == [x.tobytes()]
    assert_same_bits(model(x), x)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("int8", 128), ("int8", -129), ("int16", 32768), ("uint8", 256), ("uint16", 65536)],
)
def test_typed_values_are_range_checked(server, serve, dtype, value):
    request = typed_request(serve(identity(dtype)), dtype, [0, value])
    with refused("INVALID_ARGUMENT", '"X"', "element 1", str(value), dtype.upper()):
        server.stub.ModelInfer(request)


def test_a_request_may_have_256_mib_and_no_more(serve):
    model = serve(table_model(np.arange(1000), np.arange(1000, dtype=np.int16)))
    mib = 2**20 // 8
    expected = np.resize(np.arange(999, dtype=np.int16), 258 * mib)
    keys = expected.astype(np.int64)
    assert np.array_equal(model(keys[: 256 * mib]), expected[: 256 * mib])
    with refused("RESOURCE_EXHAUSTED", "larger than max"):
        model(keys)


def test_the_request_limit_is_a_flag(start_server, small_repository):
    server = start_server(small_repository, max_request_bytes=8000)
    assert server.look_up("small", *[1] * 1000) == [10] * 1000
    with refused("RESOURCE_EXHAUSTED", "8008", "--max-request-bytes"):
        server.look_up("small", *[1] * 1001)
    server.assert_serving()


def test_concurrent_clients_get_their_own_replies(server, serve):
    keys = np.arange(50_000)
    table = serve(table_model(keys, keys * 3))
    pool = ("MaxPool", {"kernel_shape": [2, 1], "strides": [2, 1]})
    images = serve(chain_model(between_transposes([pool]), np.uint8))
    clients, rounds = 8, 25

    def work(seed):
        rng = np.random.default_rng(seed)
        unknown = 0
        with InferenceServerClient(server.local.address) as client:
            for _ in range(rounds):
                x = rng.integers(0, 60_000, rng.integers(1, 50_000))
                y = infer(client, table.name, {"X": x})["Y"]
                assert_same_bits(y, np.where(x < len(keys), x * 3, -1))
                unknown += np.count_nonzero(x >= len(keys))
                x = rng.integers(0, 256, (2, 16, rng.integers(1, 200), 3), np.uint8)
                y = infer(client, images.name, {"X": x})["Y"]
                assert_same_bits(y, np.maximum(x[:, 0::2], x[:, 1::2]))
        return unknown

    with ThreadPoolExecutor(clients) as threads:
        unknown = sum(threads.map(work, range(clients)))
    assert table.metric("fenc_requests_total", code="OK") == clients * rounds
    assert table.metric("fenc_lookup_misses_total") == unknown
