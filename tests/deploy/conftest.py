import os

import pytest

from tests.e2e.models import small_table, write_file

# gRPC would send even loopback calls to an http_proxy.
os.environ["no_grpc_proxy"] = "127.0.0.1"  # noqa: SIM112


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """A repository with the model "ads". Tests must not change it."""
    repository = tmp_path_factory.mktemp("models")
    write_file(repository / "ads.onnx", small_table())
    return repository
