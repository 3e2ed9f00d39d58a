"""The chart's variants, and the objects that it and the other files in deploy/ describe."""

import json

import yaml

from .bucket import SOURCE
from .tools import DEPLOY, attempt, run

CHART = DEPLOY / "helm/fenc"
RELEASE, NAMESPACE, NAME = "ads", "serving", "ads-fenc"

CLAIM = {"volume": {"persistentVolumeClaim": {"claimName": "models"}}}
OBJECT_STORE = {"objectStore": {"source": SOURCE, "secretName": "store", "intervalSeconds": 0.1}}
PROMETHEUS = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "monitoring"}}}
MONITORED = {
    "monitoring": {"enabled": True, "labels": {"release": "prometheus"}},
    "autoscaling": {"enabled": True},
}


def values(**changes):
    return {"image": {"repository": "team/fenc"}, "models": CLAIM} | changes


VARIANTS = {
    "gpu": values(),
    "cpu": values(device="cpu"),
    "config-map": values(device="auto", models={"configMap": "models"}),
    "object-store": values(device="cpu", models=OBJECT_STORE),
    "tls": values(device="cpu", tls={"secretName": "server"}),
    "token": values(device="cpu", auth={"tokenSecretName": "tokens"}),
    "closed": values(networkPolicy={"enabled": True}, spreadOver=[]),
    "monitored": values(**MONITORED),
    "everything": values(
        image={"repository": "team/fenc", "tag": "1.10", "pullSecrets": ["pull"]},
        models=OBJECT_STORE,
        device="auto",
        extraArgs=["--index=sorted", "--workers", "2"],
        env=[
            {"name": "TZ", "value": "UTC"},
            {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        ],
        podLabels={"azure.workload.identity/use": "true"},
        podAnnotations={"gke-gcsfuse/volumes": "true"},
        resources={"limits": {"nvidia.com/mig-1g.10gb": 1}},
        tls={"secretName": "server", "clientCaSecretName": "clients"},
        auth={"tokenSecretName": "tokens"},
        monitoring={"enabled": True},
        autoscaling={"enabled": True, "pendingRequests": 0.5},
        networkPolicy={"enabled": True, "scrapers": [PROMETHEUS]},
        rollingUpdate={"maxSurge": 0, "maxUnavailable": "50%"},
        disruptionBudget={"maxUnavailable": "25%"},
        nodeSelector={"accelerated": "true"},
        tolerations=[{"key": "spot", "operator": "Exists"}],
        runtimeClassName="nvidia",
        serviceAccountName="reader",
    ),
}


def parse(text):
    return [document for document in yaml.safe_load_all(text) if document]


def template(chart_values, *flags, release=RELEASE, namespace=NAMESPACE):
    command = ["helm", "template", release, CHART, f"--namespace={namespace}", "--values=-", *flags]
    return attempt(*command, stdin=json.dumps(chart_values))


def render(chart_values, *flags, **names):
    result = template(chart_values, *flags, **names)
    assert result.returncode == 0, result.stderr
    return parse(result.stdout)


def only(objects, kind):
    (found,) = [each for each in objects if each["kind"] == kind]
    return found


def chart_pod(chart_values):
    return only(render(chart_values), "Deployment")["spec"]["template"]["spec"]


def load(path):
    return yaml.safe_load((DEPLOY / path).read_text())


def kserve_pod():
    """The pod that KServe makes of the runtime and the service, with its models mounted."""
    runtime = load("kserve/serving-runtime.yaml")["spec"]
    predictor = load("kserve/inference-service.yaml")["spec"]["predictor"]
    mounts = {"volumeMounts": [{"name": "models", "mountPath": "/mnt/models"}]}
    return {
        "containers": [container | mounts for container in runtime["containers"]],
        "volumes": [{"name": "models", **CLAIM["volume"]}],
        "tolerations": runtime["tolerations"],
        "securityContext": predictor["securityContext"],
        "terminationGracePeriodSeconds": predictor["terminationGracePeriodSeconds"],
    }


def compose(models, *files):
    flags = [f"--file={DEPLOY / file}" for file in ("compose.yaml", *files)]
    command = ["docker-compose", *flags, "config", "--format=json"]
    return json.loads(run(*command, env={"FENC_MODELS": str(models)}))["services"]


def mounted(service):
    """A Compose service's files on the host, by their paths in the container."""
    return {volume["target"]: volume["source"] for volume in service["volumes"]}
