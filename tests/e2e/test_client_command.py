"""The fenc command, against the real server."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.support.local_server import CLIENT

from .harness import assert_mentions, assert_same_bits, connected_server
from .models import small_table, two_tables, write_model


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    repository = tmp_path_factory.mktemp("client")
    write_model(repository, "ads", two_tables(), version=3)
    write_model(repository, "broken", b"not a model")
    write_model(repository, "small", small_table())
    with connected_server(repository, device="cpu", exit_on_error=False) as server:
        yield server.local.address


@pytest.fixture
def fenc(address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(arguments, exit_code=0):
        command = [CLIENT, "--url", address, *arguments.split()]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert result.returncode == exit_code, result.stderr
        return result.stderr if exit_code else result.stdout

    return run


def test_models(fenc):
    _, ads, broken, small = fenc("models").splitlines()
    assert (ads.split(), small.split()) == (["ads", "3", "READY"], ["small", "1", "READY"])
    assert_mentions(broken, "broken", "UNAVAILABLE", "corrupt")


def test_describe(fenc):
    assert_mentions(fenc("describe ads"), "price", "FP32", "[-1, 2]", "lookup", "cpu", "hash")
    described = json.loads(fenc("describe ads --format json"))
    assert [tensor["name"] for tensor in described["inputs"]] == ["user", "price"]
    assert described["plan"]["models"][0]["inputs"][0] == {"name": "user", "null": [-(2**63)]}
    assert "user_code" in json.dumps(described["plan"])


def test_infer(fenc):
    np.save("in.npy", np.int64([3, 8, 1]))
    fenc("infer small --input in.npy --output out.npy")
    assert_same_bits(np.load("out.npy"), np.int64([30, -1, 10]))


def test_infer_with_named_files_in_any_order(fenc):
    np.save("u.npy", np.array([2, 9], ">i8"))
    np.save("p.npy", np.asfortranarray(np.float32([[0.5, 1.5], [2.5, 0.5]])))
    fenc("infer ads --input price=p.npy user=u.npy --output user_code=a.npy price_code=b.npy")
    assert_same_bits(np.load("a.npy"), np.int64([20, -1]))
    assert_same_bits(np.load("b.npy"), np.int32([[5, 15], [-2, 5]]))


@pytest.mark.parametrize(
    ("model", "array", "words"),
    [
        ("smal", np.int64([1]), ['"smal"', '"small"']),
        ("broken", np.int64([1]), ["corrupt"]),
        ("small", np.float64([1]), ["INT64", "astype"]),
        ("small", np.int64([[1]]), ["[-1]", "[1, 1]"]),
    ],
)
def test_a_failed_infer_names_the_cause_and_writes_nothing(fenc, model, array, words):
    np.save("in.npy", array)
    assert_mentions(fenc(f"infer {model} --input in.npy --output out.npy", exit_code=1), *words)
    assert list(Path().iterdir()) == [Path("in.npy")]
