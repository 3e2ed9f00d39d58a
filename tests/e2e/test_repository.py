"""How models are found, replaced, loaded and unloaded."""

import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tritonclient.grpc.service_pb2 import RepositoryIndexRequest

from tests.support.local_server import run_server

from .harness import assert_mentions, refused, wait_until
from .models import small_table, write_external, write_file, write_model


@pytest.fixture
def polling(start_server, tmp_path):
    write_model(tmp_path, "small", small_table())
    return start_server(tmp_path, poll_seconds=0.02)


def test_layouts(start_server, tmp_path):
    write_file(tmp_path / "flat.onnx", small_table(1))
    for version in (2, 10, "011", "new"):
        write_model(tmp_path, "versioned", small_table(2 if version == 10 else 3), version)
    (tmp_path / "versioned/config.pbtxt").write_text("max_batch_size: 8")
    (tmp_path / "README.md").write_text("Not a model.")
    write_model(tmp_path, "..data", b"hidden")

    server = start_server(tmp_path)

    assert server.index() == [("flat", "1", "READY"), ("versioned", "10", "READY")]
    assert (server.look_up("flat", 1), server.look_up("versioned", 1)) == ([1], [2])
    assert_mentions(server.local.log(), "config.pbtxt", "versioned/011", "versioned/new")


def test_one_file_as_the_repository(start_server, tmp_path):
    write_file(tmp_path / "small.onnx", small_table())
    write_file(tmp_path / "neighbour.onnx", small_table())
    server = start_server(tmp_path / "small.onnx")
    assert server.index() == [("small", "1", "READY")]
    server.assert_serving()


def test_one_models_folder_as_the_repository(start_server, tmp_path):
    write_model(tmp_path, "small", small_table(), 4, unknown_keys="error")
    server = start_server(f"{tmp_path}/small/")
    assert server.index() == [("small", "4", "READY")]
    with refused("INVALID_ARGUMENT", "unknown"):
        server.look_up("small", 7)


@pytest.mark.parametrize("neighbour", [None, "other.onnx", "other/1/model.onnx"])
@pytest.mark.parametrize("settings", ["", "model"])
def test_a_folder_that_holds_model_onnx(start_server, tmp_path, neighbour, settings):
    """It is both one model's folder and a repository that holds NAME.onnx."""
    root = tmp_path / "small"
    write_file(root / "model.onnx", small_table())
    if neighbour:
        write_file(root / neighbour, small_table(2))
    if settings or neighbour != "other.onnx":
        write_file(root / settings / "fenc.yaml", b"unknown_keys: error")
    server = start_server(root)
    assert server.look_up("small", 1) == server.look_up("model", 1) == [10]
    assert not neighbour or server.look_up("other", 1) == [2]
    if settings or neighbour != "other.onnx":
        with refused("INVALID_ARGUMENT", "unknown"):
            server.look_up("small", 7)


@pytest.mark.parametrize("other", ["small.onnx", "small/model.onnx", "small/1/model.onnx"])
def test_a_model_whose_name_is_a_number_renames_no_other(start_server, tmp_path, other):
    write_file(tmp_path / other, small_table())
    write_file(tmp_path / "2024/model.onnx", small_table(2))
    server = start_server(tmp_path)
    assert (server.look_up("small", 1), server.look_up("2024", 1)) == ([10], [2])


@pytest.mark.parametrize("other", [None, "other.onnx", "other/1/model.onnx"])
def test_a_numbered_folder_has_both_names_whatever_is_beside_it(start_server, tmp_path, other):
    write_file(tmp_path / "small/7/model.onnx", small_table())
    if other:
        write_file(tmp_path / "small" / other, small_table(2))
    server = start_server(tmp_path / "small")
    assert server.look_up("small", 1) == server.look_up("7", 1) == [10]


def test_what_lies_in_one_models_folder_does_not_stop_it(start_server, tmp_path):
    write_model(tmp_path, "small", small_table())
    write_file(tmp_path / "small/staging/model.onnx", small_table(2))
    write_file(tmp_path / "small/old.onnx", b"not a model")
    start_server(tmp_path / "small").assert_serving()


@pytest.mark.parametrize("file", ["model.onnx", "1/model.onnx"])
def test_a_model_is_named_after_its_link(start_server, tmp_path, file):
    for release in (1, 2):
        write_file(tmp_path / f"release-{release}" / file, small_table(release))
    (tmp_path / "small").symlink_to("release-1")
    server = start_server(tmp_path / "small", poll_seconds=0.02)
    (tmp_path / "next").symlink_to("release-2")
    (tmp_path / "next").replace(tmp_path / "small")
    wait_until(lambda: server.look_up("small", 1) == [2])
    assert server.index() == [("small", "1", "READY")]


def test_a_repository_in_another_containers_root(start_server, tmp_path):
    """For an oci:// URI, KServe links /mnt/models to /proc/PID/root/models of a sidecar."""
    image, mount = tmp_path / "image", tmp_path / "mount"
    write_external(image / "small/1", [1, 2, 3], [10, 20, 30])
    mount.mkdir()
    script = 'mount --bind "$0" "$1" && echo mounted && exec cat'
    command = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, image, mount]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as sidecar:
        if not sidecar.stdout.readline():
            pytest.skip("this user cannot make a mount namespace")
        (tmp_path / "models").symlink_to(f"/proc/{sidecar.pid}/root{mount}")
        start_server(tmp_path / "models").assert_serving()


@pytest.mark.parametrize("older", ["large", "small"])
def test_models_fit_a_budget_whichever_came_first(start_server, tmp_path, older):
    """The large one peaks at 9 MB and holds 5; the small one peaks at 3.6 and holds 2."""
    for name, size in (("large", 250_000), ("small", 100_000)):
        write_external(tmp_path / name / "1", np.arange(size) << 32, np.arange(size), checksum=True)
    os.utime(tmp_path / older / "1/model.onnx", (0, 0))
    budget = {"host_memory_budget_bytes": 10_000_000}
    server = start_server(tmp_path, **budget)
    assert server.look_up("large", 5 << 32) == server.look_up("small", 5 << 32) == [5]
    assert server.metrics().select("fenc_model_load_failed") == []
    assert run_server(tmp_path, check=True, device="cpu", **budget).returncode == 0


def test_the_model_that_came_last_is_the_one_that_does_not_fit(start_server, tmp_path):
    for name in ("b", "a"):
        keys = np.arange(250_000) << 32
        write_external(tmp_path / name / "1", keys, keys, checksum=True)
    os.utime(tmp_path / "b/1/model.onnx", (0, 0))
    server = start_server(tmp_path, host_memory_budget_bytes=10_000_000, exit_on_error=False)
    assert server.index() == [("a", "1", "UNAVAILABLE"), ("b", "1", "READY")]
    assert "budget" in server.reasons()


def test_a_new_version_does_not_cost_a_model_its_place(start_server, tmp_path):
    keys = np.arange(250_000) << 32
    write_external(tmp_path / "b/1", keys, keys, checksum=True)
    os.utime(tmp_path / "b/1/model.onnx", (0, 0))
    for folder in ("a/1", "b/2"):
        write_external(tmp_path / folder, keys, keys, checksum=True)
    server = start_server(tmp_path, host_memory_budget_bytes=10_000_000, exit_on_error=False)
    assert ("b", "2", "READY") in server.index()


@pytest.mark.parametrize("model", ["small.onnx", "small/1/model.onnx"])
def test_settings_where_they_would_not_be_read(tmp_path, model):
    write_file(tmp_path / model, small_table())
    (tmp_path / model).with_name("fenc.yaml").write_text("unknown_keys: error")
    result = run_server(tmp_path, check=True, device="cpu")
    assert result.returncode == 1
    assert_mentions(result.stderr, 'belongs at "small/fenc.yaml"')


def test_settings_behind_a_dangling_link(tmp_path):
    write_model(tmp_path, "small", small_table())
    (tmp_path / "small/fenc.yaml").symlink_to("absent")
    result = run_server(tmp_path, check=True, device="cpu")
    assert result.returncode == 1
    assert_mentions(result.stderr, "fenc.yaml", "No such file")


def test_a_load_call_leaves_no_other_model_loading(start_server, tmp_path):
    write_model(tmp_path, "small", small_table())
    server = start_server(tmp_path, poll_seconds=0, allow_model_control=True)
    write_model(tmp_path, "new", small_table())
    server.client.load_model("small")
    assert server.index() == [("new", "1", "READY"), ("small", "1", "READY")]


def test_a_repository_that_does_not_exist(tmp_path):
    result = run_server(tmp_path / "absent", device="cpu")
    assert result.returncode == 1
    assert_mentions(result.stderr, "model repository", "No such file")


def test_a_broken_model_ends_the_server(tmp_path):
    write_model(tmp_path, "small", small_table())
    write_model(tmp_path, "broken", b"not a model")
    result = run_server(tmp_path, device="cpu")
    assert result.returncode == 1
    assert_mentions(result.stderr, '"broken"', "corrupt", "--exit-on-error=false")


def test_a_broken_model_can_be_listed_instead(start_server, tmp_path):
    write_model(tmp_path, "small", small_table())
    write_model(tmp_path, "broken", b"not a model")

    server = start_server(tmp_path, exit_on_error=False)

    assert server.index() == [("broken", "1", "UNAVAILABLE"), ("small", "1", "READY")]
    assert "corrupt" in server.reasons()
    ready = server.stub.RepositoryIndex(RepositoryIndexRequest(ready=True)).models
    assert [model.name for model in ready] == ["small"]
    assert not server.client.is_model_ready("broken")
    with refused("UNAVAILABLE", '"broken"', "corrupt"):
        server.look_up("broken", 1)
    server.assert_serving()


def test_polling_finds_a_new_version(polling):
    write_model(polling.repository, "small", small_table(100), version=2)
    wait_until(lambda: polling.index() == [("small", "2", "READY")])
    assert polling.look_up("small", 1) == [100]


@pytest.mark.parametrize("version", [1, 2], ids=["in_place", "new_version"])
def test_a_broken_update_keeps_the_old_model_until_it_is_mended(polling, version):
    write_model(polling.repository, "small", b"not a model", version)
    wait_until(lambda: "corrupt" in polling.reasons())
    assert ("small", "1", "READY") in polling.index()
    polling.assert_serving()

    write_model(polling.repository, "small", small_table(100), version)
    wait_until(lambda: polling.look_up("small", 1) == [100])
    assert polling.index() == [("small", str(version), "READY")]


def test_readiness_follows_models_that_come_and_go(start_server, tmp_path):
    server = start_server(tmp_path, poll_seconds=0.02)
    assert server.client.is_server_live()
    assert not server.client.is_server_ready()

    write_model(tmp_path, "small", small_table())
    wait_until(server.client.is_server_ready)
    server.assert_serving()

    shutil.rmtree(tmp_path / "small")
    wait_until(lambda: server.index() == [])
    assert not server.client.is_server_ready()


def test_model_control_is_off_by_default(cpu_server):
    for call in (cpu_server.client.load_model, cpu_server.client.unload_model):
        with refused("PERMISSION_DENIED", "--allow-model-control"):
            call("small")
    cpu_server.assert_serving()


def test_unload_and_load(server, serve):
    name = serve(small_table()).name
    server.client.unload_model(name)
    assert (name, "1", "UNAVAILABLE") in server.index()
    with refused("UNAVAILABLE", "unloaded"):
        server.look_up(name, 1)
    server.client.load_model(name)
    assert server.look_up(name, 1) == [10]


def test_only_the_repositorys_models_can_be_loaded(server):
    with refused("NOT_FOUND", '"../models/small"'):
        server.client.load_model("../models/small")
    with refused("INVALID_ARGUMENT", "repository"):
        server.client.load_model("small", config="{}", files={"file:1/model.onnx": b"other"})
    server.assert_serving()


def test_swapping_a_table_drops_no_call(server, serve):
    name = serve(small_table(1)).name
    done = threading.Event()
    replies = set()

    def call_until_done():
        while not done.is_set():
            replies.add(tuple(server.look_up(name, 1, 2, 3)))

    with ThreadPoolExecutor(2) as threads:
        callers = [threads.submit(call_until_done) for _ in range(2)]
        try:
            for factor in range(2, 12):
                serve(small_table(factor), name=name)
                wait_until(lambda factor=factor: (factor, 2 * factor, 3 * factor) in replies)
        finally:
            done.set()
    assert [caller.exception() for caller in callers] == [None, None]
    assert replies <= {(factor, 2 * factor, 3 * factor) for factor in range(1, 12)}
