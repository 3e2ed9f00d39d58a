"""tritonclient and KServe's client, unmodified, used as their own documentation shows."""

import asyncio
import json
import queue
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from tritonclient.grpc import InferenceServerClient, InferInput, InferRequestedOutput, aio

from bench.serving.regions import registered_region
from bench.serving.results import CUDA, SYSTEM
from tests.support.inference import infer, to_inputs
from tests.support.local_server import ROOT

from .harness import assert_mentions, connected_server, missing
from .models import small_table, write_model
from .test_strings import string_table

KEYS, VALUES = np.int64([3, 7, 1]), [30, -1, 10]
TIMEOUT = 60

# KServe and tritonclient define the same protobuf messages, so they cannot share a process.
KSERVE_SCRIPT = """
import asyncio, json, sys
import grpc, numpy as np
from kserve import InferenceGRPCClient, InferInput, InferRequest

async def call(client, model, datatype, data):
    tensor = InferInput("X", [len(data)], datatype, data=data if isinstance(data, list) else None)
    if not isinstance(data, list):
        tensor.set_data_from_numpy(data)
    request = InferRequest(model, [tensor], request_id="r-17")
    raw = bool(request.to_grpc().raw_input_contents)
    try:
        reply = await client.infer(request)
    except grpc.RpcError as error:
        return error.code().name
    return [raw, reply.id, reply.outputs[0].as_numpy().tolist()]

async def main():
    async with InferenceGRPCClient(sys.argv[1]) as client:
        print(json.dumps({
            "health": [await client.is_server_live(), await client.is_server_ready()],
            "models": [await client.is_model_ready(name) for name in ("small", "absent")],
            "typed": await call(client, "small", "INT64", [3, 7, 1]),
            "raw": await call(client, "small", "INT64", np.int64([3, 7, 1])),
            "typed text": await call(client, "airports", "BYTES", ["LGA", "JFK"]),
            "raw text": await call(client, "airports", "BYTES", np.array([b"LGA", b"JFK"], object)),
            "absent": await call(client, "absent", "INT64", [1]),
        }))

asyncio.run(main())
"""

KSERVE_REST_SCRIPT = """
import asyncio, json, sys
import numpy as np
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig

async def call(client, url, model, datatype, data, binary):
    tensor = InferInput("X", [len(data)], datatype)
    tensor.set_data_from_numpy(data, binary_data=binary)
    reply = await client.infer(url, InferRequest(model, [tensor], request_id="r-17"), model)
    return [reply.id, reply.outputs[0].as_numpy().tolist()]

async def main(url):
    client = InferenceRESTClient(RESTConfig(protocol="v2"))
    print(json.dumps([
        await client.is_server_live(url),
        await client.is_server_ready(url),
        await client.is_model_ready(url, "small"),
        await call(client, url, "small", "INT64", np.int64([3, 7, 1]), False),
        await call(client, url, "small", "INT64", np.int64([3, 7, 1]), True),
        await call(client, url, "airports", "BYTES", np.array([b"LGA", b"JFK"], object), False),
    ]))

asyncio.run(main(sys.argv[1]))
"""


@pytest.fixture(scope="module")
def unix_socket(device):
    # pytest's own folders can be longer than a socket's path may be.
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, f"{device}.sock")


@pytest.fixture(scope="module")
def server(device, tmp_path_factory, unix_socket):
    repository = tmp_path_factory.mktemp("stock")
    write_model(repository, "small", small_table())
    write_model(repository, "airports", string_table([b"JFK", b"LGA"]))
    options = {
        "device": device,
        "allow_shared_memory": True,
        "unix_socket": unix_socket,
        "http_port": 0,
    }
    with connected_server(repository, **options) as server:
        yield server


def test_tritonclient_waiting_and_with_a_callback(server):
    inputs = to_inputs({"X": KEYS})
    assert server.client.infer("small", inputs).as_numpy("Y").tolist() == VALUES
    answers = queue.Queue()
    server.client.async_infer("small", inputs, lambda result, error: answers.put(result or error))
    assert answers.get(timeout=TIMEOUT).as_numpy("Y").tolist() == VALUES


def test_tritonclient_over_a_unix_socket(server, unix_socket):
    with InferenceServerClient(f"unix:{unix_socket}") as client:
        assert client.is_server_ready()
        assert infer(client, "small", {"X": KEYS})["Y"].tolist() == VALUES


def test_tritonclient_streaming(server):
    answers = queue.Queue()
    with InferenceServerClient(server.local.address) as client:
        client.start_stream(lambda result, error: answers.put(result or error), TIMEOUT)
        for i, model in enumerate(["small", "absent", "small"]):
            client.async_stream_infer(model, to_inputs({"X": KEYS[i:]}), request_id=f"call-{i}")
        client.stop_stream()
    first, error, last = answers.queue
    assert (first.get_response().id, first.as_numpy("Y").tolist()) == ("call-0", VALUES)
    assert_mentions(error.message(), "call-1", "absent")
    assert (last.get_response().id, last.as_numpy("Y").tolist()) == ("call-2", VALUES[2:])


def test_tritonclient_with_asyncio(server):
    inputs = [to_inputs({"X": key}) for key in KEYS.reshape(-1, 1)]

    async def requests():
        for each in inputs:
            yield {"model_name": "small", "inputs": each}

    async def call():
        async with aio.InferenceServerClient(server.local.address) as client:
            unary = await asyncio.gather(*(client.infer("small", each) for each in inputs))
            return unary, [result async for result, _ in client.stream_infer(requests(), TIMEOUT)]

    for results in asyncio.run(call()):
        assert [result.as_numpy("Y").item() for result in results] == VALUES


@pytest.mark.parametrize("path", [SYSTEM, CUDA])
def test_tritonclient_with_shared_memory(server, device, path):
    if (path, device) == (CUDA, "cpu"):
        pytest.skip("CUDA shared memory needs a server on a GPU")
    with (
        registered_region(server.client, path, KEYS.nbytes) as keys,
        registered_region(server.client, path, KEYS.nbytes) as values,
    ):
        keys.write([KEYS])
        source, target = InferInput("X", KEYS.shape, "INT64"), InferRequestedOutput("Y")
        source.set_shared_memory(keys.name, KEYS.nbytes)
        target.set_shared_memory(values.name, KEYS.nbytes)
        output = server.client.infer("small", [source], outputs=[target]).get_output("Y")
        assert (output.datatype, output.shape) == ("INT64", [len(KEYS)])
        assert values.read(KEYS).tolist() == VALUES


def run_kserve(script, address):
    python = ROOT / ".tools/kserve/bin/python"
    if not python.exists():
        missing("KServe's client")
    return json.loads(subprocess.check_output([python, "-c", script, address], timeout=120))


def test_kserve_over_http(server):
    answers = run_kserve(KSERVE_REST_SCRIPT, f"http://{server.local.http_address}")
    assert answers == [True, True, True, ["r-17", VALUES], ["r-17", VALUES], ["r-17", [1, 0]]]


def test_kserve(server):
    assert run_kserve(KSERVE_SCRIPT, server.local.address) == {
        "health": [True, True],
        "models": [True, False],
        "typed": [False, "r-17", VALUES],
        "raw": [True, "r-17", VALUES],
        "typed text": [False, "r-17", [1, 0]],
        "raw text": [True, "r-17", [1, 0]],
        "absent": "NOT_FOUND",
    }
