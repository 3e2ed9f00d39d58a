"""The dashboard, the alerts and the autoscaler's query, on a real Prometheus and a real server."""

import json
import math
import re
import shutil
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pytest
import yaml
from tritonclient.grpc import InferenceServerClient

from tests.e2e.harness import refused
from tests.e2e.models import write_file
from tests.support.inference import infer

from .local_pod import LocalPod
from .manifests import (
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


def write_configuration(folder, models, target):
    """Compose's files, and beside them the job and the rules that the operator would add."""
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
    targets = [{"targets": [target], "labels": {"namespace": NAMESPACE, "pod": POD}}]
    config["scrape_configs"].append({"job_name": NAME, "static_configs": targets})
    path.write_text(yaml.safe_dump(config))
    return path


def send_traffic(client):
    """Runs of four keys, one of them unknown, and as many requests that fail."""
    for _ in range(20):
        infer(client, "ads", {"X": np.int64([1, 2, 3, 7])})
        with refused("INVALID_ARGUMENT"):
            infer(client, "ads", {"X": np.float32([1])})


@pytest.fixture(scope="module")
def prometheus(models, tmp_path_factory):
    """It has scraped a server with traffic, errors and a version that failed to load."""
    folder = tmp_path_factory.mktemp("prometheus")
    repository = shutil.copytree(models, folder / "repository")
    spec = chart_pod(values(device="cpu", extraArgs=["--poll-seconds=0.1"]))
    pod = LocalPod(spec, folder, repository)
    (port,) = free_ports(1)
    with (
        pod.started(),
        InferenceServerClient(pod.address("grpc")) as client,
        daemon(
            "prometheus",
            f"--config.file={write_configuration(folder, models, pod.address('metrics'))}",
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

        process.wait_until(lambda: both_jobs_have("fenc_model_load_failed"))
        process.wait_until(has_seen_traffic)
        yield prometheus


@pytest.fixture(scope="module", params=["compose", "chart"])
def dashboard(request):
    if request.param == "compose":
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

    return {panel["title"]: list(map(query, panel["targets"])) for panel in dashboard["panels"]}


def test_every_query_of_the_dashboard_returns_data(prometheus, dashboard):
    for model in (variable(dashboard, "model")["allValue"], "ads"):
        panels = panel_values(prometheus, dashboard, model)
        assert [title for title, queries in panels.items() if not all(queries)] == []


def test_the_dashboard_shows_what_was_sent(prometheus, dashboard):
    panels = panel_values(prometheus, dashboard, "ads")
    # A rate is extrapolated, and not quite alike for every series.
    assert panels["Unknown keys by feature"] == [[pytest.approx(0.25, rel=0.1)]]
    assert panels["Batch size"][0] == [pytest.approx(4, rel=0.1)]
    assert sorted(panels["Device split"][0]) == [0, 1]
    # One, although two jobs scrape the server.
    assert panels["Failed loads"] == [[1]]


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
    prometheus.process.wait_until(lambda: raised() == expected)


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
