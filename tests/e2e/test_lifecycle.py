"""Starting, health checks and stopping."""

import signal
import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.parse import urlsplit

import grpc
import pytest
from tritonclient.grpc import service_pb2_grpc

from tests.support.local_server import run_server

from .harness import assert_mentions, refused, wait_until
from .models import small_table, write_model
from .test_limits import request_for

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


def test_idle_and_silent_clients_do_not_hold_a_stop(start_server, small_repository):
    server = start_server(small_repository, exit_timeout_secs=3600)
    watch = server.channel.unary_stream("/grpc.health.v1.Health/Watch")(b"", timeout=60)
    assert next(watch) == SERVING
    reflect = server.channel.stream_stream(
        "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
    )
    ended = threading.Event()

    def list_services_and_wait():
        yield b"\x3a\x00"
        ended.wait(60)

    reflection = reflect(list_services_and_wait(), timeout=60)
    assert b"grpc.health.v1.Health" in next(reflection)
    url = urlsplit(f"//{server.local.address}")
    with socket.create_connection((url.hostname, url.port)) as silent:
        silent.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0")
        server.local.process.terminate()
        assert server.local.process.wait(60) == 0
    ended.set()
    assert next(watch) == NOT_SERVING
    for call in (watch, reflection):
        with refused("UNAVAILABLE"):
            next(call)


@pytest.mark.parametrize(("timeout", "code"), [(60, "OK"), (0.1, "UNAVAILABLE")])
def test_a_call_in_progress_has_the_exit_timeout(start_server, tmp_path, timeout, code):
    write_model(tmp_path, "slow", small_table(), max_queue_delay="3s")
    server = start_server(tmp_path, exit_timeout_secs=timeout)
    call = server.stub.ModelInfer.future(request_for("slow", [1]))
    wait_until(lambda: server.metrics().total("fenc_pending_requests") == 1)
    server.local.process.terminate()
    assert call.code().name == code
    assert server.local.process.wait(60) == 0


def test_a_request_that_is_still_arriving_has_the_exit_timeout(start_server, small_repository):
    server = start_server(small_repository, exit_timeout_secs=60)
    url = urlsplit(f"//{server.local.address}")

    def relay(source, target, slowly):
        total = 0
        with suppress(OSError):
            while piece := source.recv(2048):
                target.sendall(piece)
                total += len(piece)
                if slowly and total > 8192:
                    server.local.process.terminate()
                    time.sleep(0.05)
        with suppress(OSError):
            target.shutdown(socket.SHUT_WR)

    with (
        ThreadPoolExecutor(2) as pool,
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection((url.hostname, url.port)) as upstream,
        grpc.insecure_channel(f"127.0.0.1:{listener.getsockname()[1]}") as channel,
    ):
        stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        call = stub.ModelInfer.future(request_for("small", [1] * 16_000), timeout=60)
        with listener.accept()[0] as client:
            pool.submit(relay, client, upstream, slowly=True)
            pool.submit(relay, upstream, client, slowly=False)
            assert call.code().name == "OK"


def test_a_stock_client_loses_no_call_when_a_replica_stops(start_server, small_repository):
    replicas = [start_server(small_repository) for _ in range(3)]
    target = "ipv4:" + ",".join(replica.local.address for replica in replicas)
    done = threading.Event()

    def press(stub):
        codes, request = Counter(), request_for("small", [1])
        while not done.is_set():
            calls = [stub.ModelInfer.future(request, timeout=60) for _ in range(32)]
            codes.update(call.code().name for call in calls)
        return codes

    with (
        grpc.insecure_channel(target, [("grpc.lb_policy_name", "round_robin")]) as channel,
        ThreadPoolExecutor(2) as pool,
    ):
        results = pool.map(press, [service_pb2_grpc.GRPCInferenceServiceStub(channel)] * 2)
        try:
            wait_until(lambda: all(r.metrics().total("fenc_requests_total") for r in replicas))
            for replica in replicas[1:]:
                replica.local.process.terminate()
                assert replica.local.process.wait(60) == 0
        finally:
            done.set()
        assert set(sum(results, Counter())) == {"OK"}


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


def test_the_log_says_when_a_server_that_started_unready_is_ready(start_server, tmp_path):
    server = start_server(tmp_path, poll_seconds=0.05)
    server.local.wait_for_log("warning not ready")
    write_model(tmp_path, "small", small_table())
    server.local.wait_for_log("(?m)info ready$")
    server.assert_serving()
