"""The containers' arguments and probes, on the real server."""

import json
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

from .bucket import Bucket
from .local_pod import LocalPod, on_cpu
from .manifests import CLAIM, VARIANTS, chart_pod, compose, kserve_pod, load, mounted, values
from .tools import attempt, daemon, fetch, run, self_signed


def assert_serves(address):
    with InferenceServerClient(address) as client:
        assert infer(client, "ads", {"X": np.int64([3, 7])})["Y"].tolist() == [30, -1]


def assert_serves_http(address):
    request = {"inputs": [{"name": "X", "datatype": "INT64", "shape": [2], "data": [3, 7]}]}
    reply = fetch(f"http://{address}/v2/models/ads/infer", json.dumps(request).encode())
    assert json.loads(reply)["outputs"][0]["data"] == [30, -1]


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
    with Bucket(tmp_path_factory.mktemp("store")) as bucket:
        bucket.put(models, "ads.onnx")
        yield {
            "server": {"tls.crt": files["server.crt"], "tls.key": files["server.key"]},
            "clients": {"ca.crt": files["client.crt"]},
            "tokens": {"tokens": files["token"]},
            "store": bucket.secret(),
        }


@pytest.fixture
def initialised(tmp_path, models, secrets):
    """initialised(values) is the chart's pod, once its init containers have run."""

    def initialise(chart_values):
        pod = LocalPod.of_chart(chart_values, tmp_path, models, secrets)
        pod.initialise()
        return pod

    return initialise


@pytest.mark.parametrize("variant", ["cpu", "config-map", "object-store"])
def test_a_pod_passes_its_probes_and_serves(initialised, variant):
    pod = initialised(VARIANTS[variant])
    with pod.started():
        assert pod.passes("livenessProbe")
        assert_serves(pod.address("grpc"))
        assert_serves_http(pod.address("http"))
        metrics = Scrape(f"http://{pod.address('metrics')}/metrics")
        assert metrics.total("fenc_requests_total", model="ads", code="OK") == 2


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
        # KServe's URL leads to the first port.
        assert_serves_http(pod.address(container["ports"][0]["name"]))
        announced = load("kserve/serving-runtime.yaml")["spec"]["annotations"]
        port = pod.ports[int(announced["prometheus.io/port"])]
        metrics = Scrape(f"http://127.0.0.1:{port}{announced['prometheus.io/path']}")
        assert metrics.total("fenc_requests_total", model="ads", code="OK") == 2
    flags = dict(argument.split("=") for argument in container["args"])
    shutdown = int(flags["--drain-delay-seconds"]) + int(flags["--exit-timeout-secs"])
    assert shutdown < pod.spec["terminationGracePeriodSeconds"]


@pytest.mark.parametrize("files", [[], ["compose.gpu.yaml"]], ids=["cpu", "gpu"])
def test_compose_publishes_ports_that_serve(tmp_path, models, files):
    service = compose(models, *files)["fenc"]
    (target,) = mounted(service)
    # Compose leaves these two at the server's defaults, which may be taken here.
    arguments = [*service["command"], "--grpc-port=8001", "--metrics-port=8002"]
    container = {"args": arguments, "volumeMounts": [{"name": "models", "mountPath": target}]}
    if files:
        on_cpu(container)
    pod = LocalPod({"volumes": [{"name": "models", **CLAIM["volume"]}]}, tmp_path, models)
    published = {port["published"]: pod.ports[port["target"]] for port in service["ports"]}
    with daemon(*pod.command(container)) as server:
        describe = [CLIENT, f"--url=127.0.0.1:{published['8001']}", "describe", "ads"]
        server.wait_until(lambda: attempt(*describe).returncode == 0)
        assert_serves(f"127.0.0.1:{published['8001']}")
        assert_serves_http(f"127.0.0.1:{published['8000']}")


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
