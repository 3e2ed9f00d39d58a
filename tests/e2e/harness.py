"""A server with its clients, and the assertions that the tests share."""

import importlib
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import grpc
import numpy as np
import pytest
from tritonclient.grpc import InferenceServerClient, service_pb2_grpc
from tritonclient.utils import InferenceServerException

from tests.support.inference import infer, plan_of
from tests.support.local_server import ROOT, SERVER, local_server
from tests.support.scrape import Scrape

TOOLS_PATH = f"{ROOT}/.tools/bin:{ROOT}/.tools/conda/bin"
PYTORCH_PACKAGES = ROOT / ".tools/pytorch/lib/python{}.{}/site-packages".format(*sys.version_info)


class Server:
    """`client` is tritonclient; `stub` sends what tritonclient would refuse to."""

    def __init__(self, repository, local, client, channel):
        self.repository = repository
        self.local = local
        self.client = client
        self.channel = channel
        self.stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)

    def index(self):
        models = self.client.get_model_repository_index().models
        return [(model.name, model.version, model.state) for model in models]

    def reasons(self):
        return " ".join(model.reason for model in self.client.get_model_repository_index().models)

    def metrics(self):
        return Scrape(self.local.metrics_url)

    def look_up(self, model, *keys):
        return infer(self.client, model, {"X": np.array(keys, np.int64)})["Y"].tolist()

    def assert_serving(self):
        assert self.look_up("small", 3, 7, 1) == [30, -1, 10]


@contextmanager
def connected_server(repository, **options):
    with (
        local_server(repository, **options) as local,
        InferenceServerClient(local.address) as client,
        grpc.insecure_channel(local.address) as channel,
    ):
        yield Server(repository, local, client, channel)


class Served:
    """A loaded model. Calling it maps the input X to the output Y."""

    def __init__(self, server, name):
        self.server = server
        self.name = name

    def __call__(self, x):
        return self.run({"X": x})["Y"]

    def run(self, inputs):
        return infer(self.server.client, self.name, inputs)

    def plan(self):
        return plan_of(self.server.client, self.name)

    def steps(self):
        return steps_of(self.plan())

    def metric(self, name, **labels):
        return self.server.metrics().total(name, model=self.name, **labels)


@contextmanager
def refused(code, *words):
    """The block must fail with this gRPC status (or one of these), and all the words."""
    with pytest.raises((InferenceServerException, grpc.RpcError)) as raised:
        yield
    error = raised.value
    raw = isinstance(error, grpc.RpcError)
    status, message = (error.code(), error.details()) if raw else (error.status(), error.message())
    codes = [code] if isinstance(code, str) else code
    assert str(status).removeprefix("StatusCode.") in codes, message
    assert_mentions(message, *words)


def assert_mentions(text, *words):
    for word in words:
        assert word in text


def assert_same_bits(actual, expected):
    """Unlike ==, this tells -0.0 from 0.0."""
    np.testing.assert_array_equal(actual, expected, strict=True)
    assert actual.tobytes() == expected.tobytes()


def steps_of(plan):
    return [(step["kind"], step["device"]) for step in plan["steps"]]


def operator_table():
    command = [SERVER, "--list-operators"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


def missing(what):
    """CI has everything, so there a skip would hide a broken set-up."""
    reason = f"{what} is missing; scripts/setup --tests installs it"
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def import_package(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        missing(name)


def find_tool(name):
    """A program that scripts/setup installs, and never the machine's own."""
    return shutil.which(name, path=TOOLS_PATH) or missing(name)
