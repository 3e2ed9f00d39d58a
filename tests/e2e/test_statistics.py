"""ModelStatistics."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from .harness import refused
from .models import small_table, write_model
from .test_streams import request, stream

STAGES = ("queue", "compute_input", "compute_infer", "compute_output")


def statistics_of(model):
    (row,) = model.server.client.get_inference_statistics(model.name).model_stats
    return row


def test_the_extension_is_advertised(cpu_server):
    assert "statistics" in cpu_server.client.get_server_metadata().extensions


def test_a_new_model_has_a_row_of_zeros(serve):
    model = serve(small_table())
    row = statistics_of(model)
    assert (row.name, row.version) == (model.name, "1")
    assert (row.last_inference, row.inference_count, row.execution_count) == (0, 0, 0)
    assert (row.inference_stats.success.count, row.inference_stats.fail.count) == (0, 0)


def test_requests_rows_and_executions_add_up(serve):
    model = serve(small_table())
    rows = 0
    for requests, size in enumerate([5, 1, 100_000], start=1):
        model(np.ones(size, np.int64))
        rows += size
        row = statistics_of(model)
        assert (row.inference_count, row.execution_count) == (rows, requests)
        for name in ("success", *STAGES):
            assert getattr(row.inference_stats, name).count == requests, name


def test_times_are_in_their_units(serve):
    model = serve(small_table())
    before = time.time_ns()
    model(np.ones(1_000_000, np.int64))
    after = time.time_ns()
    row = statistics_of(model)
    assert before // 10**6 <= row.last_inference <= after // 10**6 + 1
    stats = row.inference_stats
    # No device is given a million keys and answers in a microsecond.
    assert stats.compute_infer.ns > 1000
    assert sum(getattr(stats, name).ns for name in STAGES) <= stats.success.ns <= after - before


def test_a_failure_is_not_an_inference(serve):
    model = serve(small_table(), unknown_keys="error")
    for bad in (np.int64([1, 404]), np.float32([1])):
        with refused("INVALID_ARGUMENT"):
            model(bad)
    model(np.int64([1, 2, 3]))
    row = statistics_of(model)
    assert (row.inference_stats.success.count, row.inference_stats.fail.count) == (1, 2)
    assert row.inference_stats.fail.ns > 0
    assert row.inference_count == 3


def test_streamed_requests_are_counted(server, serve):
    model = serve(small_table())
    assert len(list(stream(server, [request("r", [1, 2], model.name)] * 7))) == 7
    row = statistics_of(model)
    assert (row.inference_stats.success.count, row.inference_count) == (7, 14)


def test_no_count_is_lost_under_load(serve):
    model = serve(small_table())
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(model, [np.int64([1, 2, 3])] * 400))
    row = statistics_of(model)
    stats = row.inference_stats
    assert (stats.success.count, stats.queue.count, row.inference_count) == (400, 400, 1200)
    assert 1 <= row.execution_count <= 400


def test_an_empty_name_gives_every_model_with_its_own_counts(start_server, tmp_path):
    write_model(tmp_path, "a", small_table(), version=3)
    write_model(tmp_path, "b", small_table())
    server = start_server(tmp_path)
    server.look_up("a", 1, 2)

    def rows(*name_and_version):
        found = server.client.get_inference_statistics(*name_and_version).model_stats
        return sorted((row.name, row.version, row.inference_count) for row in found)

    assert rows() == [("a", "3", 2), ("b", "1", 0)]
    assert rows("a") == rows("a", "3") == [("a", "3", 2)]


@pytest.mark.parametrize(
    ("name", "version", "code"),
    [("absent", "", "NOT_FOUND"), ("small", "2", "NOT_FOUND"), ("small", "x", "INVALID_ARGUMENT")],
)
def test_unknown_models_and_versions(cpu_server, name, version, code):
    with refused(code):
        cpu_server.client.get_inference_statistics(name, version)
