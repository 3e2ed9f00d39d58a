"""fenc.load: which files it takes, and a model's life in other threads and processes."""

import doctest
import multiprocessing
import os
import pickle
import shutil
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import fenc
from tests.e2e.models import (
    node_model,
    small_table,
    table_model,
    text_table,
    write_external,
    write_file,
    write_model,
)

KEYS = {"X": np.int64([3, 7, 1])}


def look_up(model):
    return model.run(KEYS)["Y"].tolist()


@pytest.fixture
def versions(tmp_path):
    for version in (1, 2, 10):
        write_model(tmp_path, "m", small_table(version), version)
    return tmp_path / "m"


@pytest.mark.parametrize(
    ("path", "factor"), [("", 10), ("2", 2), ("2/", 2), ("1/model.onnx", 1), ("2/../1", 1)]
)
def test_a_file_a_version_or_a_model(versions, path, factor):
    model = fenc.load(f"{versions}/{path}", "cpu")
    assert (model.name, model.version) == ("m", str(factor))
    assert look_up(model) == [3 * factor, -1, factor]


@pytest.mark.parametrize("path", ["", "2", "1/model.onnx"])
def test_the_settings_apply_however_the_model_is_named(versions, path):
    (versions / "fenc.yaml").write_text("unknown_keys: error\n")
    with pytest.raises(fenc.InvalidInputError, match="the key 7 at position 1"):
        look_up(fenc.load(versions / path, "cpu"))


@pytest.mark.parametrize(
    ("file", "settings"),
    [("m.onnx", "m/fenc.yaml"), ("m/model.onnx", "m/fenc.yaml"), ("7/model.onnx", "7/fenc.yaml")],
)
def test_the_settings_of_a_model_without_versions(tmp_path, file, settings):
    write_file(tmp_path / file, small_table())
    write_file(tmp_path / settings, b"unknown_keys: error\n")
    with pytest.raises(fenc.InvalidInputError, match="unknown"):
        look_up(fenc.load(tmp_path / file, "cpu"))


def test_a_pin_chooses_the_version_unless_the_path_does(versions):
    (versions / "fenc.yaml").write_text("pinned_versions: [2]\n")
    assert [fenc.load(versions / path, "cpu").version for path in ("", "1")] == ["2", "1"]


def test_the_argument_overrides_the_settings_device(versions):
    (versions / "fenc.yaml").write_text("device: cuda\n")
    assert fenc.load(versions, "cpu").plan["steps"][0]["device"] == "cpu"


def test_the_fingerprint_is_the_servers(cpu_server):
    remote = fenc.connect(cpu_server.local.address).model("small")
    assert fenc.load(cpu_server.repository / "small", "cpu").fingerprint == remote.fingerprint


def test_failures_to_load(versions, tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere: there is no such"):
        fenc.load(tmp_path / "nowhere")
    with pytest.raises(fenc.NotFoundError, match=r"no model\.onnx"):
        fenc.load(tmp_path, "cpu")
    with pytest.raises(ValueError, match="device is 'gpu'"):
        fenc.load(versions, "gpu")
    # A server would fall back on an older version. Here that would silently change a training set.
    (versions / "10/model.onnx").write_bytes(b"no model")
    with pytest.raises(fenc.InvalidInputError, match="not an ONNX model"):
        fenc.load(versions, "cpu")
    with pytest.raises(fenc.UnsupportedError, match="Stir"):
        fenc.load(
            write_model(tmp_path, "stir", node_model("Stir", {"X": np.float32}, np.float32)), "cpu"
        )


def test_the_planners_warnings_are_pythons(tmp_path):
    with pytest.warns(UserWarning, match="1 duplicate key"):
        fenc.load(write_model(tmp_path, "m", table_model([1, 1], [2, 3])), "cpu")


def test_a_pickle_carries_the_files_and_the_settings(tmp_path):
    write_external(tmp_path / "m/4", [1, 3], [10, 30], location="tables.bin")
    (tmp_path / "m/fenc.yaml").write_text("unknown_keys: error\n")
    model = fenc.load(tmp_path / "m", "cpu")
    shutil.rmtree(tmp_path / "m")
    copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(model))))
    assert (copy.name, copy.version, copy.fingerprint) == ("m", "4", model.fingerprint)
    assert copy.run({"X": [3]})["Y"].tolist() == [30]
    with pytest.raises(fenc.InvalidInputError, match="unknown"):
        look_up(copy)
    assert pickle.loads(pickle.dumps(model)) is copy


def test_a_large_model_is_never_pickled_from_other_files(versions, monkeypatch):
    monkeypatch.setattr("fenc._local._MAX_KEPT_BYTES", 0)
    model = fenc.load(versions, "cpu")
    assert look_up(pickle.loads(pickle.dumps(model))) == [30, -1, 10]
    write_model(versions.parent, "m", small_table(99), 10)
    with pytest.raises(fenc.ModelChangedError, match="load it again"):
        pickle.dumps(model)


def test_another_process_runs_it_and_returns_its_errors(versions):
    model = fenc.load(versions, "cpu")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(model.run, KEYS).result()["Y"].tolist() == [30, -1, 10]
        with pytest.raises(fenc.InvalidInputError, match='"X" is missing'):
            pool.submit(model.run, {}).result()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_child_of_a_fork_runs_a_model_whose_threads_have_started(versions):
    model = fenc.load(versions, "cpu", threads=4)
    frame = pd.DataFrame({"X": np.arange(1_000_000) % 4})
    total = model.transform(frame)["Y"].sum()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(int(model.transform(frame)["Y"].sum() != total))
    )
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_many_threads_at_once(load):
    model = load(small_table())
    keys = [np.arange(50_000) % (2 + i) for i in range(8)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: model.run({"X": x})["Y"], keys))
    for x, y in zip(keys, results, strict=True):
        np.testing.assert_array_equal(y, np.where((x >= 1) & (x <= 3), 10 * x, -1))


def test_other_threads_go_on_during_a_run(versions):
    """With switching off, the other thread can count only while the run has let go of the GIL."""
    model, keys = fenc.load(versions, "cpu", threads=1), np.zeros(20_000_000, np.int64)
    ticks, done = [], threading.Event()

    def tick():
        while not done.is_set():
            ticks.append(None)
            time.sleep(0.0001)

    thread, interval = threading.Thread(target=tick), sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread.start()
        before = len(ticks)
        model.run({"X": keys})
        assert len(ticks) > before
    finally:
        done.set()
        sys.setswitchinterval(interval)


def test_the_docstrings_examples(tmp_path, monkeypatch):
    model = text_table(["Lima", "Oslo"])
    model.graph.input[0].name = model.graph.node[0].input[0] = "city"
    model.graph.output[0].name = model.graph.node[0].output[0] = "city_index"
    write_model(tmp_path / "models", "cities", model)
    monkeypatch.chdir(tmp_path)
    names = {"fenc": fenc, "pandas": pd, "model": fenc.load("models/cities", "cpu")}
    result = doctest.testmod(fenc._local, extraglobs=names)
    assert (result.attempted, result.failed) == (4, 0)
