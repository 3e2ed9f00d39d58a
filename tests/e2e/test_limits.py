"""The limits on models' memory and on requests."""

import queue
import re
import shutil
from pathlib import Path

import grpc
import numpy as np
import pytest
from onnx import helper, numpy_helper
from tritonclient.grpc.service_pb2 import ModelInferRequest

from tests.support.inference import infer
from tests.support.local_server import run_server
from tests.support.onnx_models import make_model, tensor

from .harness import assert_mentions, connected_server, refused, wait_until
from .models import small_table, table_model, write_model

MB = 1 << 20


def wide_table(keys):
    numbers = np.arange(keys) << 33
    return table_model(numbers, numbers)


def peak_bytes(server):
    status = Path(f"/proc/{server.local.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) << 10


def resize_model(*then):
    """Resizes X to the sizes that the request gives, and then applies these operators."""
    names = [f"value_{i}" for i in range(len(then))] + ["Y"]
    nodes = [helper.make_node("Resize", ["X", "", "", "sizes"], names[:1])]
    nodes += [helper.make_node(op, [names[i]], [names[i + 1]]) for i, op in enumerate(then)]
    inputs = [tensor("X", np.float32, [1, 1, "H", "W"]), tensor("sizes", np.int64, [4])]
    return make_model(nodes, inputs, [tensor("Y", np.float32)])


def resize(server, model, side):
    inputs = {"X": np.ones((1, 1, 1, 1), np.float32), "sizes": np.int64([1, 1, side, side])}
    return infer(server.client, model, inputs)["Y"]


def request_for(model, keys):
    request = ModelInferRequest(model_name=model, raw_input_contents=[np.int64(keys).tobytes()])
    request.inputs.add(name="X", datatype="INT64", shape=[len(keys)])
    return request


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    repository = tmp_path_factory.mktemp("limited")
    write_model(repository, "small", small_table())
    write_model(repository, "slow", small_table(), max_queue_delay="3s")
    write_model(repository, "resize", resize_model())
    write_model(repository, "pool", resize_model("GlobalMaxPool"))
    options = {"max_reply_bytes": 16 * MB, "max_intermediate_bytes": 16 * MB, "max_streams": 2}
    options |= {"max_in_flight_bytes": 12 * MB, "max_queue_requests": 6}
    with connected_server(repository, device="cpu", **options) as server:
        yield server


@pytest.mark.parametrize(
    ("model", "side", "words"),
    [
        ("resize", 40_000, "outputs and intermediates would have 6400000000 bytes"),
        ("resize", 2_500, "25000000 bytes; --max-reply-bytes is 16777216"),
        ("pool", 2_500, "--max-intermediate-bytes is 16777216"),
        ("resize", 2_000, "--max-in-flight-bytes is 12582912"),
    ],
)
def test_a_tiny_request_for_a_huge_result_is_refused_with_nothing_allocated(
    limited, model, side, words
):
    before = peak_bytes(limited)
    with refused("RESOURCE_EXHAUSTED", words):
        resize(limited, model, side)
    assert peak_bytes(limited) - before < 8 * MB
    assert resize(limited, model, 100).all()


def test_too_much_work_is_refused(start_server, tmp_path):
    write_model(tmp_path, "pool", resize_model("GlobalMaxPool"))
    server = start_server(tmp_path, max_work_seconds=0.1)
    with refused("RESOURCE_EXHAUSTED", "--max-work-seconds is 0.1"):
        resize(server, "pool", 30_000)
    assert resize(server, "pool", 1000).item() == 1


@pytest.mark.parametrize(
    ("keys", "accepted", "words"), [(1, 3, "queue is full"), (150_000, 1, "the server is busy")]
)
def test_overload_is_refused_at_once_while_other_models_go_on(limited, keys, accepted, words):
    calls = [
        limited.stub.ModelInfer.future(request_for("slow", [1] * keys)) for _ in range(accepted)
    ]
    wait_until(lambda: limited.metrics().total("fenc_pending_requests") == accepted)
    with refused("UNAVAILABLE", words):
        limited.look_up("slow", *[1] * keys * 2)
    limited.assert_serving()
    assert all(call.result().outputs[0].shape == [keys] for call in calls)


def test_streams_are_limited_and_their_places_come_back(limited):
    def open_stream():
        requests = queue.Queue()
        requests.put(request_for("small", [1]))
        replies = limited.stub.ModelStreamInfer(iter(requests.get, None))
        closers.append(lambda: (requests.put(None), replies.exception()))
        return next(replies)

    closers = []
    try:
        assert not any(open_stream().error_message for _ in range(2))
        with refused("UNAVAILABLE", "--max-streams"):
            open_stream()
        closers[0]()
        limited.assert_serving()
        assert not open_stream().error_message
    finally:
        for close in closers:
            close()


def test_the_host_budget_refuses_before_building_and_tries_again_with_room(start_server, tmp_path):
    write_model(tmp_path, "first", wide_table(1_000_000))
    server = start_server(tmp_path, poll_seconds=0.02, host_memory_budget_bytes=52_000_000)
    write_model(tmp_path, "second", wide_table(1_000_000))
    wait_until(lambda: "budget" in server.reasons())
    held = server.metrics().total("fenc_table_bytes")
    assert_mentions(server.reasons(), "about 36000000 bytes", f"hold {held:.0f} of", "52000000")
    assert server.metrics().total("fenc_model_load_failed", reason="memory") == 1

    shutil.rmtree(tmp_path / "first")
    wait_until(lambda: server.index() == [("second", "1", "READY")])


def test_the_estimate_covers_the_real_peak(start_server, tmp_path):
    write_model(tmp_path / "large", "large", wide_table(4_000_000))
    refusal = run_server(tmp_path / "large", check=True, host_memory_budget_bytes=130_000_000)
    estimate = int(re.search(r"needs about (\d+) bytes", refusal.stdout)[1])
    write_model(tmp_path / "small", "small", small_table())
    large, idle = (peak_bytes(start_server(tmp_path / name)) for name in ("large", "small"))
    assert 0.8 * estimate < large - idle < 1.1 * estimate


def test_a_file_past_the_budget_is_not_read(tmp_path):
    write_model(tmp_path, "huge", b"")
    with (tmp_path / "huge/1/model.onnx").open("r+b") as file:
        file.truncate(1 << 30)
    result = run_server(tmp_path, check=True, host_memory_budget_bytes=100 * MB)
    assert_mentions(result.stdout, "2147483648 bytes of host memory", "--host-memory-budget-bytes")


def test_the_gpu_budget_is_checked_without_a_gpu(tmp_path):
    for name in ("a", "b"):
        write_model(tmp_path, name, wide_table(100_000))
    result = run_server(tmp_path, check=True, device="cuda", cuda_memory_budget_bytes=3_000_000)
    assert result.returncode == 1
    assert_mentions(result.stderr, '"b"', "needs 1700000 bytes of GPU memory", "hold 1700000 of")


def test_a_graph_of_too_many_nodes_is_refused(tmp_path):
    nodes = [helper.make_node("Neg", [f"{i}"], [f"{i + 1}"]) for i in range(50_001)]
    model = make_model(nodes, [tensor("0", np.int64, [1])], [tensor("50001", np.int64)])
    write_model(tmp_path, "long", model)
    assert_mentions(run_server(tmp_path, check=True).stdout, "50001 nodes; the limit is 50000")


def test_a_small_file_cannot_fold_into_gigabytes(tmp_path):
    shape = helper.make_node(
        "Constant", [], ["n"], value=numpy_helper.from_array(np.int64([MB // 4]))
    )
    nodes = [shape, *(helper.make_node("ConstantOfShape", ["n"], [f"{i}"]) for i in range(2000))]
    write_model(tmp_path, "folds", make_model(nodes, [], [tensor("0", np.float32)]))
    assert_mentions(run_server(tmp_path, check=True).stdout, "computed constants", "the limit")


@pytest.mark.parametrize(
    ("method", "head", "words"),
    [("ServerLive", b"", "only an inference"), ("ModelInfer", b"\x2a\x80\x80\x80\x05", "4194304")],
)
def test_a_message_of_millions_of_empty_fields_is_not_parsed(
    start_server, small_repository, method, head, words
):
    """The head makes them the 10 MiB of an input."""
    server = start_server(small_repository)
    before = peak_bytes(server)
    call = server.channel.unary_unary(f"/inference.GRPCInferenceService/{method}")
    with refused("INVALID_ARGUMENT", words):
        call(head + b"\x7a\x00" * (5 * MB))
    assert peak_bytes(server) - before < 50 * MB


def varint(number):
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


def field(number, payload):
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def typed_request(model, count, runs=1):
    """Each of its INT64 keys takes one byte on the wire, and eight once it is parsed."""
    keys = field(5, field(3, b"\x01" * (count // runs)) * runs)
    head = field(1, b"X") + field(2, b"INT64") + field(3, varint(count))
    return field(5, head + keys) + field(1, model.encode())


def send_bytes(server, message):
    options = [("grpc.max_receive_message_length", -1)]
    with grpc.insecure_channel(server.local.address, options) as channel:
        return channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")(message)


@pytest.mark.parametrize(
    ("model", "limit", "code", "words"),
    [
        ("other", {}, "NOT_FOUND", "other"),
        ("small", {"max_request_bytes": 32 * MB}, "RESOURCE_EXHAUSTED", "--max-request-bytes"),
        ("small", {"max_in_flight_bytes": 32 * MB}, "RESOURCE_EXHAUSTED", "--max-in-flight-bytes"),
    ],
)
def test_typed_contents_are_refused_before_they_are_parsed(
    start_server, small_repository, model, limit, code, words
):
    server = start_server(small_repository, **limit)
    before = peak_bytes(server)
    with refused(code, words):
        send_bytes(server, typed_request(model, 8 * MB))
    assert peak_bytes(server) - before < 24 * MB


@pytest.mark.parametrize("runs", [1, 1024])
def test_typed_contents_are_parsed_into_their_own_size(start_server, small_repository, runs):
    server = start_server(small_repository, max_reply_bytes=MB)
    before = peak_bytes(server)
    with refused("RESOURCE_EXHAUSTED", "--max-reply-bytes"):
        send_bytes(server, typed_request("small", 9 * MB, runs))
    assert 72 * MB < peak_bytes(server) - before < 100 * MB


def test_raw_strings_are_refused_before_they_are_laid_out(start_server, tmp_path):
    write_model(tmp_path, "cities", table_model(np.array(["JFK"], object), np.int64([1])))
    server = start_server(tmp_path, max_in_flight_bytes=32 * MB)
    request = ModelInferRequest(model_name="cities", raw_input_contents=[bytes(16 * MB)])
    request.inputs.add(name="X", datatype="BYTES", shape=[4 * MB])
    before = peak_bytes(server)
    with refused("RESOURCE_EXHAUSTED", "--max-in-flight-bytes"):
        server.stub.ModelInfer(request)
    assert peak_bytes(server) - before < 32 * MB


def test_the_memory_of_a_burst_is_given_back(start_server, small_repository):
    server = start_server(small_repository)

    def resident():
        return server.metrics().total("process_resident_memory_bytes")

    before = resident()
    # One message alone makes the peak, since a quick server never holds many at once.
    messages = [request_for("other", np.zeros(size * MB)) for size in (10, 2)]
    calls = [server.stub.ModelInfer.future(messages[number > 0]) for number in range(24)]
    assert {call.code().name for call in calls} == {"NOT_FOUND"}
    assert peak_bytes(server) - before > 64 * MB
    wait_until(lambda: resident() - before < 48 * MB)
