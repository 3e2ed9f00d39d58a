"""OpenTelemetry's traces, as a collector on loopback gets them."""

import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import numpy as np
import pytest

from tests.support.inference import to_inputs
from tests.support.local_server import run_server

from .harness import assert_mentions, import_package, refused
from .http_calls import INFER, call, inference
from .models import small_table, write_model

STAGES = ["decode", "queue", "gather", "compute", "encode"]
PARENT = "b7ad6b7169203331"
KEYS = to_inputs({"X": np.int64([1, 2])})


def traceparent(number, sampled=True):
    return {"traceparent": f"00-{number:032x}-{PARENT}-{sampled:02x}"}


class Collector:
    def __init__(self):
        self.schema = import_package("opentelemetry.proto.collector.trace.v1.trace_service_pb2")
        self.bodies = []

    def batches(self):
        parse = self.schema.ExportTraceServiceRequest.FromString
        return [batch for body in self.bodies for batch in parse(body).resource_spans]

    def spans(self, name=None):
        scopes = [scope for batch in self.batches() for scope in batch.scope_spans]
        return [span for scope in scopes for span in scope.spans if name in (None, span.name)]


def attributes_of(thing):
    return {each.key: each.value.string_value or each.value.int_value for each in thing.attributes}


@pytest.fixture(params=["http/protobuf"])
def collector(request, monkeypatch):
    taken = Collector()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if self.requestline.split()[1] == "/v1/traces":
                taken.bodies.append(body)
            self.send_response(200)
            self.end_headers()

    if request.param == "grpc":
        export = grpc.unary_unary_rpc_method_handler(
            lambda body, _: taken.bodies.append(body) or b""
        )
        service = "opentelemetry.proto.collector.trace.v1.TraceService"
        handlers = [grpc.method_handlers_generic_handler(service, {"Export": export})]
        listener = grpc.server(ThreadPoolExecutor(1), handlers)
        port = listener.add_insecure_port("127.0.0.1:0")
        listener.start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    else:
        listener = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        port = listener.server_port
        threading.Thread(target=listener.serve_forever, daemon=True).start()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{port}")
    yield taken
    listener.stop(0) if request.param == "grpc" else listener.shutdown()


def stop(server):
    """It sends its last spans as it stops."""
    server.client.close()
    server.local.process.terminate()
    assert server.local.process.wait(60) == 0


@pytest.mark.parametrize("collector", ["http/protobuf", "grpc"], indirect=True)
def test_both_ports_continue_their_callers_traces_and_link_to_one_batch(
    collector, start_server, tmp_path
):
    write_model(tmp_path, "small", small_table(), max_queue_delay="1s")
    server = start_server(tmp_path, http_port=0)
    with ThreadPoolExecutor() as pool:
        pool.submit(call, server, INFER, inference("[1]"), traceparent(1) | {"tracestate": "a=b"})
        server.client.infer("small", KEYS, headers=traceparent(2))
    stop(server)

    (batch,) = collector.spans("batch")
    requests = sorted(collector.spans("infer"), key=lambda span: span.trace_id)
    assert [int.from_bytes(span.trace_id) for span in requests] == [1, 2]
    for request, protocol, rows in zip(requests, ["http", "grpc"], [1, 2], strict=True):
        assert request.parent_span_id.hex() == PARENT
        assert attributes_of(request) == {
            **{"fenc.model": "small", "fenc.version": "1", "fenc.protocol": protocol},
            **{"fenc.rows": rows, "fenc.device": "cpu", "fenc.code": "OK"},
        }
        stages = [span for span in collector.spans() if span.parent_span_id == request.span_id]
        assert [span.name for span in stages] == STAGES
        lengths = [
            span.end_time_unix_nano - span.start_time_unix_nano for span in [request, *stages]
        ]
        assert sum(lengths[1:]) == pytest.approx(lengths[0], abs=100)
        assert [link.span_id for link in stages[3].links] == [batch.span_id]
    assert requests[0].trace_state == "a=b"
    assert attributes_of(collector.batches()[0].resource)["service.name"] == "fenc"


def test_a_failure_has_its_code_and_no_key(collector, start_server, tmp_path, monkeypatch):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "ads")
    endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT"
    monkeypatch.setenv(endpoint, os.environ[endpoint] + "/")
    write_model(tmp_path, "small", small_table(), unknown_keys="error")
    server = start_server(tmp_path)
    with refused("INVALID_ARGUMENT", "987654321"):
        server.look_up("small", 987654321)
    with refused("NOT_FOUND"):
        server.look_up("made-up", 1)
    stop(server)
    assert [span.status.message for span in collector.spans("infer")] == [
        "INVALID_ARGUMENT",
        "NOT_FOUND",
    ]
    assert not any(word in body for body in collector.bodies for word in (b"987654321", b"made-up"))
    assert attributes_of(collector.batches()[0].resource)["service.name"] == "ads"


@pytest.mark.parametrize(
    ("settings", "traced"),
    [
        ({"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0"}, 1),
        ({}, 3),
        ({"OTEL_TRACES_SAMPLER": "always_on"}, 4),
        ({"OTEL_TRACES_SAMPLER": "traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0"}, 0),
        ({"OTEL_SDK_DISABLED": "TRUE"}, 0),
        ({"OTEL_TRACES_EXPORTER": "none"}, 0),
    ],
    ids=str,
)
def test_sampling(collector, start_server, small_repository, monkeypatch, settings, traced):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    server = start_server(small_repository)
    for headers in traceparent(1), traceparent(2, sampled=False), {"traceparent": "junk"}, None:
        server.client.infer("small", KEYS, headers=headers)
    stop(server)
    assert (len(collector.spans("infer")), len(collector.spans())) == (traced, 7 * traced)


def test_a_ratio_takes_about_that_share(collector, start_server, small_repository, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "traceidratio")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0.25")
    server = start_server(small_repository)
    for _ in range(400):
        server.client.infer("small", KEYS)
    stop(server)
    assert 45 < len(collector.spans("infer")) < 160  # Over six standard deviations each way.


@pytest.mark.parametrize("name", ["TRACES_SAMPLER", "TRACES_EXPORTER", "EXPORTER_OTLP_PROTOCOL"])
def test_a_mistaken_setting_is_named(collector, small_repository, monkeypatch, name):
    monkeypatch.setenv(f"OTEL_{name}", "mistake")
    result = run_server(small_repository, device="cpu")
    assert result.returncode == 1
    assert_mentions(result.stderr, f"OTEL_{name}", "mistake")


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
@pytest.mark.parametrize("hangs", [False, True])
def test_a_dead_collector_costs_no_call(
    start_server, small_repository, monkeypatch, protocol, hangs
):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if hangs:
            dead.listen()
        monkeypatch.setenv(
            "OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{dead.getsockname()[1]}"
        )
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
        # An exit that waited for an export would outlast the test's patience.
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "300s")
        server = start_server(small_repository)
        for _ in range(1000):
            server.assert_serving()
        stop(server)
    assert server.local.log().count("traces may be lost") == 1
