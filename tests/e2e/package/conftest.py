"""Each model can be loaded in this process or served, and most tests run both ways."""

import pytest

import fenc
from tests.e2e.models import write_model


@pytest.fixture
def load(device, tmp_path):
    """load(model, **settings) gives a fenc.Model, with more threads than a test machine has."""

    def load_model(model, **settings):
        return fenc.load(write_model(tmp_path, "m", model, **settings), device, threads=3)

    return load_model


@pytest.fixture(params=["local", "remote"])
def open_model(request, server):
    if request.param == "local":
        return request.getfixturevalue("load")
    serve = request.getfixturevalue("serve")

    def serve_model(model, **settings):
        served = serve(model, **settings)
        return fenc.connect(served.server.local.address).model(served.name)

    return serve_model
