"""/metrics. A request is counted before its reply is sent."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.support.local_server import ROOT

from .harness import find_tool, refused, wait_until
from .models import small_table, table_model, two_tables

ODD_NAME = 'quote" back\\slash {é},=\nline'


@pytest.fixture
def oddly_named(serve):
    model = small_table()
    model.graph.node[0].name = ODD_NAME
    served = serve(model, name=ODD_NAME)
    served(np.array([1, 9]))
    return served


def test_each_request_is_counted_and_timed(server, serve):
    model = serve(small_table())
    labels = {"model": model.name, "version": "1"}
    assert model.metric("fenc_requests_total", code="OK") == 0
    for sent in range(1, 11):
        model(np.array([1]))
        metrics = server.metrics()
        assert metrics.total("fenc_requests_total", code="OK", **labels) == sent
        assert metrics.total("fenc_request_duration_seconds_count", **labels) == sent
        assert metrics.total("fenc_pending_requests", **labels) == 0
        stages = metrics.select("fenc_stage_duration_seconds_count", **labels)
        assert {"decode", "queue", "compute"} <= {stage.labels["stage"] for stage in stages}
        assert {stage.value for stage in stages} == {sent}
    in_stages = metrics.total("fenc_stage_duration_seconds_sum", **labels)
    assert in_stages > 0
    assert in_stages == pytest.approx(metrics.total("fenc_request_duration_seconds_sum", **labels))


@pytest.mark.parametrize("histogram", ["request", "stage"])
def test_buckets_start_at_10_microseconds(cpu_server, histogram):
    buckets = cpu_server.metrics().select(f"fenc_{histogram}_duration_seconds_bucket")
    assert min(float(bucket.labels["le"]) for bucket in buckets) == pytest.approx(10e-6)


def test_failures_are_counted_by_code(serve):
    model = serve(small_table())
    with refused("INVALID_ARGUMENT"):
        model(np.float32([1]))
    assert model.metric("fenc_requests_total", code="INVALID_ARGUMENT") == 1
    assert model.metric("fenc_requests_total", code="OK") == 0
    assert model.metric("fenc_lookup_keys_total") == 0


def test_keys_and_unknown_keys_are_counted_by_table(serve, index):
    model = serve(two_tables(), index=index)
    rng = np.random.default_rng(11)
    users, prices = rng.integers(0, 4, 100_003), rng.choice(np.float32([0.5, 1.5, 9]), (777, 2))
    for _ in range(2):
        model.run({"user": users, "price": prices})
    for feature, keys, unknown in [
        ("user", users.size, np.isin(users, [0, 3]).sum()),
        ("price", prices.size, (prices == 9).sum()),
    ]:
        labels = {"table": f"{feature}_code", "feature": feature}
        assert model.metric("fenc_lookup_keys_total", **labels) == 2 * keys
        assert model.metric("fenc_lookup_misses_total", **labels) == 2 * unknown


@pytest.mark.parametrize(
    ("shape", "keys", "feature"),
    [
        ("[N, 3]", "keys = Identity(a)", "a"),
        ("[N, M]", "keys = Add(b, two)", "b"),
        ("[N, 3]", "keys = Gather<axis = 1>(b, two)", "b[2]"),
        ("[N, M]", "keys = Gather<axis = 1>(b, two)", "b"),
        ("[N, 3]", "ab = Concat<axis = 1>(a, b) keys = Gather<axis = 1>(ab, two)", "a[2]"),
        ("[N, 1]", "ab = Concat<axis = 1>(a, a, b) keys = Gather<axis = 1>(ab, two)", "b"),
        ("[N, 3]", "size = Shape(a) keys = Reshape(b, size)", "b"),
        ("[N, 3]", "keys = Add(a, b)", ""),
    ],
)
def test_a_table_is_labelled_with_the_source_of_its_keys(serve, shape, keys, feature):
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 4]>
        features (int64{shape} a, int64{shape} b) => (int64[R, C] Y) <int64[1] two = {{2}}> {{
          {keys}
          Y = ai.onnx.ml.LabelEncoder<keys_int64s = [1], values_int64s = [5]>(keys)
        }}""")
    assert [table["feature"] for table in serve(model).plan()["tables"]] == [feature]


def test_a_key_whose_value_is_the_default_is_not_unknown(serve, index):
    model = serve(table_model([1, 2], [-1, 5]), index=index)
    assert model(np.array([1, 1, 3])).tolist() == [-1, -1, -1]
    assert model.metric("fenc_lookup_misses_total") == 1


@pytest.mark.parametrize(("index", "most_bytes_a_key"), [("sorted", 18), ("hash", 32)])
def test_table_bytes(serve, device, index, most_bytes_a_key):
    keys, values = np.random.default_rng(12).integers(-(2**63), 2**63, (2, 100_000))
    model = serve(table_model(keys, values), index=index)
    size = model.metric("fenc_table_bytes", table="encoder", device=device)
    assert values.nbytes < size <= most_bytes_a_key * len(keys)
    assert size == model.plan()["tables"][0]["bytes"]


def test_resident_memory_is_what_the_kernel_says(cpu_server):
    status = Path(f"/proc/{cpu_server.local.process.pid}/status").read_text()
    expected = int(re.search(r"VmRSS:\s*(\d+) kB", status)[1]) * 1024
    resident = cpu_server.metrics().total("process_resident_memory_bytes")
    assert resident == pytest.approx(expected, rel=0.25)


def test_a_waiting_request_counts_as_bytes_in_flight(server, serve):
    def in_flight():
        return server.metrics().total("fenc_in_flight_bytes")

    model, keys = serve(small_table(), max_queue_delay="1s"), np.arange(100_000)
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(model, keys)
        wait_until(lambda: in_flight() >= 2 * keys.nbytes)
    assert len(reply.result()) == len(keys)
    wait_until(lambda: in_flight() == 0)


def test_every_metric_is_in_the_manual(server):
    served = re.findall(r"(?m)^# TYPE ((?!exposer_)\S+)", server.metrics().text)
    manual = (ROOT / "docs/metrics.md").read_text()
    assert "fenc_requests_total" in served
    assert [name for name in served if f"| `{name}` |" not in manual] == []


def test_made_up_names_add_no_series(cpu_server):
    def not_found():
        return sum(s.value for s in cpu_server.metrics().select(requests, code="NOT_FOUND"))

    requests = "fenc_requests_total"
    before = not_found()
    for i in range(5):
        with refused("NOT_FOUND"):
            cpu_server.look_up(f"made_up_{i}", 1)
        with refused("NOT_FOUND"):
            cpu_server.client.infer("small", [], model_version=str(100 + i))
    assert not_found() == before + 10
    series = cpu_server.metrics().samples
    assert {(s.labels.get("model", ""), s.labels.get("version", "")) for s in series} == {
        ("", ""),
        ("small", "1"),
    }


def test_an_unloaded_model_leaves_the_metrics(server, serve):
    name = serve(small_table()).name
    assert server.metrics().select("fenc_table_bytes", model=name)
    server.client.unload_model(name)
    assert not server.metrics().select("fenc_table_bytes", model=name)


def test_odd_characters_in_labels(oddly_named):
    assert oddly_named.metric("fenc_lookup_misses_total", table=ODD_NAME) == 1


@pytest.mark.usefixtures("oddly_named")
def test_promtool_accepts_the_metrics(server):
    command = [find_tool("promtool"), "check", "metrics"]
    result = subprocess.run(command, input=server.metrics().text, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
