"""Starting, health checks and stopping."""

import signal
from urllib.parse import urlsplit

import pytest

from examples.local_server import run_server

from .harness import assert_mentions, refused, wait_until

# The wire form of HealthCheckResponse, and below of its request: each has only a field 1.
SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"


def health(server, service):
    check = server.channel.unary_unary("/grpc.health.v1.Health/Check")
    return check(bytes([0x0A, len(service)]) + service.encode(), timeout=60)


def test_health_checks(cpu_server):
    for service in ("", "liveness", "readiness"):
        assert health(cpu_server, service) == SERVING
    with refused("NOT_FOUND"):
        health(cpu_server, "other")


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT], ids=lambda stop: stop.name)
def test_a_signal_stops_the_server_cleanly(start_server, small_repository, stop):
    server = start_server(small_repository)
    server.assert_serving()
    server.local.process.send_signal(stop)
    assert server.local.process.wait(60) == 0


def test_after_sigterm_it_is_unready_but_serves_for_the_drain_delay(start_server, small_repository):
    server = start_server(small_repository, drain_delay_seconds=3.5)
    server.assert_serving()
    server.local.process.terminate()
    wait_until(lambda: health(server, "readiness") == NOT_SERVING)

    assert health(server, "") == NOT_SERVING
    assert health(server, "liveness") == SERVING
    assert not server.client.is_server_ready()
    server.assert_serving()
    assert server.local.process.wait(60) == 0


@pytest.mark.parametrize("option", ["grpc_port", "metrics_port"])
def test_a_port_in_use(cpu_server, option):
    local = cpu_server.local
    port = urlsplit(f"//{local.address}" if option == "grpc_port" else local.metrics_url).port
    result = run_server(cpu_server.repository, device="cpu", **{option: port})
    assert result.returncode == 1
    assert_mentions(result.stderr, f"127.0.0.1:{port}", "in use", f"--{option.replace('_', '-')}")
    cpu_server.assert_serving()


def test_without_a_gpu_cuda_exits_and_auto_uses_the_cpu(
    start_server, small_repository, monkeypatch
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = run_server(small_repository, device="cuda")
    assert result.returncode == 1
    assert "no usable GPU: " in result.stderr

    server = start_server(small_repository, device="auto")
    assert server.local.device.startswith("cpu")
    server.assert_serving()


@pytest.mark.parametrize(
    ("option", "value"),
    [("device", "tpu"), ("index", "tree"), ("grpc_port", 70000), ("poll_seconds", -1), ("fast", 1)],
)
def test_a_bad_flag(small_repository, option, value):
    result = run_server(small_repository, **{option: value})
    assert result.returncode == 2
    assert f"--{option.replace('_', '-')}" in result.stderr
