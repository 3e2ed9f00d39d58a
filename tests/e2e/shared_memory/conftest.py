"""A server that allows shared memory, and regions that are registered with it."""

from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
from onnx import helper

from tests.support.onnx_models import chain_model, label_encoder, make_model, tensor

from ..harness import connected_server
from ..models import small_table, two_tables, write_model
from ..test_strings import strings
from .memory import CudaMemory, SystemMemory


def reshape_model():
    inputs = [tensor("X", np.int64, ["N"]), tensor("shape", np.int64, [2])]
    node = helper.make_node("Reshape", ["X", "shape"], ["Y"])
    return make_model([node], inputs, [tensor("Y", np.int64, ["H", "W"])])


def cities_model():
    node = label_encoder("X", "Y", strings(b"JFK", b"SFO"), strings(b"New York", b""), b"?")
    return make_model([node], [tensor("X", object, ["N"])], [tensor("Y", object, ["N"])])


@pytest.fixture(scope="module")
def server(device, tmp_path_factory):
    repository = tmp_path_factory.mktemp("shared")
    write_model(repository, "small", small_table())
    write_model(repository, "two", two_tables())
    write_model(repository, "reshape", reshape_model())
    write_model(repository, "cities", cities_model())
    write_model(repository, "transpose", chain_model([("Transpose", {})], np.int64, rank=2))
    with connected_server(repository, device=device, allow_shared_memory=True) as server:
        yield server


@contextmanager
def regions_of(server, kind):
    with ExitStack() as stack:

        def make(contents, registered=True):
            memory = kind(server.client, contents)
            stack.callback(memory.destroy)
            stack.callback(memory.unregister)
            if registered:
                memory.register()
            return memory

        yield make
    server.assert_serving()


@pytest.fixture
def system_region(server):
    with regions_of(server, SystemMemory) as make:
        yield make


@pytest.fixture
def cuda_region(server, device):
    if device != "cuda":
        pytest.skip("CUDA shared memory needs a server on a GPU")
    with regions_of(server, CudaMemory) as make:
        yield make


@pytest.fixture(params=["system", "cuda"])
def region(request, server):
    """region(contents) makes and registers a region, of each kind in turn."""
    return request.getfixturevalue(f"{request.param}_region")
