"""The chart's pod following a bucket, while a client calls it all the time."""

import itertools
import os
import re
import shlex
import shutil
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import numpy as np
import onnx
import pytest
from tritonclient.grpc import InferenceServerClient

from tests.e2e.models import small_table, table_model, write_external, write_file, write_model
from tests.e2e.test_client_command import CLIENT
from tests.support.inference import infer
from tests.support.local_server import ROOT

from .bucket import SOURCE, Bucket, error, listing
from .manifests import CHART
from .replica import GONE, KEYS, POLL_SECONDS, Replica, bucket_pod
from .tools import attempt, daemon, listens, run


@pytest.fixture
def bucket(tmp_path):
    with Bucket(tmp_path / "store") as bucket:
        yield bucket


@pytest.fixture
def work(tmp_path):
    """The publisher's own copy of the repository."""
    return tmp_path / "work"


@pytest.fixture
def replica(tmp_path, bucket):
    """`with replica(*models)` starts a pod on the bucket, and watches those models."""
    numbers = itertools.count()

    @contextmanager
    def start(*models, **variables):
        pod = bucket_pod(tmp_path / f"pod-{next(numbers)}", bucket.secret(**variables))
        pod.initialise()
        with ExitStack() as stack:
            stack.enter_context(pod.started())
            sidecar = stack.enter_context(daemon(*pod.command(pod.spec["containers"][1])))
            sidecar.wait_until(lambda: listens(pod.ports[8004]))
            client = stack.enter_context(InferenceServerClient(pod.address("grpc")))
            running, stop = Replica(pod, sidecar, client, models), threading.Event()
            caller = threading.Thread(target=running.call_until, args=(stop,))
            caller.start()
            stack.callback(caller.join)
            stack.callback(stop.set)
            yield running

    return start


def publish(bucket, work):
    """Runs the manual's commands."""
    manual = (ROOT / "docs/buckets.md").read_text()
    commands = re.findall(r"(?m)^rclone (?:copy|sync) .*", manual)
    assert commands
    for command in commands:
        words = [work if word == "models" else word for word in shlex.split(command)]
        run(*words, env=bucket.variables())


def put_all(bucket, work):
    bucket.put(work, *(path for path in paths_in(work, "**/[!.]*") if (work / path).is_file()))


def put_long_ago(bucket, work):
    """A listing's times are whole seconds, so the same bytes sent again at once would not show."""
    for path in work.rglob("*"):
        os.utime(path, (1e9, 1e9))
    put_all(bucket, work)


def update(folder, key, value):
    changes = folder.parent / ".changes.csv"
    changes.write_text(f"key,value\n{key},{value}\n")
    run(CLIENT, "update", folder, f"--set={changes}", "--key=key", "--value=value")


def paths_in(work, pattern):
    return sorted(path.relative_to(work) for path in work.glob(pattern))


def test_new_versions_updates_and_deletions_arrive(bucket, work, replica):
    write_model(work, "ads", small_table(10))
    write_file(work / "odd; $(name) *.onnx", small_table(7))
    publish(bucket, work)
    with replica("ads", "odd; $(name) *") as pod:
        folder = write_model(work, "ads", small_table(100), version=2)
        update(folder, 1, 5)
        publish(bucket, work)
        pod.await_answer("ads", [5, 200, 300])
        update(folder, 2, 6)
        publish(bucket, work)
        pod.await_answer("ads", [5, 6, 300])
        bucket.delete("ads/2/*2.delta")
        pod.await_answer("ads", [5, 200, 300])
        bucket.delete("ads/2/*")
        bucket.delete("odd*")
        pod.await_answer("ads", [10, 20, 30])
        pod.await_answer("odd; $(name) *", GONE)
        pod.await_file("ads/2", there=False)
    assert pod.answers == {
        "ads": [[10, 20, 30], [5, 200, 300], [5, 6, 300], [5, 200, 300], [10, 20, 30]],
        "odd; $(name) *": [[7, 14, 21], GONE],
    }


def test_a_file_of_the_same_size_and_time_is_taken_and_no_other_is_touched(bucket, work, replica):
    file = write_model(work, "ads", small_table(10)) / "model.onnx"
    write_model(work, "other", small_table())
    bucket.put(work, "ads/1/model.onnx", "other/1/model.onnx")
    before = file.stat()
    with replica("ads") as pod:
        other = pod.repository / "other/1/model.onnx"
        changed = other.stat().st_ctime_ns
        write_file(file, small_table(11))
        assert file.stat().st_size == before.st_size
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        bucket.put(work, "ads/1/model.onnx")
        pod.await_answer("ads", [11, 22, 33])
        assert other.stat().st_ctime_ns == changed


def test_a_slow_upload_and_a_slow_download_change_no_answer(bucket, work, replica):
    """The old version is deleted first, as `aws s3 sync --delete` may do."""
    write_model(work, "ads", small_table())
    put_all(bucket, work)
    keys = np.arange(1 << 15)
    write_external(work / "ads/2", keys, keys * 100, checksum=True)
    with replica("ads", RCLONE_BWLIMIT="300k") as pod:
        bucket.put(work, "ads/2/model.onnx")
        bucket.delete("ads/1/*")
        pod.await_log("ads/2/model.onnx needs ads/2/tables.bin")
        copy = ["rclone", "copy", "--bwlimit=300k", work / "ads/2", f"{SOURCE}/ads/2"]
        run(*copy, env=bucket.variables())
        pod.await_answer("ads", [100, 200, 300])
    assert pod.answers["ads"] == [[10, 20, 30], [100, 200, 300]]


def test_a_half_uploaded_version_unloads_nothing_and_delays_no_other_change(bucket, work, replica):
    write_model(work, "ads", small_table())
    other = write_model(work, "other", small_table())
    put_all(bucket, work)
    write_external(work / "ads/2", KEYS, [100, 200, 300])
    with replica("ads", "other") as pod:
        bucket.put(work, "ads/2/tables.bin")
        pod.await_file("ads/2/tables.bin")
        bucket.delete("ads/1/*")
        pod.outlast("ads/2/ has no ONNX file yet")
        write_file(other / "model.onnx", small_table(7))
        bucket.put(work, "other/1/model.onnx")
        pod.await_answer("other", [7, 14, 21])
        bucket.put(work, "ads/2/model.onnx")
        pod.await_answer("ads", [100, 200, 300])
    assert pod.answers["ads"] == [[10, 20, 30], [100, 200, 300]]


def test_a_model_and_data_with_no_checksum_are_replaced_together(bucket, work, replica):
    def write(factor, default):
        """Key 3 is unknown, so an answer shows which ONNX file and which data gave it."""
        model = table_model([1, 2], [factor, 2 * factor], default_int64=default)
        folder = work / "ads/1"
        (folder / "tables.bin").unlink(missing_ok=True)
        folder.mkdir(parents=True, exist_ok=True)
        options = {"convert_attribute": True, "size_threshold": 0, "location": "tables.bin"}
        onnx.save(model, folder / "model.onnx", save_as_external_data=True, **options)

    files = ["ads/1/model.onnx", "ads/1/tables.bin"]
    write(10, -10)
    bucket.put(work, *files)
    with replica("ads") as pod:
        for factor, (first, second) in (20, files), (30, files[::-1]):
            write(factor, -factor)
            bucket.put(work, first)
            pod.outlast(f"{first} was replaced but {second} was not")
            bucket.put(work, second)
            pod.await_answer("ads", [factor, 2 * factor, -factor])
    assert pod.answers["ads"] == [[10, 20, -10], [20, 40, -20], [30, 60, -30]]


def test_data_that_leaves_the_bucket_stays_while_its_model_needs_it(bucket, work, replica):
    files = ["ads/1/model.onnx", "ads/1/tables.bin"]
    old = (write_external(work / "ads/1", KEYS, [10, 20, 30]) / "tables.bin").read_bytes()
    put_long_ago(bucket, work)
    with replica("ads") as pod:
        bucket.delete(files[1])
        pod.await_log("needs ads/1/tables.bin, which is not in the bucket")
        # A node's restart runs the init container again, on the same volume.
        pod.sidecar.kill()
        pod.pod.initialise()
        (work / files[1]).unlink()
        write_external(work / "ads/1", KEYS, [20, 40, 60])
        bucket.put(work, files[1])
        with daemon(*pod.pod.command(pod.pod.spec["containers"][1])) as pod.sidecar:
            pod.await_log("ads/1/tables.bin was replaced but ads/1/model.onnx was not")
            assert (pod.repository / files[1]).read_bytes() == old
            bucket.put(work, files[0])
            pod.await_answer("ads", [20, 40, 60])
    assert pod.answers["ads"] == [[10, 20, 30], [20, 40, 60]]


def test_flat_models_wait_for_each_other_only_if_they_share_data(bucket, work, replica):
    def write_sharing(values):
        (work / "tables.bin").unlink(missing_ok=True)
        write_external(work, KEYS, values, name="a.onnx")
        write_file(work / "twin.onnx", onnx.load(work / "a.onnx", load_external_data=False))

    write_sharing([1, 2, 3])
    write_file(work / "b.onnx", small_table())
    put_long_ago(bucket, work)
    with replica("a", "twin", "b") as pod:
        write_external(work, KEYS, KEYS, location="c.bin", name="c.onnx")
        write_sharing([4, 5, 6])
        bucket.put(work, "c.onnx", "a.onnx", "tables.bin")
        pod.await_log("c.onnx needs c.bin")
        pod.await_log("tables.bin was replaced but twin.onnx was not")
        write_file(work / "b.onnx", small_table(7))
        bucket.put(work, "b.onnx")
        pod.await_answer("b", [7, 14, 21])
        assert re.findall(r"installed (.*)", pod.sidecar.log()) == ["b.onnx"]
        bucket.put(work, "twin.onnx")
        pod.await_answer("a", [4, 5, 6])
        pod.await_answer("twin", [4, 5, 6])


def test_files_of_no_model_delay_nothing_though_they_change_and_fail(bucket, work, replica):
    models = dict.fromkeys(["flat.onnx", "ads/1/model.onnx"], small_table().SerializeToString())
    logs = ["export.log", "logs/export.log", "ads/1/export.log"]
    lengths = itertools.count(1)

    def reply(url):
        if query := parse_qs(urlsplit(url).query).get("prefix"):
            sizes = {path: len(model) for path, model in models.items()}
            sizes |= dict.fromkeys(logs, next(lengths)) | {"refused.txt": 1}
            sizes = {f"models/{path}": size for path, size in sizes.items()}
            return listing(sizes, folder=query[0] if "delimiter=%2F" in url else None)
        model = models.get(urlsplit(url).path.removeprefix("/bucket/models/"))
        return (200, model.decode("latin-1")) if model else error(403, "Denied")

    with bucket.answering(reply), replica("flat", "ads", RCLONE_IGNORE_CHECKSUM="true") as pod:
        # Only a new size shows in this listing.
        changed = small_table(1000)
        changed.doc_string = "Longer than before."
        models = dict.fromkeys(models, changed.SerializeToString())
        pod.await_answer("flat", [1000, 2000, 3000])
        pod.await_answer("ads", [1000, 2000, 3000])
        now = time.time()
        pod.sidecar.wait_until(lambda: pod.synced_at() >= now)


def test_an_onnx_file_that_was_not_searched_waits_for_the_files_beside_it(tmp_path):
    listed = "1;1;a;ads/1/model.onnx\n1;1;b;ads/1/tables.bin\n"
    files = {"previous": listed, "listing": listed, "installed": "", "present": ""}

    def plan(needs):
        for name, text in (files | {"staged": f"./ads/1/model.onnx\t{needs}\n"}).items():
            (tmp_path / name).write_text(text)
        script = 'cd "$1" && awk -f "$2" previous listing installed present staged'
        return run("sh", "-c", script, "sh", tmp_path, CHART / "bucket/plan.awk")

    assert "\tinstall\t" in plan("plain")
    assert "\tinstall\t" not in plan("unknown")


@pytest.mark.parametrize("order", ["deletions, model, data", "data, model, deletions"])
def test_a_compaction_loses_no_update_at_any_stage(bucket, work, replica, order):
    # Large enough for a compaction to write data files.
    keys = np.arange(140_000)
    folder = write_external(work / "ads/1", keys, keys * 10, checksum=True)
    update(folder, 1, 5)
    update(folder, 2, 6)
    bucket.put(work, *paths_in(work, "ads/1/[!.]*"))
    old = set(paths_in(work, "ads/1/[!.]*"))
    run(CLIENT, "update", folder, "--compact")
    new = set(paths_in(work, "ads/1/[!.]*"))
    data = sorted(new - old)
    assert data
    with replica("ads") as pod:
        if order.startswith("deletions"):
            bucket.delete("ads/1/*.delta")
            pod.outlast("which has left the bucket")
            bucket.put(work, "ads/1/model.onnx")
            pod.outlast("which is not in the bucket")
            bucket.put(work, *data)
            pod.await_log("installed ads/1/model.onnx")
        else:
            bucket.put(work, *data)
            pod.await_file(data[-1])
            bucket.put(work, "ads/1/model.onnx")
            pod.await_log("installed ads/1/model.onnx")
            bucket.delete("ads/1/*.delta")
        update(folder, 3, 7)
        bucket.put(work, *paths_in(work, "ads/1/*.delta"))
        pod.await_answer("ads", [5, 6, 7])
        now = time.time()
        pod.sidecar.wait_until(lambda: pod.synced_at() >= now)
    assert pod.answers["ads"] == [[5, 6, 30], [5, 6, 7]]


def test_settings_come_before_their_model_and_updates_after_each_other(bucket, work, replica):
    write_model(work, "other", small_table())
    put_all(bucket, work)
    folder = write_model(work, "ads", small_table(), unknown_keys="error")
    with replica("ads") as pod:
        # One rename puts both in the same listing.
        shutil.copytree(work / "ads", bucket.root / "ads")
        (bucket.root / "ads").rename(bucket.folder / "ads")
        pod.await_answer("ads", [10, 20, 30])
        for value in range(5):
            update(folder, 1, value)
        deltas = paths_in(work, "ads/1/*.delta")
        bucket.put(work, *deltas)
        pod.await_answer("ads", [4, 20, 30])
        pod.await_log(f"installed {deltas[-1]}")
        installed = re.findall(r"installed (.*)", pod.sidecar.log())
    assert installed == ["ads/fenc.yaml", "ads/1/model.onnx", *map(str, deltas)]


def test_updates_out_of_order_wait_for_the_missing_one(bucket, work, replica):
    folder = write_model(work, "ads", small_table())
    put_all(bucket, work)
    with replica("ads") as pod:
        update(folder, 1, 5)
        update(folder, 2, 6)
        first, second = paths_in(work, "ads/1/*.delta")
        bucket.put(work, second)
        pod.await_file(second)
        time.sleep(10 * POLL_SECONDS)
        assert pod.answers["ads"] == [[10, 20, 30]]
        bucket.put(work, first)
        pod.await_answer("ads", [5, 6, 30])
    assert pod.answers["ads"] == [[10, 20, 30], [5, 6, 30]]


def test_a_failing_bucket_changes_nothing_and_shows_in_the_metric(bucket, work, replica):
    write_model(work, "ads", small_table())
    write_model(work, "other", small_table())
    put_all(bucket, work)

    def cut_short(url):
        first_page = listing({"models/other/1/model.onnx": 1}, truncated=True)
        return error(403, "Denied") if "page2" in url else first_page

    with replica("ads") as pod:
        with bucket.down():
            pod.await_log("cannot list the bucket")
            stopped = pod.synced_at()
            assert 0 <= time.time() - stopped < 120
            pod.outlast("cannot list the bucket")
            assert pod.synced_at() == stopped
        with bucket.answering(cut_short):
            pod.outlast("Denied")
        bucket.folder.rename(bucket.folder.with_name("away"))
        bucket.folder.mkdir()
        pod.outlast("the bucket lists no ONNX file")
        write_model(work, "ads", small_table(11), version=2)
        bucket.put(work, *paths_in(work, "*/*/model.onnx"))
        pod.await_answer("ads", [11, 22, 33])
        pod.sidecar.wait_until(lambda: pod.synced_at() > stopped)
    assert pod.answers["ads"] == [[10, 20, 30], [11, 22, 33]]


def test_a_file_that_is_refused_holds_back_its_own_model_alone(bucket, work, replica):
    write_file(work / "ads.onnx", small_table())
    write_file(work / "other/model.onnx", small_table())
    put_all(bucket, work)
    model = small_table(11).SerializeToString()
    sizes = {"models/ads.onnx": len(model), "models/other/model.onnx": len(model)}

    def reply(url):
        if query := parse_qs(urlsplit(url).query).get("prefix"):
            return listing(sizes, folder=query[0] if "delimiter=%2F" in url else None)
        return error(403, "Denied") if "/ads." in url else (200, model.decode("latin-1"))

    # The listing's digests are made up.
    with replica("ads", "other", RCLONE_IGNORE_CHECKSUM="true") as pod, bucket.answering(reply):
        pod.await_answer("other", [11, 22, 33])
        pod.await_log("cannot download")
        assert pod.answers["ads"] == [[10, 20, 30]]


def test_expired_credentials_change_nothing_and_new_ones_need_no_restart(bucket, work, replica):
    write_model(work, "ads", small_table())
    put_all(bucket, work)
    with replica("ads", RCLONE_S3_SESSION_TOKEN="first-token") as pod:
        expired = error(400, "ExpiredToken", "first-token has expired: /?sig=first-signature")
        with bucket.answering(lambda _: expired):
            pod.outlast("ExpiredToken")
            bucket.key, bucket.password = "second-key", "second-password"
            write_model(work, "ads", small_table(11), version=2)
            bucket.put(work, "ads/2/model.onnx")
        pod.await_log("StatusCode: 403")
        assert pod.answers["ads"] == [[10, 20, 30]]
        pod.pod.change_secret("store", bucket.secret())
        pod.await_answer("ads", [11, 22, 33])
        log = pod.sidecar.log()
    assert pod.answers["ads"] == [[10, 20, 30], [11, 22, 33]]
    assert "[RCLONE_S3_SESSION_TOKEN] has expired" in log
    assert "first-" not in log
    assert "second-" not in log


def test_a_pod_that_starts_in_an_outage_waits_for_every_file(tmp_path, bucket, work):
    write_model(work, "ads", small_table())
    write_external(work / "other/1", KEYS, KEYS)
    files = paths_in(work, "*/*/*")
    # The limit lets the listing through and makes the downloads fail.
    pod = bucket_pod(tmp_path / "pod", bucket.secret(RCLONE_MAX_TRANSFER="1B"))
    bucket.stop()
    with daemon(*pod.command(pod.spec["initContainers"][0])) as init:
        init.wait_until(lambda: init.log().count("cannot list the bucket") > 1)
        bucket.start()
        init.wait_until(lambda: init.log().count("lists no ONNX file") > 1)
        bucket.put(work, *files)
        init.wait_until(lambda: init.log().count("cannot download") > 1)
        pod.change_secret("store", bucket.secret())
        assert init.process.wait(120) == 0
    for path in files:
        assert (pod.volumes["models"] / path).read_bytes() == (work / path).read_bytes()


def test_a_pod_that_starts_on_half_a_model_serves_once_the_rest_comes(tmp_path, bucket, work):
    write_model(work, "other", small_table())
    write_external(work / "ads/1", KEYS, KEYS)
    bucket.put(work, "other/1/model.onnx", "ads/1/model.onnx")
    pod = bucket_pod(tmp_path / "pod", bucket.secret())
    pod.initialise()
    server, sidecar = map(pod.command, pod.spec["containers"])
    refusal = attempt(*server)
    assert (refusal.returncode, "tables.bin" in refusal.stderr) == (1, True)
    with daemon(*sidecar) as following:
        bucket.put(work, "ads/1/tables.bin")
        following.wait_until(lambda: "installed ads/1/tables.bin" in following.log())
    with pod.started(), InferenceServerClient(pod.address("grpc")) as client:
        assert infer(client, "ads", {"X": np.int64(KEYS)})["Y"].tolist() == KEYS


def test_the_source_may_be_one_file_or_be_filtered(tmp_path, bucket, work):
    for name in "ads", "other":
        write_file(work / f"{name}.onnx", small_table())
    put_all(bucket, work)
    for pod in (
        bucket_pod(tmp_path / "file", bucket.secret(), source=f"{SOURCE}/ads.onnx"),
        bucket_pod(tmp_path / "filter", bucket.secret(RCLONE_EXCLUDE="other*")),
    ):
        pod.initialise()
        assert paths_in(pod.volumes["models"], "[!.]*") == [Path("ads.onnx")]


def test_sigterm_ends_a_download_at_once_and_a_restart_takes_it_up(bucket, work, replica):
    write_model(work, "ads", small_table())
    put_all(bucket, work)
    keys = np.arange(1 << 20)
    write_external(work / "ads/2", keys, keys * 100)
    # At this rate the download would take over five minutes. A lower one would slow the listings.
    with replica("ads", RCLONE_BWLIMIT="50k") as pod:
        bucket.put(work, "ads/2/tables.bin", "ads/2/model.onnx")
        pod.sidecar.wait_until(lambda: any(pod.repository.rglob("tables.bin*")))
        pod.sidecar.process.terminate()
        assert pod.sidecar.process.wait(pod.pod.spec["terminationGracePeriodSeconds"]) == 0
        pod.sidecar.kill()
        assert not (pod.repository / "ads/2").exists()
        pod.pod.change_secret("store", bucket.secret())
        with daemon(*pod.pod.command(pod.pod.spec["containers"][1])) as pod.sidecar:
            pod.await_answer("ads", [100, 200, 300])
            assert not any(pod.repository.rglob("*.partial"))
    assert pod.answers["ads"] == [[10, 20, 30], [100, 200, 300]]
