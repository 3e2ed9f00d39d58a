import os

import pytest

from tests.e2e.models import small_table, write_file

from .cluster import local_cluster, resource

# gRPC would send even loopback calls to an http_proxy.
os.environ["no_grpc_proxy"] = "127.0.0.1"  # noqa: SIM112


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """A repository with the model "ads". Tests must not change it."""
    repository = tmp_path_factory.mktemp("models")
    write_file(repository / "ads.onnx", small_table())
    return repository


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with local_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        for kind in ("ServiceMonitor", "PrometheusRule"):
            cluster.add_kind("monitoring.coreos.com", kind)
        runtime = resource("node.k8s.io/v1", "RuntimeClass", "nvidia") | {"handler": "nvidia"}
        cluster.create("default", runtime)
        yield cluster
