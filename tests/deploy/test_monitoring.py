"""The dashboard, the alerts and the autoscaler's query, on a real Prometheus and real servers."""

import json
import math
import re
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pytest
import yaml
from tritonclient.grpc import InferenceServerClient

from tests.e2e.harness import refused
from tests.e2e.models import write_file
from tests.support.inference import infer
from tests.support.local_server import CLIENT, SERVER, local_server

from .local_pod import LocalPod
from .manifests import (
    CHART,
    NAME,
    NAMESPACE,
    VARIANTS,
    chart_pod,
    compose,
    load,
    mounted,
    only,
    render,
    values,
)
from .tools import daemon, fetch, free_ports, listens, run

ALERT_TESTS = Path(__file__).with_name("alert_tests.yaml")
POD = "ads-fenc-0"

# What a server gives only with a GPU. It has no room for another copy of the table.
GPU_SERIES = """\
fenc_gpu_memory_total_bytes 1000
fenc_gpu_memory_used_bytes 900
fenc_gpu_busy_seconds_total 5
fenc_pool_size_bytes{pool="gpu"} 400
fenc_pool_used_bytes{pool="gpu"} 100
fenc_pool_exhausted_total{pool="gpu"} 0
fenc_table_bytes{model="ads",version="1",table="large",device="cuda"} 200
"""
GPU_PANELS = ["GPU busy", "GPU memory", "Pools in use", "Pools exhausted"]


class Prometheus:
    def __init__(self, process, port):
        self.process = process
        self._url = f"http://127.0.0.1:{port}"

    def is_ready(self):
        return "ready to receive" in self.process.log()

    def get(self, path, **parameters):
        return json.loads(fetch(f"{self._url}/api/v1/{path}?{urlencode(parameters)}"))["data"]

    def query(self, expression):
        """The values that Grafana would draw, which leaves out NaN."""
        results = self.get("query", query=expression)["result"]
        return [value for each in results if not math.isnan(value := float(each["value"][1]))]


@contextmanager
def as_if_on_a_gpu(metrics_url):
    """Yields the address of a copy of these metrics, with GPU_SERIES and two nodes on the CPU."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            real = fetch(metrics_url).decode()
            text = re.sub(r"(?m)^(fenc_cpu_fallback_nodes.*) 0$", r"\1 2", real) + GPU_SERIES
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(text.encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def write_configuration(folder, models, target, other_target):
    """Compose's files, and beside them the job and the rules that the operator would add.

    Only that job has the other target.
    """
    for inside, source in mounted(compose(models)["prometheus"]).items():
        shutil.copy(source, folder / Path(inside).name)
    rules = only(render(VARIANTS["monitored"]), "PrometheusRule")["spec"]
    (folder / "release.yaml").write_text(yaml.safe_dump(rules))

    path = folder / "prometheus.yml"
    config = yaml.safe_load(path.read_text())
    config["global"] |= {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["rule_files"].append("release.yaml")
    (job,) = config["scrape_configs"]
    job["static_configs"] = [{"targets": [target]}]
    targets = [
        {"targets": [target], "labels": {"namespace": NAMESPACE, "pod": POD}},
        {"targets": [other_target], "labels": {"namespace": NAMESPACE}},
    ]
    config["scrape_configs"].append({"job_name": NAME, "static_configs": targets})
    path.write_text(yaml.safe_dump(config))
    return path


def send_traffic(client):
    """Runs of four keys, one of them unknown, and as many requests that fail."""
    for _ in range(20):
        infer(client, "ads", {"X": np.int64([1, 2, 3, 7])})
        with refused("INVALID_ARGUMENT"):
            infer(client, "ads", {"X": np.float32([1])})


def update_and_copy_with_a_gap(repository, copy):
    """Gives "ads" three updates that change no answer. The copy lacks the second."""
    keys = copy.with_suffix(".csv")
    keys.write_text("key\n7\n")
    for _ in range(3):
        run(CLIENT, "update", repository / "ads.onnx", "--key=key", f"--delete={keys}")
    return shutil.copytree(repository, copy, ignore=shutil.ignore_patterns("*.00000002.delta"))


@pytest.fixture(scope="module")
def prometheus(models, tmp_path_factory):
    """It has scraped a server with traffic, errors and a version that failed to load.

    The chart's job has a second replica, which is stuck at an update and seems to have a GPU.
    """
    folder = tmp_path_factory.mktemp("prometheus")
    repository = shutil.copytree(models, folder / "repository")
    stuck_repository = update_and_copy_with_a_gap(repository, folder / "stuck")
    spec = chart_pod(values(device="cpu", extraArgs=["--poll-seconds=0.1"]))
    pod = LocalPod(spec, folder, repository)
    (port,) = free_ports(1)
    with (
        pod.started(),
        InferenceServerClient(pod.address("grpc")) as client,
        local_server(stuck_repository, device="cpu") as stuck,
        as_if_on_a_gpu(stuck.metrics_url) as other,
        daemon(
            "prometheus",
            f"--config.file={write_configuration(folder, models, pod.address('metrics'), other)}",
            f"--storage.tsdb.path={folder / 'data'}",
            f"--web.listen-address=127.0.0.1:{port}",
        ) as process,
    ):
        write_file(repository / "broken.onnx", b"no model")
        prometheus = Prometheus(process, port)
        process.wait_until(lambda: listens(port) and prometheus.is_ready())

        def both_jobs_have(expression):
            return len(prometheus.query(f"sum by (job) ({expression}) > 0")) == 2

        def has_seen_traffic():
            send_traffic(client)
            return both_jobs_have("rate(fenc_requests_total{code!='OK'}[5m])")

        process.wait_until(lambda: both_jobs_have("fenc_model_load_failed{model='broken'}"))
        process.wait_until(lambda: prometheus.query("rate(fenc_gpu_busy_seconds_total[5m])"))
        process.wait_until(has_seen_traffic)
        yield prometheus


@pytest.fixture(scope="module", params=["compose", "chart"])
def installed_by(request):
    return request.param


@pytest.fixture(scope="module")
def dashboard(installed_by):
    if installed_by == "compose":
        return load("helm/fenc/monitoring/dashboard.json")
    (text,) = only(render(VARIANTS["monitored"]), "ConfigMap")["data"].values()
    return json.loads(text)


def variable(dashboard, name):
    (found,) = [each for each in dashboard["templating"]["list"] if each["name"] == name]
    return found


def panel_values(prometheus, dashboard, model):
    """For each panel's title, the values of each of its queries."""

    def query(target):
        expression = target["expr"].replace("$__rate_interval", "5m").replace("$model", model)
        return prometheus.query(expression)

    graphs = [panel for panel in dashboard["panels"] if panel["type"] != "row"]
    return {panel["title"]: list(map(query, panel["targets"])) for panel in graphs}


def test_every_query_of_the_dashboard_returns_data(prometheus, dashboard, installed_by):
    """But for those that a lone replica with no GPU has nothing for."""
    empty = ["Updates behind", "CPU fallback", *GPU_PANELS] if installed_by == "compose" else []
    for model in (variable(dashboard, "model")["allValue"], "ads"):
        panels = panel_values(prometheus, dashboard, model)
        assert [title for title, queries in panels.items() if not all(queries)] == empty


def test_the_server_has_the_names_of_the_made_up_series():
    program = SERVER.read_bytes()
    assert [
        name for name in re.findall(r"fenc_\w+", GPU_SERIES) if name.encode() not in program
    ] == []


def test_the_dashboard_shows_what_was_sent(prometheus, dashboard):
    panels = panel_values(prometheus, dashboard, "ads")
    # A rate is extrapolated, and not quite alike for every series.
    assert panels["Unknown keys by feature"] == [[pytest.approx(0.25, rel=0.1)]]
    assert panels["Batch size"][0] == [pytest.approx(4, rel=0.1)]
    assert sorted(panels["Device split"][0]) == [0, 1]
    assert panels["Last update"] == [[3]]


def test_the_dashboard_shows_the_replicas_of_its_own_job(prometheus, dashboard, installed_by):
    panels = panel_values(prometheus, dashboard, "ads")
    if installed_by == "compose":
        assert panels["Replicas by version"] == [[1]]
        return
    assert panels["Replicas by version"] == [[2]]
    assert panels["Failed loads"] == [[1, 1]]
    assert panels["Updates behind"] == [[2]]
    assert panels["Pools in use"] == [[0.25]]


def test_the_dashboard_offers_the_models(prometheus, dashboard):
    query = variable(dashboard, "model")["query"]
    selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", query).groups()
    assert prometheus.get(f"label/{label}/values", **{"match[]": selector}) == ["ads"]


def test_the_real_faults_raise_their_alerts_once_in_each_job(prometheus):
    def raised():
        labels = [alert["labels"] for alert in prometheus.get("alerts")["alerts"]]
        # A busy machine may be slow.
        return sorted(
            (each["alertname"], each["job"], each.get("model"))
            for each in labels
            if each["alertname"] != "FencHighLatency"
        )

    faults = [("FencHighErrorRate", "ads"), ("FencModelLoadFailed", "broken")]
    expected = [(alert, job, model) for alert, model in faults for job in (NAME, "fenc")]
    of_the_second = ["FencModelLoadFailed", "FencUpdateLag", "FencCpuFallback", "FencGpuMemoryLow"]
    expected += [(alert, NAME, "ads") for alert in of_the_second]
    prometheus.process.wait_until(lambda: raised() == sorted(expected))


def test_every_selector_of_the_alerts_matches_its_own_job_alone(prometheus):
    rules = only(render(VARIANTS["monitored"]), "PrometheusRule")["spec"]["groups"][0]["rules"]
    for rule in rules:
        selectors = re.findall(r"fenc_\w+(?:\{.*?\})?", rule["expr"])
        assert selectors
        for selector in selectors:
            assert prometheus.get("label/job/values", **{"match[]": selector}) == [NAME], selector


def test_the_adapters_rule_gives_the_autoscalers_metric(prometheus):
    (rule,) = load("helm/prometheus-adapter-values.yaml")["rules"]["custom"]
    autoscaler = only(render(VARIANTS["monitored"]), "HorizontalPodAutoscaler")
    name = autoscaler["spec"]["metrics"][0]["pods"]["metric"]["name"]
    (series,) = prometheus.get("series", **{"match[]": rule["seriesQuery"]})
    assert series["__name__"] == name
    assert rule["resources"]["overrides"].keys() <= series.keys()

    fields = {
        "Series": name,
        "GroupBy": "pod",
        "LabelMatchers": f'namespace="{NAMESPACE}",pod="{POD}"',
    }
    query = re.sub(r"<<\.(\w+)>>", lambda field: fields[field[1]], rule["metricsQuery"])
    (result,) = prometheus.get("query", query=query)["result"]
    assert result["metric"] == {"pod": POD}


def test_promtool_passes_the_alerts():
    assert "SUCCESS" in run("promtool", "test", "rules", ALERT_TESTS)


def test_promtool_sees_every_alert_both_fire_and_stay_quiet():
    cases = {
        (case["alertname"], "exp_alerts" in case)
        for test in yaml.safe_load(ALERT_TESTS.read_text())["tests"]
        for case in test["alert_rule_test"]
    }
    (group,) = load("helm/fenc/monitoring/alerts.yaml")["groups"]
    assert cases == {(rule["alert"], fires) for rule in group["rules"] for fires in (True, False)}


def test_the_buckets_alert_fires_for_a_replica_that_is_behind_or_silent(tmp_path):
    rules = only(render(VARIANTS["everything"]), "PrometheusRule")["spec"]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules))
    scope = {"job": NAME, "namespace": NAMESPACE, "endpoint": "bucket-metrics"}
    (alert,) = yaml.safe_load((CHART / "bucket/alerts.yaml").read_text())["groups"][0]["rules"]

    def series(metric, pod, points):
        labels = ",".join(f'{name}="{value}"' for name, value in (scope | {"pod": pod}).items())
        return {"series": f"{metric}{{{labels}}}", "values": points}

    def firing(minutes, *pods):
        summary = alert["annotations"]["summary"]
        alerts = [
            {
                "exp_labels": scope | alert["labels"] | {"pod": pod},
                "exp_annotations": {"summary": summary.replace("{{ $labels.pod }}", pod)},
            }
            for pod in pods
        ]
        return {"alertname": alert["alert"], "eval_time": f"{minutes}m", "exp_alerts": alerts}

    metric = "fenc_bucket_synced_timestamp_seconds"
    case = {
        "interval": "1m",
        "input_series": [
            series(metric, "well", "0+60x30"),
            series("up", "well", "1x30"),
            series(metric, "behind", "0x30"),
            series("up", "silent", "0x30"),
        ],
        "alert_rule_test": [firing(9), firing(14, "silent"), firing(17, "behind", "silent")],
    }
    (tmp_path / "test.yaml").write_text(
        yaml.safe_dump({"rule_files": ["rules.yaml"], "tests": [case]})
    )
    assert "SUCCESS" in run("promtool", "test", "rules", tmp_path / "test.yaml")
