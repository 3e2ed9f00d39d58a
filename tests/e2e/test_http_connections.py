"""HTTP's limits, slow clients, tokens, TLS and shutdown."""

import gzip
import shutil
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from tests.support.local_server import run_server

from .credentials import TOKEN, mutual_tls, tls
from .harness import assert_mentions, wait_until
from .http_calls import INFER, ask, call, connect, head_of, inference, open_socket, read_to_the_end
from .models import small_table, write_model

GOOD = inference("[1]")
MB = 1 << 20


@pytest.fixture
def start(start_server, small_repository):
    return lambda **options: start_server(small_repository, http_port=0, **options)


def test_there_is_no_port_unless_it_is_asked_for(cpu_server, start, small_repository):
    assert cpu_server.local.http_address == ""
    taken = start().local.http_address.rsplit(":", 1)[1]
    assert_mentions(
        run_server(small_repository, device="cpu", http_port=taken).stderr, "--http-port"
    )


def test_requests_may_follow_one_another_unanswered(start):
    one = head_of(len(GOOD)) + GOOD
    last = b"HEAD /v2 HTTP/1.0\r\n\r\n"
    replies = read_to_the_end(open_socket(start(), one * 50 + last))
    assert (replies.count(b"200 OK"), replies.count(b'"data":[10]')) == (51, 50)
    assert replies.endswith(b"\r\n\r\n")


def test_each_request_ends_where_its_framing_says(start):
    server, last = start(), b"GET /v2 HTTP/1.0\r\n\r\n"
    post = "POST /v2/repository/index HTTP/1.1\r\nTransfer-Encoding: {}\r\n\r\n"
    chunked = post.format("chunked").encode() + b"2\r\n{}\r\n0\r\n\r\n"
    large = head_of(100_000) + GOOD.ljust(100_000)
    replies = read_to_the_end(open_socket(server, (chunked + large + b"\r\n") * 2 + last))
    assert replies.count(b"200 OK") == 5
    replies = read_to_the_end(open_socket(server, post.format("gzip").encode() + last))
    assert (replies.count(b"HTTP/1.1 400"), replies.count(b"HTTP/1.")) == (1, 1)


def test_what_is_too_large_is_refused_before_it_is_sent(start):
    server = start(max_request_bytes=MB)
    chunked = f"POST {INFER} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nffffff\r\n".encode()
    for sent, status in [
        (head_of(2 * MB + 1, "Expect: 100-continue\r\n"), 413),
        (head_of(2**63), 413),
        (head_of(MB).replace(INFER.encode(), b"/v2/repository/index"), 413),
        (chunked + bytes(3 * MB), 413),
        (head_of(1, f"A: {'a' * 40_000}\r\n"), 431),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 400),
        (head_of(1, "Content-Length: 2\r\n"), 400),
    ]:
        assert read_to_the_end(open_socket(server, sent)).startswith(b"HTTP/1.1 %d" % status)
    assert_mentions(call(server, INFER, bytes(20 * MB)).json["error"], "--max-request-bytes")
    assert server.metrics().total("fenc_requests_total", code="RESOURCE_EXHAUSTED") == 4
    inflating = call(server, INFER, gzip.compress(bytes(20 * MB)), {"Content-Encoding": "gzip"})
    assert_mentions(inflating.json["error"], "inflates", "--max-request-bytes")


def test_a_steady_reader_gets_all_of_a_large_reply(start):
    """At four times the least speed, for longer than the server waits for a stalled reader."""
    head = head_of(16 * MB, "Inference-Header-Content-Length: 0\r\nConnection: close\r\n")
    reader = open_socket(start(), head + bytes(16 * MB))
    received = 0
    for _ in range(70):
        time.sleep(0.1)
        received += len(reader.recv(10_000))
    assert received + len(read_to_the_end(reader)) > 16 * MB


def test_slow_clients_are_cut_off_and_hold_no_one_up(start):
    server = start()
    count = 4 * MB
    large = inference(f"[{','.join(['1'] * count)}]", shape=[count])
    not_reading = open_socket(server, head_of(len(large)) + large)
    senders = [open_socket(server, sent) for sent in [b"POST /v2", head_of(50 * MB) + b"{"] * 10]
    wait_until(lambda: server.metrics().total("fenc_in_flight_bytes") > 500 * MB)
    assert call(server, INFER, GOOD).status == 200
    for _ in range(4):
        time.sleep(1)
        for sender in senders:
            with suppress(OSError):
                sender.sendall(b"a")
    for sender in senders:
        assert read_to_the_end(sender).startswith(b"HTTP/1.1 408")
    wait_until(lambda: server.metrics().total("fenc_in_flight_bytes") == 0)
    not_reading.close()


def test_bodies_count_against_the_memory_for_requests(start):
    server = start(max_in_flight_bytes=100 * MB)
    with open_socket(server, head_of(60 * MB)):
        wait_until(lambda: server.metrics().total("fenc_in_flight_bytes") == 60 * MB)
        assert read_to_the_end(open_socket(server, head_of(30 * MB))).startswith(b"HTTP/1.1 503")


def test_closing_cancels_and_requests_merge_with_grpcs(start_server, tmp_path):
    write_model(tmp_path, "small", small_table(), max_queue_delay="1s")
    server = start_server(tmp_path, http_port=0)
    open_socket(server, head_of(len(GOOD)) + GOOD).close()
    with ThreadPoolExecutor() as pool:
        by_http = pool.submit(call, server, INFER, GOOD)
        assert server.look_up("small", 2) == [20]
    assert by_http.result().json["outputs"][0]["data"] == [10]
    metrics = server.metrics()
    assert metrics.total("fenc_requests_total", code="CANCELLED") == 1
    assert (metrics.total("fenc_batch_rows_count"), metrics.total("fenc_batch_rows_sum")) == (1, 2)


def test_tokens(start, token_file):
    server = start(auth_token_file=token_file, allow_model_control=True)
    guarded = [
        (INFER, GOOD),
        ("/v2", None),
        ("/openapi.json", None),
        ("/v2/models/small/ready", None),
    ]
    for path, body in [*guarded, ("/v2/repository/models/small/load", b"")]:
        for headers in {}, {"Authorization": "Bearer wrong"}:
            assert call(server, path, body, headers).status == 401
        assert call(server, path, body, {"Authorization": f"Bearer {TOKEN}"}).status == 200
    from_a_page = {"Authorization": f"Bearer {TOKEN}", "Origin": "https://example.com"}
    assert call(server, INFER, GOOD, from_a_page).status == 200
    assert [call(server, f"/v2/health/{probe}").status for probe in ("live", "ready")] == [200, 200]
    assert server.metrics().total("fenc_requests_total", code="UNAUTHENTICATED") == 2


def test_model_control_is_off_by_default(start):
    assert call(start(), "/v2/repository/models/small/unload", b"").status == 403


def trusting(pki, ca="ours", signer=None):
    context = ssl.create_default_context(cafile=pki / f"{ca}.pem")
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if signer:
        context.load_cert_chain(pki / f"client-{signer}.pem", pki / "client.key")
    return context


def admits(server, context):
    try:
        return call(server, INFER, GOOD, context=context).status == 200
    except OSError:
        return False


def test_tls_and_a_changed_certificate(start, pki, tmp_path):
    certificate = shutil.copy(pki / "server-ours.pem", tmp_path)
    server = start(**tls(pki) | {"grpc_server_cert": certificate})
    assert [admits(server, trusting(pki, ca)) for ca in ("ours", "theirs")] == [True, False]
    shutil.copy(pki / "server-theirs.pem", certificate)
    wait_until(lambda: admits(server, trusting(pki, "theirs")))
    assert_mentions(call(server, INFER, GOOD).json["error"], "https://")


def test_mutual_tls(start, pki):
    server = start(**mutual_tls(pki))
    admitted = [admits(server, trusting(pki, signer=signer)) for signer in ("ours", "theirs", None)]
    assert admitted == [True, False, False]


def test_an_old_connection_is_asked_to_close(start):
    with closing(connect(start(max_connection_age_seconds=1))) as connection:
        wait_until(lambda: ask(connection, INFER, GOOD).headers["Connection"] == "close")


def test_a_stop_answers_what_is_under_way(start_server, tmp_path):
    write_model(tmp_path, "small", small_table(), max_queue_delay="2s")
    server = start_server(tmp_path, http_port=0, drain_delay_seconds=1)
    with open_socket(server), closing(connect(server)) as kept:
        assert ask(kept, "/v2/health/ready").headers["Connection"] == "keep-alive"
        queued = open_socket(server, head_of(len(GOOD)) + GOOD)
        half_sent = open_socket(server, head_of(len(GOOD)) + GOOD[:9])
        wait_until(lambda: server.metrics().total("fenc_pending_requests") == 1)
        server.local.process.terminate()
        server.local.wait_for_log("not ready")
        unready = ask(kept, "/v2/health/ready")
        assert (unready.status, unready.headers["Connection"]) == (503, "close")
        server.local.wait_for_log("stopping")
        half_sent.sendall(GOOD[9:])
        for opened in (queued, half_sent):
            assert b'"data":[10]' in read_to_the_end(opened)
        assert server.local.process.wait(60) == 0
