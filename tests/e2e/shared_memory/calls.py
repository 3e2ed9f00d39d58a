"""Requests whose tensors may lie in regions, and the bytes that they carry."""

from contextlib import contextmanager

import grpc
import numpy as np
from tritonclient.grpc.service_pb2 import ModelInferRequest

from bench.serving.calls import point_at

from ..harness import refused

TIMEOUT = 60
KEYS, VALUES = np.int64([3, 7, 1]).tobytes(), np.int64([30, -1, 10]).tobytes()
UNTOUCHED = b"\xaa"
BLANK = UNTOUCHED * len(VALUES)
MANY = 100_000  # Repeats of KEYS: enough for a request to be shared among threads.


def add_input(request, name, datatype, shape, data):
    """`data` is the bytes themselves, or a place: a region's name, an offset and a size."""
    port = request.inputs.add(name=name, datatype=datatype, shape=shape)
    if isinstance(data, bytes):
        request.raw_input_contents.append(data)
    else:
        point_at(port, *data)


def make_request(source, target=None, model="small", datatype="INT64", shape=(3,)):
    request = ModelInferRequest(model_name=model)
    add_input(request, "X", datatype, shape, source)
    if target:
        point_at(request.outputs.add(name="Y"), *target)
    return request


def send(server, request):
    return server.stub.ModelInfer(request, timeout=TIMEOUT)


def call(server, *places, **options):
    return list(send(server, make_request(*places, **options)).raw_output_contents)


@contextmanager
def refused_in_confidence(code, *words):
    """As `refused`, and the message gives away no key, path or address."""
    with refused(code, *words):
        try:
            yield
        except Exception as error:
            message = error.details() if isinstance(error, grpc.RpcError) else error.message()
            for secret in ("fenc_test_", "/dev/shm", "0x7"):
                assert secret not in message
            raise
