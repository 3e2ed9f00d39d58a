"""Which versions serve, and what happens to them as their files change."""

import os
import shutil
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from tests.support.inference import to_inputs
from tests.support.local_server import run_server

from .harness import assert_mentions, refused, wait_until
from .models import small_table, write_external, write_file, write_model


def ready(server):
    return [version for _, version, state in server.index() if state == "READY"]


def factor_of(server, version=""):
    reply = server.client.infer("small", to_inputs({"X": np.int64([1])}), model_version=version)
    return reply.as_numpy("Y").item()


def failures(server):
    samples = server.metrics().select("fenc_model_load_failed")
    return [(sample.labels["version"], sample.labels["reason"]) for sample in samples]


def set_settings(server, text):
    write_file(server.repository / "small/fenc.yaml", text.encode())


@pytest.fixture
def three_versions(start_server, tmp_path):
    """Version N multiplies by N."""
    for version in (1, 2, 10):
        write_model(tmp_path, "small", small_table(version), version, newest_versions=2)
    return start_server(tmp_path, poll_seconds=0.02)


def test_the_newest_few_serve_and_move_on(three_versions):
    server = three_versions
    assert [factor_of(server, version) for version in ("", "2", "10")] == [10, 2, 10]
    assert server.client.get_model_metadata("small").versions == ["2", "10"]
    assert len(server.client.get_inference_statistics("small").model_stats) == 2
    with refused("NOT_FOUND", '"1"'):
        factor_of(server, "1")

    write_model(server.repository, "small", small_table(11), 11)
    wait_until(lambda: ready(server) == ["10", "11"])
    wait_until(lambda: not server.metrics().select("fenc_requests_total", version="2"))


def test_pinning_rolls_back(three_versions):
    server = three_versions
    set_settings(server, "pinned_versions: [1]")
    wait_until(lambda: server.index() == [("small", "1", "READY")])
    assert factor_of(server) == 1


def test_removing_the_newest_rolls_back(three_versions):
    shutil.rmtree(three_versions.repository / "small/10")
    wait_until(lambda: ready(three_versions) == ["1", "2"])


def test_a_pin_with_no_folder_leaves_the_newest_serving(three_versions):
    server = three_versions
    set_settings(server, "pinned_versions: 7")
    wait_until(lambda: "has no folder" in server.reasons())
    assert (ready(server), factor_of(server)) == (["10"], 10)


def test_broken_settings_change_nothing(three_versions):
    server = three_versions
    set_settings(server, "newest_versions: [")
    wait_until(lambda: failures(server) == [("10", "invalid"), ("2", "invalid")])
    assert ready(server) == ["2", "10"]
    assert "not valid YAML" in server.reasons()


def test_a_failure_has_a_series_until_its_version_goes(three_versions):
    server = three_versions
    write_model(server.repository, "small", b"not a model", 11)
    wait_until(lambda: failures(server) == [("11", "invalid")])
    assert (ready(server), server.client.is_server_ready()) == (["2", "10"], True)
    shutil.rmtree(server.repository / "small/11")
    wait_until(lambda: failures(server) == [])


def test_check_plans_each_version_that_would_serve(three_versions):
    result = run_server(three_versions.repository, check=True, device="cpu")
    assert_mentions(result.stdout, "version 10\n", "version 2\n")
    assert "version 1\n" not in result.stdout


def save_with_external_data(folder, value):
    write_external(folder, np.arange(1000), np.full(1000, value))


def test_a_configmap_swap_drops_no_call(start_server, tmp_path):
    """As the kubelet does: a new folder, a link renamed over ..data, the old folder removed."""
    save_with_external_data(tmp_path / "..0/small/1", 0)
    (tmp_path / "..data").symlink_to("..0")
    (tmp_path / "small").symlink_to("..data/small")
    server = start_server(tmp_path, poll_seconds=0.005)
    for number in range(1, 20):
        save_with_external_data(tmp_path / f"..{number}/small/1", number)
        (tmp_path / "..data_tmp").symlink_to(f"..{number}")
        (tmp_path / "..data_tmp").replace(tmp_path / "..data")
        shutil.rmtree(tmp_path / f"..{number - 1}")
        wait_until(lambda number=number: factor_of(server) == number)


def test_data_that_is_being_overwritten_in_place_is_not_served(start_server, tmp_path):
    save_with_external_data(tmp_path / "small/1", 1)
    server = start_server(tmp_path, poll_seconds=1)
    noticed = threading.Event()

    def write_slowly():
        # The values follow the keys. The file keeps its size, and is always a valid table.
        with (tmp_path / "small/1/tables.bin").open("r+b", buffering=0) as file:
            file.seek(8000)
            while not noticed.wait(0.05):
                file.write(np.int64(2).tobytes())
            file.write(np.full(1000 - (file.tell() - 8000) // 8, 2).tobytes())

    writer = threading.Thread(target=write_slowly)
    writer.start()
    try:
        wait_until(lambda: failures(server) == [("1", "changing")])
        assert server.look_up("small", 0, 999) == [1, 1]
    finally:
        noticed.set()
        writer.join()
    # New data is held back for a while if its model has not changed too.
    (tmp_path / "small/1/model.onnx").touch()
    wait_until(lambda: server.look_up("small", 0, 999) == [2, 2])


@pytest.mark.parametrize("path", ["small", "small/2", "small/2/model.onnx"])
def test_files_that_are_away_for_a_while_change_nothing(start_server, tmp_path, path):
    for version in (1, 2):
        write_model(tmp_path, "small", small_table(version), version)
    server = start_server(tmp_path, poll_seconds=1)
    (tmp_path / path).rename(tmp_path / ".away")
    wait_until(lambda: "are gone" in server.reasons())
    assert (factor_of(server), failures(server)) == (2, [("2", "changing")])
    assert server.client.is_server_ready()

    (tmp_path / ".away").rename(tmp_path / path)
    wait_until(lambda: failures(server) == [])
    assert (ready(server), factor_of(server)) == (["2"], 2)


@pytest.mark.parametrize(
    ("served", "stale"), [("1/model.onnx", "model.onnx"), ("1/table.onnx", "1/model.onnx")]
)
def test_a_stale_neighbour_does_not_stand_in_for_a_file(start_server, tmp_path, served, stale):
    write_file(tmp_path / "small" / served, small_table(2))
    write_file(tmp_path / "small" / stale, small_table(1))
    name = Path(served).name
    (tmp_path / "small/config.pbtxt").write_text(f'default_model_filename: "{name}"')
    server = start_server(tmp_path, poll_seconds=1)
    (tmp_path / "small" / served).unlink()
    wait_until(lambda: "are gone" in server.reasons())
    assert factor_of(server) == 2


def test_an_unloaded_model_stays_so_when_its_folder_comes_back(start_server, tmp_path):
    for name in ("small", "other"):
        write_model(tmp_path, name, small_table())
    server = start_server(tmp_path, poll_seconds=0.3, allow_model_control=True)
    server.client.unload_model("other")
    (tmp_path / "other").rename(tmp_path / ".away")
    wait_until(lambda: len(server.index()) == 1)
    (tmp_path / ".away").rename(tmp_path / "other")
    wait_until(lambda: len(server.index()) == 2)
    assert "unloaded" in server.reasons()


def test_a_load_call_believes_at_once_that_files_are_gone(start_server, tmp_path):
    for version in (1, 2):
        write_model(tmp_path, "small", small_table(version), version)
    server = start_server(tmp_path, poll_seconds=0, allow_model_control=True)
    shutil.rmtree(tmp_path / "small/2")
    server.client.load_model("small")
    assert server.index() == [("small", "1", "READY")]


def test_a_new_replica_serves_the_newest_version_that_loads(start_server, tmp_path):
    write_model(tmp_path, "small", small_table(1), 1)
    running = start_server(tmp_path, poll_seconds=0.02)
    write_model(tmp_path, "small", b"not a model", 3)
    write_model(tmp_path, "small", small_table(2), 2)
    for empty in ("small/4", "new/1"):
        (tmp_path / empty).mkdir(parents=True)
    write_file(tmp_path / "small/5/tables.bin", b"its model has yet to come")
    expected = [("small", "2", "READY"), ("small", "3", "UNAVAILABLE")]
    wait_until(lambda: running.index() == expected)

    fresh = start_server(tmp_path)
    assert (fresh.index(), factor_of(fresh)) == (expected, 2)
    assert failures(fresh) == [("3", "invalid")]
    assert_mentions(fresh.local.log(), "small/4", "small/5", "new/1")
    result = run_server(tmp_path, check=True, device="cpu")
    assert result.returncode == 1
    assert_mentions(result.stdout, "corrupt", "version 2\n")


def test_a_new_replica_does_not_fall_back_past_a_pin(tmp_path):
    write_model(tmp_path, "small", small_table(), 1)
    write_model(tmp_path, "small", b"not a model", 2, pinned_versions=2)
    result = run_server(tmp_path, device="cpu")
    assert result.returncode == 1
    assert_mentions(result.stderr, "version 2", "corrupt")


def test_a_stray_version_folder_does_not_make_the_repository_one_model(three_versions):
    write_file(three_versions.repository / "2/model.onnx", small_table())
    wait_until(lambda: ("2", "1", "READY") in three_versions.index())
    assert factor_of(three_versions) == 10


def test_a_load_call_waits_for_other_models_files_to_settle(start_server, tmp_path):
    for name in ("small", "other"):
        write_model(tmp_path, name, small_table(1))
    server = start_server(tmp_path, poll_seconds=0, allow_model_control=True)
    began = time.time()
    write_model(tmp_path, "small", small_table(2))
    server.client.load_model("other")
    assert time.time() - began > 0.9
    assert factor_of(server) == 2


def test_a_load_leaves_no_thread_at_its_low_priority(three_versions):
    factor_of(three_versions)
    threads = Path(f"/proc/{three_versions.local.process.pid}/task").iterdir()
    priorities = {os.getpriority(os.PRIO_PROCESS, int(thread.name)) for thread in threads}
    assert priorities == {os.getpriority(os.PRIO_PROCESS, 0)}
