"""Servers for the tests. Most tests load their models into one shared server for each device."""

import json
import os
import shutil
import sys
from contextlib import ExitStack
from itertools import count

import pytest

from tests.support.local_server import ROOT, run_server, why_no_gpu

from .credentials import TOKEN, make_pki
from .harness import PYTORCH_PACKAGES, Served, connected_server, import_package
from .models import small_table, write_model

# gRPC would send even loopback calls to an http_proxy.
os.environ["no_grpc_proxy"] = "127.0.0.1"  # noqa: SIM112
os.environ["no_proxy"] = f"127.0.0.1,{os.environ.get('no_proxy', '')}"

# The servers of the tests must send no traces to a collector of the machine's.
for variable in [name for name in os.environ if name.startswith("OTEL_")]:
    del os.environ[variable]

# PyPI's ONNX Runtime, which some tests compare with, would report to its makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# For the Pythons that tests start, such as Spark's and Ray's workers.
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(ROOT / "build/python"), os.environ.get("PYTHONPATH")])
)

MODEL_NUMBERS = count()


@pytest.fixture(scope="session")
def small_repository(tmp_path_factory):
    """Holds the model "small". Tests must not change it."""
    repository = tmp_path_factory.mktemp("small")
    write_model(repository, "small", small_table())
    return repository


@pytest.fixture(scope="session")
def no_gpu_reason(small_repository):
    return why_no_gpu(small_repository)


@pytest.fixture(scope="session")
def gpu(no_gpu_reason):
    if no_gpu_reason is None:
        return
    if os.environ.get("FENC_REQUIRE_GPU", "0") not in ("", "0"):
        pytest.fail(f"FENC_REQUIRE_GPU is set, but {no_gpu_reason}", pytrace=False)
    pytest.skip(f"no GPU: {no_gpu_reason}")


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture(scope="session")
def server(device, small_repository, tmp_path_factory):
    repository = shutil.copytree(small_repository, tmp_path_factory.mktemp(device) / "models")
    options = {"device": device, "workers": 4, "allow_model_control": True, "poll_seconds": 0}
    with connected_server(repository, **options) as server:
        assert server.local.device.startswith(device)
        yield server


@pytest.fixture(scope="session")
def cpu_server(small_repository):
    """Serves "small" with default flags, for what does not depend on the device."""
    with connected_server(small_repository, device="cpu") as server:
        yield server


@pytest.fixture
def serve(server):
    """serve(model, **settings) loads a model into the shared server, for this test alone."""
    names = []

    def load(model, *, name=None, beside=None, **settings):
        """`beside` is called with the model's folder, to put more files in it."""
        names.append(name or f"model_{next(MODEL_NUMBERS)}")
        folder = write_model(server.repository, names[-1], model, **settings)
        if beside:
            beside(folder)
        server.client.load_model(names[-1])
        return Served(server, names[-1])

    yield load
    for name in set(names):
        server.client.unload_model(name)
        shutil.rmtree(server.repository / name)
    server.assert_serving()


@pytest.fixture
def gpu_plan(tmp_path):
    """gpu_plan(model) is what --check --device cuda says of it, which needs no GPU."""

    def check(model):
        write_model(tmp_path / "checked", "checked", model)
        result = run_server(tmp_path / "checked", check=True, device="cuda", format="json")
        assert result.returncode == 0, result.stdout + result.stderr
        (plan,) = json.loads(result.stdout)["models"]
        return plan

    return check


@pytest.fixture(scope="session")
def at_session_end():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start_server(at_session_end):
    """start_server(repository, **options) starts a CPU server for this test alone."""
    started = []

    def start(repository, **options):
        server = connected_server(repository, **{"device": "cpu", **options})
        started.append(at_session_end.enter_context(server))
        return started[-1]

    yield start
    # Stopping can take two seconds, so the exit codes are collected later.
    for server in started:
        server.client.close()
        server.channel.close()
        server.local.process.terminate()


@pytest.fixture(params=["sorted", "hash"])
def index(request):
    return request.param


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    return make_pki(tmp_path_factory.mktemp("pki"))


@pytest.fixture(scope="module")
def token_file(pki):
    (pki / "token").write_bytes(f"\ufeff# Ours\r\n{TOKEN}\r\n".encode())
    return pki / "token"


@pytest.fixture(scope="module")
def torch():
    """The environment's own if it has one, or else the one that scripts/setup installs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [*sys.path, str(PYTORCH_PACKAGES)])
        yield import_package("torch")
