"""NVIDIA's perf_analyzer, unmodified."""

import csv
import json
import re
import subprocess

import pytest

from .harness import connected_server, find_tool

REQUESTS = 200
KEYS = [1, 2, 3, 404]


@pytest.fixture(scope="module")
def server(device, small_repository):
    with connected_server(
        small_repository, device=device, allow_shared_memory=True, http_port=0
    ) as server:
        server.assert_serving()  # A series of metrics starts with its first request.
        yield server


def counts(server):
    metrics = server.metrics()
    answered = metrics.total("fenc_requests_total", model="small", code="OK")
    return answered, metrics.total("fenc_lookup_misses_total", model="small")


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--streaming"],
        ["--shared-memory", "system"],
        ["-i", "http"],
        ["-i", "http", "--output-tensor-format", "json"],
    ],
    ids=" ".join,
)
def test_it_measures_a_model(server, tmp_path, flags):
    data, report = tmp_path / "keys.json", tmp_path / "report.csv"
    data.write_text(json.dumps({"data": [{"X": {"content": KEYS, "shape": [len(KEYS)]}}]}))
    address = (
        [server.local.http_address] if "http" in flags else [server.local.address, "-i", "grpc"]
    )
    command = [
        *(find_tool("perf_analyzer"), "-u", *address, "-m", "small"),
        *("--input-data", data, "--request-rate-range", "200", "-f", report, *flags),
        # With a fixed count it does not wait for the speed to settle.
        *("--request-count", str(REQUESTS)),
    ]
    answered, unknown = counts(server)
    run = subprocess.run(command, capture_output=True, text=True, timeout=120)

    assert run.returncode == 0, run.stdout + run.stderr
    assert "error" not in (run.stdout + run.stderr).lower()
    assert counts(server) == (answered + REQUESTS, unknown + REQUESTS)
    # This comes from ModelStatistics, which it first calls once the load has begun.
    assert 0 < int(re.search(r"Successful request count: (\d+)", run.stdout)[1]) <= REQUESTS
    (row,) = csv.DictReader(report.read_text().splitlines())
    assert float(row["Inferences/Second"]) > 0
    assert not server.client.get_system_shared_memory_status().regions
