"""The ways to call a model that has the one input x and the one output y."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection

import numpy as np
from tritonclient.grpc import InferenceServerClient
from tritonclient.utils import np_to_triton_dtype, serialize_byte_tensor, triton_to_np_dtype

from tests.support.inference import TIMEOUT_SECONDS, Array, infer

JSON_LENGTH = "Inference-Header-Content-Length"

Call = Callable[[str, Array], Array]  # From a model's name and x, to y.
Request = tuple[bytes, dict[str, str]]  # A body and its headers.


@dataclass(frozen=True)
class Addresses:
    grpc: str
    http: str


@contextmanager
def _grpc(addresses: Addresses) -> Iterator[Call]:
    # By default, a process's channels to one address share a connection.
    own_connection = [("grpc.use_local_subchannel_pool", 1)]
    with InferenceServerClient(addresses.grpc, channel_args=own_connection) as client:
        yield lambda model, x: infer(client, model, {"x": x})["y"]


def _input(x: Array, **more: object) -> dict[str, object]:
    return {"name": "x", "datatype": np_to_triton_dtype(x.dtype), "shape": x.shape, **more}


def _as_json(x: Array) -> Request:
    """JSON cannot hold a file, so that is the whole body. Only the reply is then JSON."""
    if x.dtype == object:
        [file] = x
        return file, {"Content-Type": "image/png" if file.startswith(b"\x89PNG") else "image/jpeg"}
    return json.dumps({"inputs": [_input(x, data=x.tolist())]}).encode(), {}


def _as_binary(x: Array) -> Request:
    data = serialize_byte_tensor(x).item() if x.dtype == object else x.tobytes()
    inputs = [_input(x, parameters={"binary_data_size": len(data)})]
    head = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}}).encode()
    return head + data, {JSON_LENGTH: str(len(head))}


@contextmanager
def _http(encode: Callable[[Array], Request], addresses: Addresses) -> Iterator[Call]:
    def call(model: str, x: Array) -> Array:
        connection.request("POST", f"/v2/models/{model}/infer", *encode(x))
        response = connection.getresponse()
        body = response.read()
        if response.status != 200:
            raise RuntimeError(f"status {response.status}: {body!r}")
        length = int(response.getheader(JSON_LENGTH, len(body)))
        [y] = json.loads(body[:length])["outputs"]
        dtype = triton_to_np_dtype(y["datatype"])
        flat = np.array(y["data"], dtype) if "data" in y else np.frombuffer(body[length:], dtype)
        return flat.reshape(y["shape"])

    with closing(HTTPConnection(addresses.http, timeout=TIMEOUT_SECONDS)) as connection:
        yield call


@dataclass(frozen=True)
class Way:
    name: str
    connect: Callable[[Addresses], AbstractContextManager[Call]]
    one_file: bool = False  # A request cannot hold more.


WAYS = [
    Way("gRPC", _grpc),
    Way("HTTP in JSON", partial(_http, _as_json), one_file=True),
    Way("HTTP in binary", partial(_http, _as_binary)),
]
