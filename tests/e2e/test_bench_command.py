"""fenc bench, against the real server."""

import json
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from tritonclient.utils import shared_memory

from tests.support.local_server import CLIENT

from .harness import assert_mentions, connected_server, wait_until
from .models import small_table, table_model, two_tables, write_model

QUICK = "--seconds 0.3 --warmup-seconds 0"
PATHS = ["", "--streaming", "--shared-memory system", "--streaming --shared-memory system"]


@pytest.fixture(scope="module")
def socket(tmp_path_factory):
    return tmp_path_factory.mktemp("socket") / "s"


@pytest.fixture(scope="module")
def target(tmp_path_factory, socket):
    repository = tmp_path_factory.mktemp("bench")
    write_model(repository, "ads", two_tables())
    write_model(repository, "small", small_table())
    write_model(repository, "wide", table_model([1], [10], shape=("N", "F")))
    options = {"device": "cpu", "allow_shared_memory": True, "unix_socket": socket}
    with connected_server(repository, **options) as server:
        yield server


@pytest.fixture
def bench(target, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(arguments, exit_code=0, url=target.local.address):
        command = [CLIENT, "bench", *f"{arguments} {QUICK} --url {url}".split()]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert result.returncode == exit_code, result.stderr
        return result

    return run


def region_names(server):
    return set(server.client.get_system_shared_memory_status().regions)


def served(server, model):
    """The requests and the rows that the model has answered."""
    (statistics,) = server.client.get_inference_statistics(model).model_stats
    return np.array([statistics.inference_stats.success.count, statistics.inference_count])


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("pace", ["--concurrency 5 --connections 2", "--rate 200"])
def test_the_report_agrees_with_the_server(bench, target, path, pace):
    np.save("u.npy", np.arange(10))
    np.save("p.npy", np.ones((10, 2), np.float32))
    before = served(target, "ads")
    result = bench(
        f"ads --input user=u.npy --input price=p.npy --rows 4 {pace} {path} --format json"
    )
    report = json.loads(result.stdout)

    requests = report["calls"] + (2 if "shared" in path else 1)
    wait_until(lambda: (served(target, "ads") - before).tolist() == [requests, 4 * requests])
    assert report["errors"] == 0
    assert report["calls_per_second"] == pytest.approx(report["calls"] / report["seconds"])
    assert report["rows_per_second"] == pytest.approx(4 * report["calls_per_second"])
    latency = report["latency_seconds"]
    assert 0 < latency["p50"] <= latency["p90"] <= latency["p99"] <= latency["p999"]
    assert latency["max"] >= max(latency["p999"], latency["mean"])


@pytest.mark.parametrize("path", PATHS)
def test_keys_come_from_the_file(bench, target, path):
    def count(name):
        return target.metrics().total(f"fenc_lookup_{name}_total", model="small")

    Path("keys.csv").write_text("X\n1\n2\n3\n9\n")
    keys, misses = count("keys"), count("misses")
    assert_mentions(bench(f"small --input keys.csv --rows 4 {path}").stdout, "calls/s", "p99")
    assert count("keys") - keys == 4 * (count("misses") - misses) > 0


def test_random_inputs_come_with_a_note(bench):
    assert_mentions(bench("wide --shape X:26").stderr, "mostly miss")


def test_a_socket_and_a_list_of_addresses(bench, target, socket):
    result = bench("small --format json", url=f"unix:{socket},{target.local.address}")
    assert json.loads(result.stdout)["connections"] == 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("smal", ['"smal"']),
        ("wide", ["[-1, -1]", "--shape X:"]),
        ("small --input p.npy", ["INT64", "astype"]),
        ("small --input header.csv", ["no rows"]),
        ("ads --input user=u.npy", ["--input price=FILE"]),
        ("ads --input user=u.npy price=p.npy", ["3 rows", "has 2"]),
        ("ads --input header.csv price=p.npy", ["--input once"]),
    ],
)
def test_a_mistake_is_named_before_any_load(bench, arguments, words):
    np.save("u.npy", np.int64([1, 2]))
    np.save("p.npy", np.ones((3, 2), np.float32))
    Path("header.csv").write_text("X\n")
    result = bench(arguments, exit_code=1)
    assert_mentions(result.stderr, *words)
    assert not result.stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_releases_its_own_shared_memory_alone(target, tmp_path, request, number):
    name = f"bystander_{tmp_path.parent.name}_{number}"
    bystander = shared_memory.create_shared_memory_region(name, f"/{name}", 64)
    request.addfinalizer(lambda: shared_memory.destroy_shared_memory_region(bystander))
    target.client.register_system_shared_memory(name, f"/{name}", 64)

    flags = f"small --shared-memory system --seconds 100 --url {target.local.address}"
    process = subprocess.Popen([CLIENT, "bench", *flags.split()], stderr=subprocess.PIPE, text=True)
    request.addfinalizer(process.kill)
    wait_until(lambda: len(region_names(target)) == 3)
    files = [Path("/dev/shm", region) for region in region_names(target) - {name}]
    assert all(file.exists() for file in files)
    process.send_signal(number)

    assert_mentions(process.communicate(timeout=60)[1], "interrupted")
    assert process.returncode == 1
    assert region_names(target) == {name}
    assert not any(file.exists() for file in files)
    target.client.unregister_system_shared_memory(name)
