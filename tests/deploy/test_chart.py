"""What Helm makes of good and bad values."""

import json
import re

import pytest
import yaml

from tests.e2e.harness import assert_mentions
from tests.support.local_server import ROOT, SERVER

from .manifests import (
    CHART,
    CLAIM,
    MONITORED,
    NAME,
    OBJECT_STORE,
    PROMETHEUS,
    VARIANTS,
    chart_pod,
    load,
    only,
    render,
    template,
    values,
)
from .tools import DEPLOY, run


@pytest.mark.parametrize("variant", VARIANTS)
def test_helm_lint(variant, tmp_path):
    (tmp_path / "values.json").write_text(json.dumps(VARIANTS[variant]))
    report = run("helm", "lint", "--strict", CHART, f"--values={tmp_path / 'values.json'}")
    assert "0 chart(s) failed" in report


MISTAKES = {
    "no image": ({"models": CLAIM}, ["image.repository"]),
    "no models": (values(models={}), ["models.volume", "models.configMap"]),
    "two sources": (
        values(models=CLAIM | {"configMap": "models"}),
        ["models.configMap and models.volume"],
    ),
    "credentials alone": (
        values(models=CLAIM | {"objectStore": {"secretName": "store"}}),
        ["objectStore.secretName", "objectStore.source"],
    ),
    "a secret in the source": (
        values(models={"objectStore": {"source": ":s3,secret_access_key=hush:bucket"}}),
        ["secret_access_key", "secretName"],
    ),
    "no interval": (values(models={"objectStore": {"intervalSeconds": 0}}), ["intervalSeconds"]),
    "unknown key": (values(replicaCount=3), ["replicaCount"]),
    "unknown nested key": (values(tls={"secret": "server"}), ["/tls", "'secret'"]),
    "unknown device": (values(device="gpu"), ["/device", "cuda"]),
    "numeric tag": (values(image={"repository": "fenc", "tag": 1.10}), ["/image/tag", "string"]),
    "negative delay": (values(shutdown={"drainDelaySeconds": -1}), ["drainDelaySeconds"]),
    "a GPU for the CPU": (
        values(device="cpu", resources={"limits": {"nvidia.com/gpu": 1}}),
        ["device is cpu", "nvidia.com/gpu"],
    ),
    "two GPUs": (values(resources={"limits": {"nvidia.com/gpu": 2}}), ["one GPU"]),
    "mutual TLS alone": (values(tls={"clientCaSecretName": "clients"}), ["needs tls.secretName"]),
    "the chart's flag": (values(extraArgs=["--device", "cpu"]), ["extraArgs", "--device"]),
    "the chart's label": (
        values(podLabels={"app.kubernetes.io/name": "mine"}),
        ["podLabels", "app.kubernetes.io/name"],
    ),
    "numeric annotation": (values(podAnnotations={"port": 1.10}), ["/podAnnotations", "string"]),
    "variable with no name": (values(env=[{"value": "UTC"}]), ["/env/0", "name"]),
    "hidden driver": (
        values(env=[{"name": "LD_LIBRARY_PATH", "value": "/cudnn"}]),
        ["/cudnn", "/usr/local/nvidia/lib64"],
    ),
    "crossed bounds": (values(replicas=9, autoscaling={"enabled": True}), ["9", "maxReplicas"]),
    "no target": (values(autoscaling={"pendingRequests": "0.0"}), ["pendingRequests"]),
    "no CPU request": (
        values(resources={"requests": {"cpu": None}}, **MONITORED),
        ["cpuPercent", "resources.requests.cpu"],
    ),
    "no clients": (values(networkPolicy={"enabled": True, "clients": []}), ["clients is empty"]),
    "no scrapers": (values(networkPolicy={"enabled": True}, **MONITORED), ["scrapers is empty"]),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_named(mistake):
    bad_values, words = MISTAKES[mistake]
    result = template(bad_values)
    assert result.returncode != 0
    assert_mentions(result.stderr, *words)


@pytest.mark.parametrize(
    ("variant", "flag", "gpus"),
    [
        ("gpu", "--device=cuda", {"nvidia.com/gpu": 1}),
        ("cpu", "--device=cpu", {}),
        ("everything", "--device=auto", {"nvidia.com/mig-1g.10gb": 1}),
    ],
)
def test_the_device_decides_the_gpu(variant, flag, gpus):
    pod = chart_pod(VARIANTS[variant])
    container = pod["containers"][0]
    assert flag in container["args"]
    assert container["resources"]["limits"] == {"memory": "8Gi", **gpus}
    tolerated = [toleration["key"] for toleration in pod.get("tolerations", [])]
    assert ("nvidia.com/gpu" in tolerated) == bool(gpus)


def test_the_grace_period_covers_the_shutdown():
    pod = chart_pod(values(shutdown={"drainDelaySeconds": 40, "exitTimeoutSeconds": 300}))
    flags = {"--drain-delay-seconds=40", "--exit-timeout-secs=300"}
    assert flags <= set(pod["containers"][0]["args"])
    assert pod["terminationGracePeriodSeconds"] == 345


def test_text_stays_text():
    text = "a: {{ b }} #'c'\n- \"d\""
    store = {"objectStore": {"source": text, "secretName": "1e3"}}
    chart_values = values(models=store, extraArgs=[text, "no"], tls={"secretName": "007"})
    deployment = only(render(chart_values, release="true", namespace="123"), "Deployment")
    pod = deployment["spec"]["template"]["spec"]
    assert deployment["metadata"]["namespace"] == "123"
    assert deployment["metadata"]["labels"]["app.kubernetes.io/instance"] == "true"
    assert pod["containers"][0]["args"][-2:] == [text, "no"]
    assert text in pod["initContainers"][0]["args"]
    secrets = [volume["secret"]["secretName"] for volume in pod["volumes"] if "secret" in volume]
    assert secrets == ["1e3", "007"]


def test_pods_take_labels_annotations_and_environment():
    labels = {"example.com/on": "true", "007": "1e3", "empty": ""}
    annotations = {"note": "a: {{ b }} #'c'\n- \"d\" é"}
    env = [
        {"name": "LD_LIBRARY_PATH", "value": "/cudnn:/usr/local/nvidia/lib64"},
        {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "first"}}},
    ]
    extras = {"podLabels": labels, "podAnnotations": annotations, "env": env}
    deployment = only(render(values(models=OBJECT_STORE, **extras)), "Deployment")["spec"]
    plain = only(render(values()), "Deployment")["spec"]
    pod = deployment["template"]
    assert pod["metadata"] == {
        "labels": plain["template"]["metadata"]["labels"] | labels,
        "annotations": annotations,
    }
    containers = pod["spec"]["initContainers"] + pod["spec"]["containers"]
    assert [container["env"] for container in containers] == [env] * 3
    # A selector cannot be changed, so it must not follow the labels.
    assert deployment["selector"] == plain["selector"]


def test_the_objects_refer_to_one_another():
    objects = render(VARIANTS["everything"])
    pod = only(objects, "Deployment")["spec"]["template"]
    labels = pod["metadata"]["labels"].items()
    ports = {port["name"] for each in pod["spec"]["containers"] for port in each["ports"]}
    services = [each for each in objects if each["kind"] == "Service"]
    assert [service["spec"].get("clusterIP") for service in services] == [None, "None"]
    for service in services:
        assert service["spec"]["selector"].items() <= labels
        assert {port["targetPort"] for port in service["spec"]["ports"]} <= ports
    assert only(objects, "PodDisruptionBudget")["spec"]["selector"]["matchLabels"].items() <= labels
    assert only(objects, "NetworkPolicy")["spec"]["podSelector"]["matchLabels"].items() <= labels
    assert only(objects, "HorizontalPodAutoscaler")["spec"]["scaleTargetRef"]["name"] == NAME

    monitor = only(objects, "ServiceMonitor")["spec"]
    scraped = [
        service["metadata"]["name"]
        for service in services
        if monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
        for port in service["spec"]["ports"]
        if port["name"] in [endpoint["port"] for endpoint in monitor["endpoints"]]
    ]
    assert scraped == [NAME, NAME]


def test_the_sidecar_cannot_make_a_pod_unready_or_blind_the_autoscaler():
    _, sidecar = chart_pod(VARIANTS["object-store"])["containers"]
    assert not [key for key in sidecar if key.endswith("Probe")]
    assert sidecar["resources"]["requests"]["cpu"]


def test_a_bucket_can_be_copied_once():
    objects = render(VARIANTS["everything"], "--set=models.objectStore.follow=false")
    pod = only(objects, "Deployment")["spec"]["template"]["spec"]
    assert (len(pod["initContainers"]), len(pod["containers"])) == (1, 1)
    others = json.dumps([each for each in objects if each["kind"] != "ConfigMap"])
    assert "8004" not in others
    assert "bucket-metrics" not in others


def test_a_new_release_leaves_the_count_to_the_autoscaler():
    assert only(render(values(replicas=3)), "Deployment")["spec"]["replicas"] == 3
    objects = render(values(replicas=3, **MONITORED), "--set=autoscaling.pendingRequests=0.25")
    assert "replicas" not in only(objects, "Deployment")["spec"]
    autoscaler = only(objects, "HorizontalPodAutoscaler")["spec"]
    assert autoscaler["minReplicas"] == 3
    assert autoscaler["metrics"][0]["pods"]["target"]["averageValue"] == "0.25"


def test_the_autoscaler_watches_the_cpu_too_unless_told_not_to():
    def metrics(*flags):
        objects = render(VARIANTS["monitored"], *flags)
        return only(objects, "HorizontalPodAutoscaler")["spec"]["metrics"]

    pending, cpu = metrics()
    assert cpu["resource"]["target"]["averageUtilization"] == 70
    assert metrics("--set=autoscaling.cpuPercent=0") == [pending]


def test_the_network_policy_admits_only_those_named():
    def rules(variant):
        ingress = only(render(VARIANTS[variant]), "NetworkPolicy")["spec"]["ingress"]
        return {port["port"]: rule["from"] for rule in ingress for port in rule["ports"]}

    clients = {port: [{"podSelector": {}}] for port in (8000, 8001)}
    assert rules("closed") == clients
    assert rules("everything") == clients | {8002: [PROMETHEUS], 8004: [PROMETHEUS]}


def test_prometheus_can_select_by_label_and_the_alerts_can_be_left_out():
    objects = render(VARIANTS["monitored"])
    for kind in ("ServiceMonitor", "PrometheusRule"):
        assert only(objects, kind)["metadata"]["labels"]["release"] == "prometheus"
    kinds = [each["kind"] for each in render(values(monitoring={"enabled": True, "alerts": False}))]
    assert ("ServiceMonitor" in kinds, "PrometheusRule" in kinds) == (True, False)


def test_each_release_has_its_own_dashboard():
    def names(namespace):
        data = only(render(VARIANTS["monitored"], namespace=namespace), "ConfigMap")["data"]
        ((file, text),) = data.items()
        return {file, json.loads(text)["uid"], json.loads(text)["title"]}

    assert not names("staging") & names("production")


def test_every_image_has_the_servers_version():
    version = run(SERVER, "--version").split()[1]
    assert load("helm/fenc/Chart.yaml")["appVersion"] == version
    text = "".join(path.read_text() for path in DEPLOY.rglob("*.yaml"))
    assert set(re.findall(r"image: fenc:(\S+)", text)) == {version}


@pytest.mark.parametrize("page", ["deploying.md", "buckets.md"])
def test_the_manuals_values_render(page):
    manual = (ROOT / "docs" / page).read_text()
    examples = re.findall(r"(?s)```yaml\n(.*?)```", manual)
    assert examples
    for example in examples:
        assert only(render(values() | yaml.safe_load(example)), "Deployment")
