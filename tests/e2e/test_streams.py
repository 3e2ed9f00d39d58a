"""ModelStreamInfer: order, errors, and the ways a stream ends."""

import queue
import time

import grpc
import numpy as np
import pytest
from tritonclient.grpc.service_pb2 import ModelInferRequest

from .harness import assert_mentions, refused, wait_until
from .models import small_table, table_model

TIMEOUT = 60
REAL_STATUS = [("triton_grpc_error", "true")]


def request(name, keys, model="small", datatype="INT64"):
    keys = np.asarray(keys, np.int64)
    inputs = [{"name": "X", "datatype": datatype, "shape": keys.shape}]
    return ModelInferRequest(
        model_name=model, id=name, inputs=inputs, raw_input_contents=[keys.tobytes()]
    )


def values(reply):
    assert reply.error_message == ""
    return np.frombuffer(reply.infer_response.raw_output_contents[0], np.int64).tolist()


def stream(server, requests, metadata=None):
    return server.stub.ModelStreamInfer(iter(requests), timeout=TIMEOUT, metadata=metadata)


@pytest.fixture
def open_stream():
    """open_stream(server) gives `send` and the replies of a stream that the client keeps open."""
    requests = queue.Queue()
    yield lambda server, metadata=None: (
        requests.put,
        stream(server, iter(requests.get, None), metadata),
    )
    requests.put(None)


def test_replies_keep_the_order_of_requests_whatever_they_cost(server, serve):
    name = serve(table_model(np.arange(1000), np.arange(1000) * 2)).name
    sizes = [300_000, 1, 0, 20_000, 1, 1] * 10
    requests = [
        request(str(i), np.full(size, i), name) if i % 7 else request(str(i), [1], "absent")
        for i, size in enumerate(sizes)
    ]
    replies = list(stream(server, requests))
    assert [reply.infer_response.id for reply in replies] == [each.id for each in requests]
    for i, (reply, size) in enumerate(zip(replies, sizes, strict=True)):
        assert values(reply) == [2 * i] * size if i % 7 else reply.error_message


def test_a_reply_does_not_wait_for_the_next_request(server, open_stream):
    send, replies = open_stream(server)
    for key in (1, 2, 3):
        send(request(f"r{key}", [key]))
        reply = next(replies)
        response = reply.infer_response
        assert (response.id, response.model_name, response.model_version) == (
            f"r{key}",
            "small",
            "1",
        )
        assert values(reply) == [10 * key]


def test_asking_for_a_final_response_adds_no_reply(server):
    asking = request("r", [1])
    asking.parameters["triton_enable_empty_final_response"].bool_param = True
    (reply,) = stream(server, [asking])
    assert values(reply) == [10]
    final = reply.infer_response.parameters.get("triton_final_response")
    assert final is None or final.bool_param


@pytest.fixture(params=["unknown model", "wrong type", "unknown key"])
def failure(request, serve):
    """A request that fails when routed, checked or run, with its code and a word of its message."""
    return failing_request(request.param, serve)


def failing_request(reason, serve):
    if reason == "unknown model":
        return request("bad-17", [1], "absent"), "NOT_FOUND", "absent"
    if reason == "wrong type":
        return request("bad-17", [1], datatype="FP64"), "INVALID_ARGUMENT", "FP64"
    strict = serve(small_table(), unknown_keys="error").name
    return request("bad-17", [1, 404], strict), "INVALID_ARGUMENT", "404"


@pytest.mark.parametrize("metadata", [None, [("triton_grpc_error", "false")]], ids=["", "false"])
def test_an_error_names_its_request_and_leaves_the_stream_open(server, failure, metadata):
    bad, _, word = failure
    replies = stream(server, [request("a", [1]), bad, request("b", [2])], metadata)
    before, failed, after = replies
    assert (values(before), values(after)) == ([10], [20])
    assert failed.infer_response.id == bad.id
    assert not failed.infer_response.raw_output_contents
    assert_mentions(failed.error_message, bad.id, word)
    assert replies.code() == grpc.StatusCode.OK


def test_triton_grpc_error_ends_the_stream_at_the_first_error(server, failure, open_stream):
    bad, code, word = failure
    send, replies = open_stream(server, REAL_STATUS)
    for each in (request("a", [1] * 100_000), bad, request("b", [2])):
        send(each)
    assert values(next(replies)) == [10] * 100_000
    with refused(code, word):
        next(replies)


@pytest.mark.parametrize("count", [0, 1, 1000])
def test_every_request_is_answered_after_a_half_close(server, count):
    replies = stream(server, [request(str(i), [i % 3 + 1]) for i in range(count)], REAL_STATUS)
    assert [values(reply) for reply in replies] == [[10 * (i % 3 + 1)] for i in range(count)]
    assert replies.code() == grpc.StatusCode.OK


def test_cancelling_with_requests_in_flight_leaves_nothing_behind(server, serve):
    model = serve(small_table())
    large = request("r", np.ones(200_000), model.name)
    for _ in range(10):
        replies = stream(server, [large] * 50)
        assert values(next(replies))[-1] == 10
        replies.cancel()
    wait_until(lambda: model.metric("fenc_pending_requests") == 0)
    assert values(next(stream(server, [request("after", [3], model.name)]))) == [30]


def test_a_client_that_does_not_read_is_made_to_wait(server, serve):
    model = serve(small_table())
    offered = 4000
    replies = stream(server, [request("r", np.ones(16_384), model.name)] * offered)
    assert values(next(replies))[-1] == 10
    counts = [0]
    while len(counts) < 4 or counts[-1] != counts[-3]:
        time.sleep(0.1)
        counts.append(model.metric("fenc_requests_total", code="OK"))
    assert counts[-1] < offered / 2
    server.assert_serving()
    assert sum(not reply.error_message for reply in replies) == offered - 1


def test_an_idle_stream_does_not_hold_up_shutdown(start_server, small_repository, open_stream):
    server = start_server(small_repository)
    send, replies = open_stream(server)
    send(request("r", [1]))
    assert values(next(replies)) == [10]
    server.local.process.terminate()
    # Calls that are still open are cut off after 20 seconds.
    wait_started = time.monotonic()
    assert replies.code() in (grpc.StatusCode.OK, grpc.StatusCode.UNAVAILABLE)
    assert time.monotonic() - wait_started < 15
