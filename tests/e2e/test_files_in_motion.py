"""A model and its data that are being copied, or are of different generations, are not served.

A doubt is waited out for 60 polling periods. So a test that must outlast it polls quickly, and one
that must not polls once a second.
"""

import os
import shutil
import subprocess
import threading

import numpy as np
import pytest

from tests.support.local_server import ServerError, local_server, run_server

from .harness import assert_mentions, find_tool, refused, wait_until
from .models import small_table, write_external, write_file, write_model
from .test_external_data import external, with_keys

SIZE = 4096
KEYS = np.arange(1, SIZE + 1)
QUICK = 0.01


@pytest.fixture
def ads(tmp_path):
    """The folder of a model whose version 1 adds 10 to a key."""
    return write_external(tmp_path / "models/ads/1", KEYS, KEYS + 10).parent


def added(server):
    """What the model adds to its keys, which is one number if the model is whole."""
    keys = KEYS[:-100]
    (number,) = set(server.look_up("ads", *keys) - keys)
    return number


def failure(server):
    return [sample.labels["reason"] for sample in server.metrics().select("fenc_model_load_failed")]


@pytest.mark.parametrize("size", [SIZE - 100, SIZE + 100], ids=["smaller", "larger"])
@pytest.mark.parametrize("order", [("model.onnx", "tables.bin"), ("tables.bin", "model.onnx")])
def test_files_replaced_one_by_one(start_server, ads, tmp_path, order, size):
    keys = np.arange(1, size + 1)
    new = write_external(tmp_path / "new", keys, keys + 20)
    running = start_server(ads.parent, poll_seconds=1)
    (new / order[0]).replace(ads / "1" / order[0])
    fresh = start_server(ads.parent, poll_seconds=1, exit_on_error=False)
    wait_until(lambda: failure(running))
    assert added(running) == 10
    with refused("UNAVAILABLE", "tables.bin"):
        added(fresh)

    (new / order[1]).replace(ads / "1" / order[1])
    for server in (running, fresh):
        wait_until(lambda server=server: not failure(server))
        wait_until(lambda server=server: added(server) == 20)


def test_keys_and_values_replaced_one_by_one(start_server, tmp_path):
    model = with_keys(external("keys", SIZE), external("values", SIZE))
    folder = write_model(tmp_path, "ads", model)
    KEYS.tofile(folder / "keys")
    (KEYS + 10).tofile(folder / "values")
    server = start_server(tmp_path, poll_seconds=1)
    KEYS[::-1].tofile(folder / "keys")
    wait_until(lambda: '"keys" has changed but' in server.reasons())
    assert added(server) == 10


@pytest.mark.parametrize("touch_model", [False, True], ids=["plain", "model_chmod"])
def test_data_copied_over_the_old_waits_for_its_model(start_server, ads, tmp_path, touch_model):
    server = start_server(ads.parent, poll_seconds=1)
    new = write_external(tmp_path / "new", KEYS, KEYS + 20)
    if touch_model:
        (ads / "1/model.onnx").chmod(0o600)
    shutil.copyfile(new / "tables.bin", ads / "1/tables.bin")
    wait_until(lambda: '"tables.bin" has changed but' in server.reasons())
    assert added(server) == 10
    shutil.copyfile(new / "model.onnx", ads / "1/model.onnx")
    wait_until(lambda: added(server) == 20)


def test_new_data_alone_is_used_in_the_end(start_server, ads, tmp_path):
    server = start_server(ads.parent, poll_seconds=QUICK)
    (write_external(tmp_path / "new", KEYS, KEYS + 20) / "tables.bin").replace(ads / "1/tables.bin")
    wait_until(lambda: added(server) == 20)
    assert "different generations" in server.local.log()


def test_a_model_that_no_longer_fits_its_data_is_held_for_good(start_server, ads, tmp_path):
    server = start_server(ads.parent, poll_seconds=QUICK)
    new = write_external(tmp_path / "new", KEYS[:-100], KEYS[:-100] + 20)
    (new / "model.onnx").replace(ads / "1/model.onnx")
    wait_until(lambda: "if the files are whole" in server.reasons())
    assert added(server) == 10


def test_a_checksum_tells_generations_of_one_size_apart(start_server, ads, tmp_path):
    shutil.copytree(ads / "1", ads / "2")
    new = write_external(tmp_path / "new", KEYS, KEYS + 20, checksum=True)
    (new / "model.onnx").replace(ads / "2/model.onnx")
    server = start_server(ads.parent, poll_seconds=QUICK)
    assert (added(server), failure(server)) == (10, ["invalid"])
    (new / "tables.bin").replace(ads / "2/tables.bin")
    wait_until(lambda: added(server) == 20)


@pytest.mark.parametrize(
    ("copy", "word"),
    [("open", "open for writing"), ("allocated", "never written"), ("sized", "holes")],
)
def test_a_stalled_copy(start_server, ads, tmp_path, copy, word):
    """The data has its final size, and three quarters of its bytes."""
    new = write_external(tmp_path / "new", KEYS, KEYS + 20)
    data = (new / "tables.bin").read_bytes()
    done = len(data) * 3 // 4
    running = start_server(ads.parent, poll_seconds=QUICK)
    with (new / "tables.bin").open("wb", buffering=0) as file:
        if copy == "allocated":
            os.posix_fallocate(file.fileno(), 0, len(data))
        file.truncate(len(data))
        file.write(data[:done].ljust(len(data) if copy == "open" else 0, b"\0"))
        if copy != "open":
            file.close()
        new.rename(ads / "2")
        fresh = start_server(ads.parent, poll_seconds=QUICK)
        for server in (running, fresh):
            # A file system that does not list its extents shows unwritten space as holes.
            wait_until(lambda s=server: word in s.reasons() or "holes" in s.reasons())
            assert (added(server), failure(server)) == (10, ["changing"])
        (ads / "2/tables.bin").write_bytes(data)
    for server in (running, fresh):
        wait_until(lambda server=server: added(server) == 20)


def leave_a_hole(data):
    """Rewrites the file as a download in parts leaves it, with some of the values yet to come."""
    whole = data.read_bytes()
    with data.open("wb") as file:
        file.write(whole[: 10 * SIZE])
        file.seek(14 * SIZE)
        file.write(whole[14 * SIZE :])
    return whole


def test_a_hole_in_the_middle_of_a_new_version(start_server, ads):
    server = start_server(ads.parent, poll_seconds=QUICK)
    leave_a_hole(write_external(ads / ".2", KEYS, KEYS + 20) / "tables.bin")
    (ads / ".2").rename(ads / "2")
    wait_until(lambda: "touch -a" in server.reasons())
    assert added(server) == 10


def test_a_starting_replica_waits_for_a_hole_to_fill(start_server, ads):
    whole = leave_a_hole(ads / "1/tables.bin")
    server = start_server(ads.parent, poll_seconds=1)
    assert_mentions(server.reasons(), "unfinished")
    (ads / "1/tables.bin").write_bytes(whole)
    wait_until(server.client.is_server_ready)
    assert added(server) == 10


@pytest.mark.parametrize("poll_seconds", [0, 1])
def test_a_starting_replica_stops_waiting_for_a_model_that_is_deleted(
    start_server, ads, poll_seconds
):
    write_model(ads.parent, "small", small_table())
    with (ads / "1/tables.bin").open("r+b"):
        server = start_server(ads.parent, poll_seconds=poll_seconds)
        ads.rename(ads.parent / ".ads")
    wait_until(server.client.is_server_ready)


def test_a_model_that_was_awaited_and_is_broken_ends_the_server(ads):
    def break_it():
        with local_server(ads.parent, device="cpu", poll_seconds=QUICK) as server:
            write_file(ads / "1/model.onnx", b"not a model")
            server.process.wait(60)

    with (ads / "1/tables.bin").open("r+b"), pytest.raises(ServerError, match="exit-on-error"):
        break_it()


@pytest.mark.parametrize("poll_seconds", [0, 1])
def test_a_starting_replica_waits_for_a_copy(start_server, ads, poll_seconds):
    write_model(ads.parent, "small", small_table())
    with (ads / "1/tables.bin").open("r+b"):
        server = start_server(ads.parent, poll_seconds=poll_seconds)
        server.assert_serving()
        assert not server.client.is_server_ready()
        assert run_server(ads.parent, check=True, device="cpu").returncode == 1
    wait_until(server.client.is_server_ready)
    assert added(server) == 10


def test_a_replica_that_lacks_a_model_turns_ready_only_if_told_to(start_server, ads):
    write_model(ads.parent, "small", small_table())
    with (ads / "1/tables.bin").open("r+b"):
        strict = start_server(ads.parent, poll_seconds=QUICK)
        lenient = start_server(ads.parent, poll_seconds=QUICK, exit_on_error=False)
        wait_until(lenient.client.is_server_ready)
        assert not strict.client.is_server_ready()


def test_a_growing_file_does_not_end_a_starting_replica(start_server, ads):
    """No writer shows, as when the copy runs on another machine."""
    data = ads / "1/tables.bin"
    whole = data.read_bytes()
    started = threading.Event()

    def grow():
        size = 0
        while not started.wait(0.02):
            os.truncate(data, size := size + 1)

    os.truncate(data, 0)
    grower = threading.Thread(target=grow)
    grower.start()
    try:
        server = start_server(ads.parent, poll_seconds=1)
    finally:
        started.set()
        grower.join()
    data.write_bytes(whole)
    wait_until(server.client.is_server_ready)
    assert added(server) == 10


def test_whole_files_that_give_a_clue_still_load(start_server, tmp_path):
    def append(name, padding, **options):
        folder = write_external(tmp_path / name, KEYS, KEYS + 10, **options)
        with (folder / "tables.bin").open("ab") as file:
            file.write(padding)

    append("zeros", bytes(4096))
    append("ones", b"\xff" * 64)
    append("footer", b"written by a tool")
    append("linked", KEYS.tobytes())
    os.link(tmp_path / "linked/tables.bin", tmp_path / "another-link")
    # The second is appended to the first's data.
    for name in ("first", "second"):
        write_external(tmp_path, KEYS, KEYS + 10, location="shared.bin", name=f"{name}.onnx")
    sparse = write_external(tmp_path / "sparse", KEYS, KEYS + 10) / "tables.bin"
    os.truncate(sparse, 12 * SIZE)
    os.truncate(sparse, 16 * SIZE)
    os.utime(sparse, (0, 0))  # As cp -a leaves it.
    checked = write_external(tmp_path / "checked", KEYS, KEYS + 10, checksum=True)

    with (checked / "tables.bin").open("r+b"):
        server = start_server(tmp_path)
    names = ["checked", "first", "footer", "linked", "ones", "second", "sparse", "zeros"]
    assert server.index() == [(name, "1", "READY") for name in names]
    assert {name: server.look_up(name, 1) for name in names} == {name: [11] for name in names}
    assert server.look_up("sparse", SIZE) == [0]


def test_data_that_no_model_uses_is_waited_out(start_server, ads):
    with (ads / "1/tables.bin").open("ab") as file:
        file.write(KEYS.tobytes())
    server = start_server(ads.parent, poll_seconds=QUICK)
    wait_until(server.client.is_server_ready)
    assert added(server) == 10
    assert_mentions(server.local.log(), f"data ends at {16 * SIZE}")


def test_an_old_model_with_longer_new_data_is_refused(start_server, ads, tmp_path):
    keys = np.arange(1, SIZE + 101)
    (write_external(tmp_path / "new", keys, keys + 20) / "tables.bin").replace(ads / "1/tables.bin")
    shutil.copy(tmp_path / "new/model.onnx", ads / "1/model.bak.onnx")
    os.utime(ads / "1/model.onnx", (0, 0))
    server = start_server(ads.parent, poll_seconds=QUICK, exit_on_error=False)
    wait_until(lambda: failure(server) == ["invalid"])
    assert_mentions(server.reasons(), "different generations")


def test_a_model_file_that_is_its_own_external_data(start_server, tmp_path):
    folder = write_model(tmp_path, "own", with_keys(external("model.onnx")))
    first = np.fromfile(folder / "model.onnx", np.int64, count=1).item()
    assert start_server(tmp_path).look_up("own", first) == [10]


def test_a_configmap_of_a_model_and_its_data(start_server, tmp_path):
    root = tmp_path / "ads"
    write_external(root / "..0", KEYS, KEYS + 10)
    (root / "..data").symlink_to("..0")
    for name in ("model.onnx", "tables.bin"):
        (root / name).symlink_to(f"..data/{name}")
    server = start_server(root, poll_seconds=1)
    write_external(root / "..1", KEYS, KEYS + 20)
    (root / "..data_tmp").symlink_to("..1")
    (root / "..data_tmp").replace(root / "..data")
    wait_until(lambda: added(server) == 20)
    assert "generations" not in server.local.log()


FAILING_READS = """
#define _GNU_SOURCE
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>
ssize_t pread(int file, void* buffer, size_t size, off_t offset) {
  if (access(MARKER, F_OK) != 0) return syscall(SYS_pread64, file, buffer, size, offset);
  errno = EIO;
  return -1;
}
"""


def test_a_read_error_is_retried(start_server, ads, tmp_path, monkeypatch):
    """A preloaded library fails the server's reads for as long as a marker file exists."""
    marker, library = tmp_path / "marker", tmp_path / "failing.so"
    compiler = [find_tool("x86_64-conda-linux-gnu-gcc"), "-shared", "-fPIC", "-xc"]
    command = [*compiler, f'-DMARKER="{marker}"', "-", "-o", library]
    subprocess.run(command, input=FAILING_READS, text=True, check=True)
    monkeypatch.setenv("LD_PRELOAD", str(library))
    monkeypatch.setenv("ASAN_OPTIONS", "verify_asan_link_order=0", prepend=":")
    server = start_server(ads.parent, poll_seconds=QUICK)
    marker.touch()
    write_external(ads / ".2", KEYS, KEYS + 20).rename(ads / "2")
    wait_until(lambda: "Input/output error" in server.reasons())
    assert added(server) == 10
    marker.unlink()
    wait_until(lambda: added(server) == 20)
