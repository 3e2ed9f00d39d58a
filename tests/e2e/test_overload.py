"""More load than the server can take, and clients that are stuck."""

import itertools
import socket
import subprocess
import time
from collections import Counter
from contextlib import ExitStack
from urllib.parse import urlsplit

import grpc
import numpy as np
import pytest
from tritonclient.grpc import service_pb2_grpc
from tritonclient.grpc.service_pb2 import ModelInferRequest

from tests.support.local_server import LocalServer, server_command

from .harness import refused, wait_until
from .models import small_table, write_model
from .test_limits import MB, request_for, resize_model

# Otherwise channels to one address share a connection.
OWN_CONNECTION = [("grpc.use_local_subchannel_pool", 1)]


def heavy_request(side):
    contents = [np.float32([1]).tobytes(), np.int64([1, 1, side, side]).tobytes()]
    request = ModelInferRequest(model_name="heavy", raw_input_contents=contents)
    request.inputs.add(name="X", datatype="FP32", shape=[1, 1, 1, 1])
    request.inputs.add(name="sizes", datatype="INT64", shape=[4])
    return request


def counted(server, model):
    wait_until(lambda: server.metrics().total("fenc_pending_requests") == 0)
    samples = server.metrics().samples
    return +Counter(
        {
            sample.labels["code"]: sample.value
            for sample in samples
            if sample.name == "fenc_requests_total" and sample.labels["model"] == model
        }
    )


@pytest.fixture
def heavy_server(start_server, tmp_path):
    write_model(tmp_path, "heavy", resize_model("GlobalMaxPool"))
    return start_server(tmp_path, workers=1, max_in_flight_bytes=1 << 40)


def test_calls_that_time_out_in_the_queue_are_counted_as_such(heavy_server):
    infer = heavy_server.stub.ModelInfer
    infer(heavy_request(8))
    calls = [infer.future(heavy_request(6000), timeout=2) for _ in range(1000)]
    seen = Counter(call.code().name for call in calls)
    ours = counted(heavy_server, "heavy")
    assert seen.keys() <= {"OK", "DEADLINE_EXCEEDED", "UNAVAILABLE"}
    assert seen["OK"] < 500
    failures = ours["DEADLINE_EXCEEDED"] + ours["UNAVAILABLE"]
    assert failures == pytest.approx(len(calls) - seen["OK"], rel=0.1)


def test_a_reply_that_is_ready_too_late_is_no_success(heavy_server):
    infer = heavy_server.stub.ModelInfer
    infer(heavy_request(8))
    call = infer.future(heavy_request(20_000))
    wait_until(lambda: call.done() or heavy_server.metrics().total("fenc_pending_requests") == 1)
    assert call.cancel()
    assert counted(heavy_server, "heavy") == {"OK": 1, "CANCELLED": 1}


def test_unread_streams_neither_fill_the_budget_nor_keep_their_share(start_server, tmp_path):
    write_model(tmp_path, "small", small_table())
    server = start_server(tmp_path, max_in_flight_bytes=64 * MB)
    request = request_for("small", [1] * 20_000)
    with grpc.insecure_channel(server.local.address, OWN_CONNECTION) as channel:
        stuck = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        streams = [stuck.ModelStreamInfer(itertools.repeat(request, 400)) for _ in range(4)]
        wait_until(lambda: server.metrics().total("fenc_in_flight_bytes") > 30 * MB)
        assert server.stub.ModelInfer(request).outputs[0].shape == [20_000]
        wait_until(lambda: "unread replies" in server.local.log())
        wait_until(lambda: server.metrics().total("fenc_in_flight_bytes") < 32 * MB)
        for stream in streams:
            stream.cancel()


def test_a_stream_that_is_held_back_buffers_no_more_than_its_window(start_server, tmp_path):
    write_model(tmp_path, "small", small_table())
    server = start_server(tmp_path, max_in_flight_bytes=256 * MB)
    request, sent = request_for("small", [1] * (MB // 8)), []

    def requests():
        while len(sent) < 2000:
            sent.append(time.monotonic())
            yield request

    # So that the client itself takes in next to none of the replies.
    options = [*OWN_CONNECTION, ("grpc.http2.bdp_probe", 0)]
    with grpc.insecure_channel(server.local.address, options) as channel:
        stuck = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        streams = [stuck.ModelStreamInfer(requests()) for _ in range(16)]
        wait_until(lambda: len(sent) > 16 and time.monotonic() - sent[-1] > 1)
        for stream in streams:
            stream.cancel()
    # A request and its reply hold 3 MiB until half the budget is taken. Then each stream has its
    # window of 4 MiB, and one request on either side of that.
    assert len(sent) <= 128 // 2 + 16 * (4 + 3)


def test_a_stream_may_pause_while_nobody_needs_its_memory(start_server, tmp_path):
    write_model(tmp_path, "small", small_table())
    write_model(tmp_path, "slow", small_table(), max_queue_delay="4s")
    server = start_server(tmp_path)
    replies = server.stub.ModelStreamInfer(iter([request_for("small", [1] * 200_000)] * 12))
    assert server.look_up("slow", 1) == [10]
    assert [reply.error_message for reply in replies] == [""] * 12


def test_idle_connections_do_not_stop_scrapes(cpu_server):
    url = urlsplit(cpu_server.local.metrics_url)
    with ExitStack() as stack:
        idle = [
            stack.enter_context(socket.create_connection((url.hostname, url.port), 20))
            for _ in range(200)
        ]
        idle[0].sendall(b"GET /met")
        assert cpu_server.metrics().total("process_resident_memory_bytes") > 0
        # The server has hung up on each; by default it would hold two at a time for 30 seconds.
        for connection in idle:
            while connection.recv(4096):
                pass


def test_a_burst_past_the_open_file_limit_stops_no_load_and_no_later_client(tmp_path):
    repository, log = tmp_path / "models", tmp_path / "log"
    write_model(repository, "small", small_table())
    command = server_command(repository, device="cpu", poll_seconds=0.05)
    limited = ["bash", "-c", 'ulimit -Sn 64 && ulimit -Hn 200 && exec "$@"', "bash"]
    with log.open("wb") as stderr, ExitStack() as stack:
        process = stack.enter_context(subprocess.Popen([*limited, *command], stderr=stderr))
        stack.callback(process.terminate)
        server = LocalServer(process, log)
        server.wait_for_log("info ready")
        url = urlsplit(f"//{server.address}")

        def look_up(channel, model):
            stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
            return stub.ModelInfer.future(request_for(model, [1]), wait_for_ready=True, timeout=60)

        earlier = stack.enter_context(grpc.insecure_channel(server.address, OWN_CONNECTION))
        with refused("NOT_FOUND"):
            look_up(earlier, "new").result()
        with ExitStack() as burst:
            for _ in range(300):
                burst.enter_context(socket.create_connection((url.hostname, url.port), 20))
            write_model(repository, "new", small_table())
            wait_until(lambda: look_up(earlier, "new").code().name == "OK")
        assert "Too many open files" not in server.log()
        with grpc.insecure_channel(server.address, OWN_CONNECTION) as later:
            assert look_up(later, "new").code().name == "OK"
