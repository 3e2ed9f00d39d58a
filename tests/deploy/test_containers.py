"""The containers' arguments and probes, on the real server."""

import shutil
import time

import grpc
import numpy as np
import pytest
from tritonclient.grpc import InferenceServerClient

from tests.e2e.harness import assert_mentions
from tests.e2e.models import small_table, write_file
from tests.e2e.test_client_command import CLIENT
from tests.support.inference import infer
from tests.support.scrape import Scrape

from .local_pod import LocalPod, on_cpu
from .manifests import VARIANTS, chart_pod, kserve_pod, load, values
from .tools import attempt, daemon, free_ports, listens, run, self_signed


def assert_serves(address):
    with InferenceServerClient(address) as client:
        assert infer(client, "ads", {"X": np.int64([3, 7])})["Y"].tolist() == [30, -1]


@pytest.fixture(scope="module")
def credentials(tmp_path_factory):
    folder = tmp_path_factory.mktemp("credentials")
    self_signed(folder, "server")
    self_signed(folder, "client")
    (folder / "token").write_text("our-token\n")
    return folder


@pytest.fixture(scope="module")
def secrets(credentials, models, tmp_path_factory):
    """The variants' Secrets. The one named "store" opens an S3 server that holds the models."""
    files = {path.name: path.read_bytes() for path in credentials.iterdir()}
    root = tmp_path_factory.mktemp("store")
    shutil.copytree(models, root / "bucket/models")
    (port,) = free_ports(1)
    command = [
        "rclone",
        "serve",
        "s3",
        f"--addr=127.0.0.1:{port}",
        "--auth-key=reader,password",
        root,
    ]
    with daemon(*command) as store:
        store.wait_until(lambda: listens(port))
        yield {
            "server": {"tls.crt": files["server.crt"], "tls.key": files["server.key"]},
            "clients": {"ca.crt": files["client.crt"]},
            "tokens": {"tokens": files["token"]},
            "store": {
                "RCLONE_S3_PROVIDER": b"Other",
                "RCLONE_S3_ENDPOINT": f"http://127.0.0.1:{port}".encode(),
                "RCLONE_S3_ACCESS_KEY_ID": b"reader",
                "RCLONE_S3_SECRET_ACCESS_KEY": b"password",
            },
        }


@pytest.fixture
def initialised(tmp_path, models, secrets):
    """initialised(values) is the chart's pod, once its init containers have run."""

    def initialise(chart_values):
        pod = LocalPod(chart_pod(chart_values), tmp_path, models, secrets)
        for container in pod.spec.get("initContainers", []):
            run(*pod.command(container), env=pod.environment(container))
        return pod

    return initialise


@pytest.mark.parametrize("variant", ["cpu", "config-map", "object-store"])
def test_a_pod_passes_its_probes_and_serves(initialised, variant):
    pod = initialised(VARIANTS[variant])
    with pod.started():
        assert pod.passes("livenessProbe")
        assert_serves(pod.address("grpc"))
        metrics = Scrape(f"http://{pod.address('metrics')}/metrics")
        assert metrics.total("fenc_requests_total", model="ads", code="OK") == 1


@pytest.mark.parametrize(
    ("variant", "needs"),
    [("tls", ["tls"]), ("token", ["token"]), ("everything", ["tls", "certificate", "token"])],
)
def test_probes_need_no_credentials_but_clients_do(initialised, credentials, variant, needs):
    flags = {
        "tls": [f"--ca-cert={credentials}/server.crt"],
        "certificate": [f"--cert={credentials}/client.crt", f"--key={credentials}/client.key"],
        "token": [f"--token-file={credentials}/token"],
    }
    pod = initialised(VARIANTS[variant])

    def list_models(without=None):
        given = [flag for need in needs if need != without for flag in flags[need]]
        return attempt(CLIENT, f"--url={pod.address('grpc')}", *given, "models")

    with pod.started():
        assert pod.passes("livenessProbe")
        assert_mentions(list_models().stdout, "ads", "READY")
        for need in needs:
            assert list_models(without=need).returncode == 1


def test_by_default_a_missing_gpu_is_an_error(initialised):
    pod = initialised(VARIANTS["gpu"])
    result = attempt(*pod.command(pod.spec["containers"][0]))
    assert result.returncode == 1
    assert "--device cuda" in result.stderr


def test_a_pod_without_models_is_live_but_unready(tmp_path):
    pod = LocalPod(chart_pod(VARIANTS["cpu"]), tmp_path, models=tmp_path)
    with pod.started(until="livenessProbe") as server:
        server.wait_until(lambda: "no model to serve" in server.log())
        assert not pod.passes("readinessProbe")
        write_file(tmp_path / "ads.onnx", small_table())
        server.wait_until(lambda: pod.passes("readinessProbe"))


def test_a_pod_drains_and_stops_within_the_grace_period(initialised):
    shutdown = {"drainDelaySeconds": 3, "exitTimeoutSeconds": 1}
    pod = initialised(values(device="cpu", shutdown=shutdown))
    with pod.started() as server, grpc.insecure_channel(pod.address("grpc")) as channel:
        # A call that its client never ends.
        watch = channel.unary_stream("/grpc.health.v1.Health/Watch")(b"")
        next(watch)
        start = time.monotonic()
        server.process.terminate()
        server.wait_until(lambda: not pod.passes("readinessProbe"))
        assert pod.passes("livenessProbe")
        assert_serves(pod.address("grpc"))
        assert server.process.wait(60) == 0
        seconds = time.monotonic() - start
    assert shutdown["drainDelaySeconds"] <= seconds < pod.spec["terminationGracePeriodSeconds"]


def test_the_kserve_runtime_passes_its_probes_and_serves(tmp_path, models):
    pod = LocalPod(kserve_pod(), tmp_path, models)
    (container,) = pod.spec["containers"]
    on_cpu(container)
    with pod.started():
        assert pod.passes("livenessProbe")
        assert_serves(pod.address("h2c"))
        announced = load("kserve/serving-runtime.yaml")["spec"]["annotations"]
        port = pod.ports[int(announced["prometheus.io/port"])]
        metrics = Scrape(f"http://127.0.0.1:{port}{announced['prometheus.io/path']}")
        assert metrics.total("fenc_requests_total", model="ads", code="OK") == 1
    flags = dict(argument.split("=") for argument in container["args"])
    shutdown = int(flags["--drain-delay-seconds"]) + int(flags["--exit-timeout-secs"])
    assert shutdown < pod.spec["terminationGracePeriodSeconds"]


def test_the_shared_memory_job_runs(tmp_path, models):
    pod = LocalPod(load("shared-memory.yaml")["spec"]["template"]["spec"], tmp_path, models)
    (sidecar,), (client,) = pod.spec["initContainers"], pod.spec["containers"]
    (shared,) = client["volumeMounts"]
    assert shared in sidecar["volumeMounts"]
    on_cpu(sidecar)
    probe = pod.command(sidecar, sidecar["startupProbe"]["exec"]["command"])
    with daemon(*pod.command(sidecar)) as server:
        server.wait_until(lambda: attempt(*probe).returncode == 0)
        run(*pod.command(client))
        metrics = Scrape(f"http://127.0.0.1:{pod.ports[8002]}/metrics")
        assert metrics.total("fenc_lookup_keys_total", model="ads") > 1_000_000
