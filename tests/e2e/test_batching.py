"""Merging requests, and choosing their device, as clients see them."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from onnx import helper
from tritonclient.grpc import service_pb2

from tests.support.inference import infer, plan_of, to_inputs
from tests.support.onnx_models import make_model, tensor

from .harness import assert_mentions, refused, wait_until
from .models import encoder_model, small_table, table_model, two_tables, write_model

# Long enough that requests sent together meet, even on a busy machine.
DELAY = "500ms"


def statistics(model):
    (row,) = model.server.client.get_inference_statistics(model.name).model_stats
    return row


def at_once(call, requests):
    with ThreadPoolExecutor(len(requests)) as pool:
        return [pool.submit(call, request) for request in requests]


def start(model, keys, **options):
    request = service_pb2.ModelInferRequest(model_name=model.name)
    request.inputs.add(name="X", datatype="INT64", shape=[len(keys)])
    request.raw_input_contents.append(np.int64(keys).tobytes())
    return model.server.stub.ModelInfer.future(request, **options)


def test_merged_requests_get_their_own_rows_and_count_once(serve):
    model = serve(two_tables(), max_queue_delay=DELAY)
    random = np.random.default_rng(1)
    requests = [
        {
            "user": random.integers(1, 4, rows),
            "price": random.choice(np.float32([0.5, 1.5, 9]), (rows, 2)),
        }
        for rows in range(8)
    ]
    for request, reply in zip(requests, at_once(model.run, requests), strict=True):
        user, price = request["user"], request["price"]
        np.testing.assert_array_equal(
            reply.result()["user_code"], np.where(user < 3, user * 10, -1)
        )
        np.testing.assert_array_equal(
            reply.result()["price_code"], np.where(price < 9, price * 10, -2)
        )
    counts = statistics(model)
    assert counts.inference_count == 28
    assert counts.execution_count < counts.inference_stats.success.count == 8
    assert model.metric("fenc_batch_rows_sum") == 28
    assert model.metric("fenc_batch_rows_count") == counts.execution_count
    assert model.metric("fenc_lookup_keys_total") == 28 * 3
    unknown = sum((each["user"] == 3).sum() + (each["price"] == 9).sum() for each in requests)
    assert model.metric("fenc_lookup_misses_total") == unknown


def test_strings_merge_too(serve):
    table = encoder_model(
        object, object, keys_strings=["a", "a longer key"], values_strings=["x", "yy"]
    )
    model = serve(table, max_queue_delay=DELAY)
    requests = [np.array(keys, object) for keys in (["a"], ["a longer key", "?", "a"])]
    replies = [reply.result().tolist() for reply in at_once(model, requests)]
    assert replies == [[b"x"], [b"yy", b"_Unused", b"x"]]
    assert statistics(model).execution_count == 1


def test_one_bad_request_fails_alone(serve):
    model = serve(small_table(), max_queue_delay=DELAY, unknown_keys="error")
    first, bad, last = at_once(model, [np.int64(keys) for keys in ([1, 2], [3, 7], [3])])
    assert (first.result().tolist(), last.result().tolist()) == ([10, 20], [30])
    with refused("INVALID_ARGUMENT", "the key 7 at position 1 "):
        bad.result()
    assert model.metric("fenc_lookup_keys_total") == 5


def test_an_input_of_one_row_is_broadcast_within_its_own_request(serve):
    ports = [tensor(name, np.int64, [name]) for name in "ABY"]
    adder = make_model([helper.make_node("Add", ["A", "B"], ["Y"])], ports[:2], ports[2:])
    model = serve(adder, max_queue_delay=DELAY)
    requests = [
        {"A": np.int64([1, 2]), "B": np.int64([10])},
        {"A": np.int64([3]), "B": np.int64([20, 30])},
    ]
    replies = [reply.result()["Y"].tolist() for reply in at_once(model.run, requests)]
    assert replies == [[11, 12], [23, 33]]


def test_a_model_that_looks_across_rows_is_never_merged(serve):
    nodes = [
        helper.make_node("ReduceMax", ["X"], ["most"]),
        helper.make_node("Sub", ["X", "most"], ["Y"]),
    ]
    ports = [tensor(name, np.int64, ["N"]) for name in "XY"]
    model = serve(make_model(nodes, ports[:1], ports[1:]), max_queue_delay=DELAY)
    replies = at_once(model, [np.int64([1, 2]), np.int64([30, 40])])
    assert [reply.result().tolist() for reply in replies] == [[-1, 0], [-10, 0]]
    assert_mentions(" ".join(model.plan()["warnings"]), "max_queue_delay has no effect")


def test_expired_and_cancelled_requests_never_run(serve):
    model = serve(small_table(), max_queue_delay="2s")
    cancelled = start(model, [1])
    expired = start(model, [1, 2], timeout=0.5)
    wait_until(lambda: model.metric("fenc_pending_requests") == 2)
    cancelled.cancel()
    with refused("DEADLINE_EXCEEDED", "timeout parameter"):
        model.server.client.infer(model.name, to_inputs({"X": np.int64([3])}), timeout=1)
    assert expired.code() == grpc.StatusCode.DEADLINE_EXCEEDED
    wait_until(lambda: model.metric("fenc_pending_requests") == 0)
    assert model.metric("fenc_requests_total", code="CANCELLED") == 1
    assert model.metric("fenc_lookup_keys_total") == 0


def test_results_are_right_under_concurrent_load(serve):
    keys = np.arange(0, 200_000, 2)
    model = serve(table_model(keys, keys * 3))

    def load(seed):
        random = np.random.default_rng(seed)
        for size in random.choice([1, 50, 5_000, 40_000, 700_000], 12):
            x = random.integers(0, 200_000, size)
            np.testing.assert_array_equal(model(x), np.where(x % 2 == 0, x * 3, -1))

    for client in at_once(load, range(8)):
        client.result()


@pytest.mark.usefixtures("gpu")
def test_auto_routes_by_size_and_holds_tables_on_both_sides_on_cuda(start_server, tmp_path):
    write_model(tmp_path, "routed", small_table())
    write_model(tmp_path, "eager", small_table(), gpu_min_bytes=16)
    write_model(tmp_path, "fixed", small_table(), device="cuda")
    server = start_server(tmp_path, device="auto")
    for name, on_cpu in {"routed": 2, "eager": 1, "fixed": 0}.items():
        for size in (1, 2, 2_000_000):
            assert (infer(server.client, name, {"X": np.full(size, 2)})["Y"] == 20).all()
        total = server.metrics().total
        assert total("fenc_device_requests_total", model=name, device="cpu") == on_cpu
        assert total("fenc_device_requests_total", model=name, device="cuda") == 3 - on_cpu
        memory = plan_of(server.client, name)["memory"]
        assert memory["cuda_bytes"] == total("fenc_table_bytes", model=name, device="cuda") > 0
        assert (memory["host_bytes"] > 0) == (on_cpu > 0)


def test_device_cuda_plans_no_host_copy(gpu_plan):
    plan = gpu_plan(small_table())
    assert (plan["also_on_cpu"], plan["memory"]["host_bytes"]) == (False, 0)


def test_a_squeeze_with_no_axes_takes_one_row(serve):
    node = helper.make_node("Squeeze", ["X"], ["Y"])
    model = serve(make_model([node], [tensor("X", np.int64, ["N", 1])], [tensor("Y", np.int64)]))
    assert model(np.int64([[5]])).tolist() == 5
