"""Tables that change: what is stored, what is served, and what is refused."""

import hashlib
import json
import pickle
import shutil
import struct
import subprocess

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fenc
from tests.e2e.harness import assert_mentions, assert_same_bits, wait_until
from tests.e2e.models import (
    small_table,
    table_model,
    two_tables,
    with_table,
    write_external,
    write_model,
    written,
)
from tests.support.local_server import CLIENT, run_server


def deltas(folder):
    return sorted(folder.glob("*.delta"))


def look_up(model, *keys):
    return model.run({"X": list(keys)})["Y"].tolist()


@pytest.fixture
def follow(start_server, device, tmp_path):
    """follow(model, **settings) gives its folder, and the model on a server that polls."""

    def start(model, **settings):
        folder = write_model(tmp_path / "models", "m", model, **settings)
        server = start_server(tmp_path / "models", device=device, poll_seconds=0.02)
        return folder, fenc.connect(server.local.address).model("m"), server

    return start


def update_and_wait(folder, remote, *several, **changes):
    number = fenc.update(folder, *several, **changes)
    wait_until(lambda: remote.update == number)
    return number


def typed(numbers, dtype):
    numbers = np.asarray(numbers)
    if dtype is object:
        return np.array([f"{'key' * (n % 9)}{n}" for n in numbers], object)
    return numbers.astype(dtype)


@pytest.mark.parametrize(
    ("key_type", "value_type"),
    [
        (np.int64, np.int64),
        (np.int32, np.float32),
        (np.int16, np.int16),
        (np.float32, np.float64),
        (np.float64, np.int32),
        (object, np.int64),
        (np.int64, object),
        (object, object),
    ],
)
def test_keys_and_values_of_every_type(follow, device, index, key_type, value_type):
    table = {n: n + 1 for n in range(0, 3000, 2)}
    graph = table_model(
        typed(list(table), key_type),
        typed(list(table.values()), value_type),
        default_tensor=typed([0], value_type),
    )
    folder, remote, server = follow(graph, index=index)
    random, asked = np.random.default_rng(1), np.arange(3100)

    def check(model):
        result = model.run({"X": typed(asked, key_type)})["Y"]
        expected = typed([table.get(n, 0) for n in asked], value_type)
        assert [v.decode() if isinstance(v, bytes) else v for v in result] == list(expected)

    for number in range(1, 5):
        changed, deleted = np.split(random.choice(asked, 300, replace=False), [200])
        values = random.integers(1, 9999, len(changed))
        table |= dict(zip(changed, values, strict=True))
        table = {key: value for key, value in table.items() if key not in deleted}
        changes = {"set": (typed(changed, key_type), typed(values, value_type))}
        assert update_and_wait(folder, remote, **changes, delete=typed(deleted, key_type)) == number
        check(remote)
    assert server.metrics().total("fenc_model_loads_total") == 1
    check(fenc.load(folder, device))
    fenc.compact(folder)
    assert deltas(folder) == []
    check(fenc.load(folder, device))
    check(remote)


def test_a_fused_step_takes_updates_and_counts_a_deleted_key_as_a_miss(follow):
    graph = written("""g (string[N] X) => (float[N] Y) <float half = {0.5}> {
        code = ai.onnx.ml.LabelEncoder(X)
        number = Cast <to = 1> (code)
        Y = Mul(number, half)
    }""")
    folder, remote, server = follow(
        with_table(graph, "code", np.array(["a", "b"], object), [2, 4], [0])
    )
    update_and_wait(folder, remote, set={"c": 2**40, "a": 6}, delete=["b"])
    assert look_up(remote, "a", "b", "c", "d") == [3, 0, 2**39, 0]
    assert server.metrics().total("fenc_lookup_misses_total", model="m") == 2


def test_vectors_change_too(follow):
    graph = written("""g (int64[N, 2] X) => (float[N, 2] Y) {
        rows = fenc.Embedding(X)
        Y = fenc.ListPool(rows)
    }""")
    vectors, unknown = np.float32([[1, 2], [3, 4]]), np.float32([-1, -1])
    folder, remote, _ = follow(with_table(graph, "rows", [1, 2], vectors, unknown))
    update_and_wait(folder, remote, set={3: [10, 20], 1: [0.5, 0]})
    update_and_wait(folder, remote, set={4: [7, 7]}, delete=[2])
    for model in (remote, fenc.load(folder, "cpu")):
        assert look_up(model, [1, 3], [2, 4]) == [[10.5, 20], [6, 6]]


def test_nan_and_zero_are_keys(follow):
    folder, remote, _ = follow(table_model(np.float32([0, 1, 2]), [5, 6, 7]))
    update_and_wait(folder, remote, set={np.nan: 8, -0.0: 9})
    asked = {"X": np.float32([0, -0.0, np.nan, -np.nan, 1])}
    assert_same_bits(remote.run(asked)["Y"], fenc.load(folder, "cpu").run(asked)["Y"])
    assert remote.run(asked)["Y"].tolist() == [9, 9, 8, 8, 6]


def test_a_table_can_be_emptied_and_filled_again(follow):
    folder, remote, _ = follow(small_table())
    update_and_wait(folder, remote, delete=[1, 2, 3, 4])
    assert look_up(remote, 1, 2, 3) == [-1, -1, -1]
    fenc.compact(folder)
    update_and_wait(folder, remote, set={2: 5})
    assert look_up(remote, 1, 2, 3) == look_up(fenc.load(folder, "cpu"), 1, 2, 3) == [-1, 5, -1]


def test_the_number_and_age_are_in_the_metrics_and_outlive_a_compaction(follow, start_server):
    folder, remote, server = follow(small_table())
    assert remote.update == 0
    update_and_wait(folder, remote, set={4: 40})
    update_and_wait(folder, remote, set={5: 50})
    age = server.metrics().total("fenc_table_update_age_seconds", model="m")
    fenc.compact(folder)
    for each in (server, start_server(server.repository)):
        metrics = each.metrics()
        assert metrics.total("fenc_table_update", model="m") == 2
        assert 0 < age < metrics.total("fenc_table_update_age_seconds", model="m") < age + 600


def damage(path, how):
    data = path.read_bytes()
    if how == "missing":
        path.unlink()
    else:
        cut, flipped = data[:-9], data[:-50] + bytes([data[-50] ^ 1]) + data[-49:]
        path.write_bytes({"cut": cut, "flipped": flipped, "empty": b""}[how])


@pytest.mark.parametrize("how", ["missing", "cut", "flipped", "empty"])
def test_a_gap_or_damage_leaves_the_last_good_state_serving(follow, start_server, tmp_path, how):
    folder, remote, server = follow(small_table())
    ahead = shutil.copytree(folder, tmp_path / "ahead")
    for value in (11, 12, 13):
        fenc.update(ahead, set={1: value})
    broken = shutil.copytree(ahead, tmp_path / "broken")
    damage(deltas(broken)[1], how)
    for path in deltas(broken):
        path.replace(folder / path.name)

    wait_until(lambda: "update 2" in server.reasons())
    wait_until(lambda: server.metrics().select("fenc_model_load_failed"))
    assert not server.metrics().select("fenc_model_load_failed", reason="device")
    restarted = start_server(server.repository, poll_seconds=0.02)
    assert server.look_up("m", 1) == restarted.look_up("m", 1) == [11]
    for refusing in (lambda: fenc.load(folder, "cpu"), lambda: fenc.update(folder, set={1: 14})):
        with pytest.raises(fenc.Error, match="update 2"):
            refusing()
    assert run_server(server.repository, check=True, device="cpu").returncode != 0

    deltas(ahead)[1].replace(folder / deltas(ahead)[1].name)
    wait_until(lambda: server.look_up("m", 1) == restarted.look_up("m", 1) == [13])
    wait_until(lambda: not server.reasons())
    assert remote.update == 3


def test_a_withdrawn_update_is_withdrawn_from_the_server(follow):
    folder, remote, _ = follow(small_table())
    update_and_wait(folder, remote, set={1: 11})
    update_and_wait(folder, remote, set={1: 12})
    deltas(folder)[-1].unlink()
    fenc.update(folder, set={2: 22})
    wait_until(lambda: look_up(remote, 1, 2) == [11, 22])
    deltas(folder)[-1].unlink()
    wait_until(lambda: look_up(remote, 1, 2) == [11, 20])


def test_updates_do_not_pass_to_another_model_in_the_same_place(follow):
    folder, remote, server = follow(small_table())
    update_and_wait(folder, remote, set={1: 11})
    write_model(server.repository, "m", small_table(100))
    wait_until(lambda: look_up(remote, 1, 2) == [100, 200])
    assert update_and_wait(folder, remote, set={2: 22}) == 1
    assert look_up(remote, 1, 2) == [100, 22]


def test_external_data_and_compaction_by_the_writer(tmp_path):
    keys = np.arange(200_000)
    folder = write_external(tmp_path / "m", keys, keys)
    assert fenc.update(folder, set={5: -5}) == 1
    assert len(deltas(folder)) == 1
    for number in (2, 3):
        assert fenc.update(folder, set=(keys[100:], keys[100:] * number)) == number
        assert deltas(folder) == []
    model = fenc.load(folder, "cpu")
    assert (look_up(model, 5, 6, 100), model.update) == ([-5, 6, 300], 3)
    assert len(list(folder.glob("*.bin"))) == 3  # The keys, the values, and the user's own file.


def test_a_compaction_keeps_the_data_of_a_backup(tmp_path):
    keys = np.arange(200_000)
    folder = write_external(tmp_path / "m", keys, keys)
    fenc.update(folder, set=(keys, keys + 1))
    shutil.copy(folder / "model.onnx", folder / "backup.onnx")
    fenc.update(folder / "model.onnx", set=(keys, keys + 2))
    assert look_up(fenc.load(folder / "backup.onnx", "cpu"), 5) == [6]


def test_saving_the_same_model_again_drops_its_updates(tmp_path):
    model = fenc.load(write_model(tmp_path, "m", small_table()), "cpu")
    fenc.update(model.save(tmp_path / "saved.onnx"), set={1: 99})
    assert look_up(fenc.load(model.save(tmp_path / "saved.onnx"), "cpu"), 1) == [10]


@pytest.mark.parametrize("before", ["Identity", "Abs"])
def test_a_category_mapper_changes_only_the_way_that_it_maps(tmp_path, before):
    graph = written(f"""g (int64[N] X) => (string[N] Y) {{
        key = {before}(X)
        Y = ai.onnx.ml.CategoryMapper <cats_int64s = [1, 2], cats_strings = ["a", "b"],
            default_int64 = -1, default_string = "?"> (key)
    }}""")
    folder = write_model(tmp_path, "m", graph)
    with pytest.raises(fenc.Error):
        fenc.update(folder, set={"z": 1})
    if before == "Identity":
        fenc.update(folder, set={9: "z"})
        assert look_up(fenc.load(folder, "cpu"), 9, 1, 3) == ["z", "a", "?"]


@pytest.mark.parametrize("across", [False, True])
def test_a_file_sees_one_update_unless_it_may_see_several(follow, tmp_path, across):
    folder, remote, server = follow(small_table())
    command = [CLIENT, "infer", "m", f"--url={server.local.address}", "--input=/dev/stdin"]
    command += [f"--output={tmp_path}/y.csv", "--batch-rows=1000", *["--across-updates"] * across]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        run.stdin.write("X,note\n" + f"1,{'-' * 200}\n" * 20_000)
        run.stdin.flush()
        wait_until(lambda: server.metrics().total("fenc_lookup_keys_total", model="m") > 0)
        update_and_wait(folder, remote, set={1: 11})
        _, errors = run.communicate("1,\n")
    if across:
        assert (tmp_path / "y.csv").read_text().split()[1::20_000] == ["10", "11"]
    else:
        assert_mentions(errors, "--across-updates")
    assert remote.transform(pa.table({"X": [1]}), across_updates=across)["Y"].to_pylist() == [11]


def test_a_saved_or_pickled_model_keeps_its_updates(tmp_path):
    folder = write_model(tmp_path, "m", small_table())
    fenc.update(folder, set=pd.Series([7], index=[9]))
    model = fenc.load(folder, "cpu")
    for copy in (pickle.loads(pickle.dumps(model)), fenc.load(model.save(tmp_path / "n"), "cpu")):
        assert (look_up(copy, 9, 1), copy.update) == ([7, 10], 1)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"set": {1: 1}}, ["user_code", "price_code"]),
        ({"table": "nope", "set": {1: 1}}, ["nope", "user_code"]),
        ({"table": "user_code"}, ["nothing"]),
        ({"table": "user_code", "set": {1.5: 1}}, ["1.5"]),
        ({"table": "user_code", "set": {"a": 1}}, ["INT64"]),
        ({"table": "user_code", "set": ([1, 2], [1])}, ["2", "1"]),
        ({"table": "user_code", "set": ([1, 1], [1, 2])}, ["1"]),
        ({"table": "user_code", "set": {1: 1}, "delete": [1]}, ["deleted"]),
        ({"table": "user_code", "delete": pa.array([1, None])}, ["null"]),
        ({"table": "price_code", "set": {0.5: 2**31}}, ["INT32"]),
    ],
)
def test_a_bad_update_stores_nothing(tmp_path, changes, words):
    folder = write_model(tmp_path, "m", two_tables())
    with pytest.raises(fenc.Error) as raised:
        fenc.update(folder, **changes)
    assert_mentions(str(raised.value), *words)
    assert deltas(folder) == []


def test_the_command(tmp_path):
    def run(line):
        return subprocess.run([CLIENT, *line.split()], cwd=tmp_path, capture_output=True, text=True)

    (tmp_path / "old.csv").write_text("city,code\nOslo,1\nBern,2\n")
    (tmp_path / "gone.csv").write_bytes(b"\xef\xbb\xbfcity\r\nOslo\r\n")
    (tmp_path / "bad.csv").write_text("city,code\nRome,3\nNice,x\n")
    pq.write_table(pa.table({"city": ["007", "Bern"], "code": [7, 8]}), tmp_path / "new.parquet")
    assert run("table old.csv --key city --value code -o cities").returncode == 0
    assert_mentions(run("update cities --set bad.csv --key city --value code").stderr, "line 3")
    done = run("update cities --set new.parquet --delete gone.csv --key city --value code")
    assert_mentions(done.stdout, "update 1")
    model = fenc.load(tmp_path / "cities", "cpu")
    assert model.run({"city": ["Oslo", "Bern", "007", "Rome"]})["code"].tolist() == [-1, 8, 7, -1]
    assert run("table old.csv --key city --value code -o cities").returncode == 0
    assert fenc.load(tmp_path / "cities", "cpu").run({"city": ["Oslo"]})["code"].tolist() == [1]


def delta_file(header, tensors, version=1):
    """As docs/updates.md gives format 1."""
    text = json.dumps(header).encode()
    body = b"FENCDLTA" + struct.pack("<II", version, len(text)) + text + tensors
    return body + hashlib.sha1(body).hexdigest().encode()


# A model whose table "t" maps the strings a and b to 1 and 2. Its bytes decide its lineage.
STORED_MODEL = bytes.fromhex(
    "080a3a81010a540a01581201591a0174220c4c6162656c456e636f6465722a170a0c6b6579735f737472696e6773"
    "4a01614a0162a001082a160a0d76616c7565735f696e7436347340014002a001073a0a61692e6f6e6e782e6d6c12"
    "0567726170685a100a0158120b0a09080812050a0312014e62100a0159120b0a09080712050a0312014e42040a00"
    "1016420e0a0a61692e6f6e6e782e6d6c1002"
)
LINEAGE = "fdd6e4c60000009c"


def test_format_1_as_documented(tmp_path):
    (tmp_path / "model.onnx").write_bytes(STORED_MODEL)
    table = {
        "name": "t",
        "keys": {"datatype": "BYTES", "shape": [1], "bytes": 6},
        "values": {"datatype": "INT64", "shape": [1], "bytes": 8},
        "deleted": {"datatype": "BYTES", "shape": [1], "bytes": 5},
    }
    header = {"lineage": LINEAGE, "number": 1, "previous": LINEAGE, "time_us": 1, "tables": [table]}
    tensors = b"\2\0\0\0cd" + struct.pack("<q", 3) + b"\1\0\0\0a"
    first = delta_file(header, tensors)
    (tmp_path / f"model.{LINEAGE}.00000001.delta").write_bytes(first)
    assert look_up(fenc.load(tmp_path, "cpu"), "a", "b", "cd") == [-1, 2, 3]

    fenc.update(tmp_path, set={"cd": 3}, delete=["a"])
    second = deltas(tmp_path)[1].read_bytes()
    stored = json.loads(second[16 : -40 - len(tensors)])
    assert second[-40 - len(tensors) : -40] == tensors
    assert stored | {"time_us": 1} == header | {"number": 2, "previous": first[-40:].decode()}

    deltas(tmp_path)[1].write_bytes(delta_file(stored, tensors, version=2))
    with pytest.raises(fenc.Error, match=r"format 2.*upgrade"):
        fenc.load(tmp_path, "cpu")
