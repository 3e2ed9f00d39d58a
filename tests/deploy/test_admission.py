"""What a real API server accepts, in namespaces that enforce restricted pod security."""

import json
import re
import shlex

import pytest

from tests.e2e.harness import assert_mentions
from tests.support.local_server import ROOT

from .cluster import resource
from .manifests import CHART, NAME, RELEASE, VARIANTS, chart_pod, kserve_pod, load, only, render
from .tools import run


def pod(spec):
    return resource("v1", "Pod", "from-template") | {"spec": spec}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_and_its_pod_are_accepted(cluster, variant):
    cluster.add_namespace(variant)
    objects = render(VARIANTS[variant], namespace=variant)
    spec = only(objects, "Deployment")["spec"]["template"]["spec"]
    cluster.create(variant, *objects, pod(spec))
    for container in spec["containers"] + spec.get("initContainers", []):
        assert container["securityContext"]["readOnlyRootFilesystem"]


def test_the_longest_release_name_is_accepted(cluster):
    cluster.add_namespace("long")
    cluster.create("long", *render(VARIANTS["everything"], release="x" * 53, namespace="long"))


def test_a_privileged_pod_is_refused(cluster):
    spec = chart_pod(VARIANTS["gpu"])
    spec["containers"][0]["securityContext"] |= {
        "privileged": True,
        "allowPrivilegeEscalation": True,
    }
    cluster.add_namespace("strict")
    assert_mentions(cluster.try_to_create("strict", pod(spec)).stderr, "forbidden", "restricted")
    cluster.add_namespace("lax", level="privileged")
    cluster.create("lax", pod(spec))


def test_an_unknown_field_is_refused(cluster):
    cluster.add_namespace("misspelt")
    spec = chart_pod(VARIANTS["gpu"]) | {"nodeSelectors": {}}
    assert_mentions(cluster.try_to_create("misspelt", pod(spec)).stderr, "unknown", "nodeSelectors")


def test_the_manuals_command_installs_and_an_upgrade_follows(cluster):
    cluster.add_namespace("manual")
    where = [cluster.flag, "--namespace=manual"]
    manual = (ROOT / "docs/deploying.md").read_text().replace("\\\n", "")
    command = re.search(rf"(?m)^helm install {RELEASE} .*", manual)[0]
    words = [CHART if word == "deploy/helm/fenc" else word for word in shlex.split(command)]
    assert f"{NAME}-headless.manual.svc:8001" in run(*words, *where)
    kinds = "deployment,horizontalpodautoscaler,servicemonitor,prometheusrule"
    assert len(cluster.kubectl("get", kinds, NAME, where[1], "--output=name").split()) == 4

    run("helm", "upgrade", RELEASE, CHART, *where, "--values=-", stdin=json.dumps(VARIANTS["tls"]))
    assert "--grpc-server-cert" in cluster.kubectl("get", "deployment", where[1], "--output=yaml")


def test_the_kserve_pod_is_accepted(cluster):
    cluster.add_namespace("kserve")
    cluster.create("kserve", pod(kserve_pod()))


def test_the_shared_memory_job_and_its_pod_are_accepted(cluster):
    cluster.add_namespace("shared-memory")
    job = load("shared-memory.yaml")
    cluster.create("shared-memory", job, pod(job["spec"]["template"]["spec"]))
