"""fenc table. ONNX's checker and ONNX Runtime judge its models, as does the server."""

import hashlib
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.support.inference import infer
from tests.support.local_server import CLIENT, run_server

from .harness import assert_mentions, assert_same_bits, wait_until

BIG = 2**53


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fenc(arguments, exit_code=0):
    command = [CLIENT, *shlex.split(arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == exit_code, result.stderr
    return result


def table(text, flags="--key k", exit_code=0):
    Path("v.csv").write_text(text, encoding="utf-8")
    return fenc(f"table v.csv {flags} -o m", exit_code)


def run(**inputs):
    onnx.checker.check_model("m/model.onnx", full_check=True)
    return onnxruntime.InferenceSession("m/model.onnx").run(None, inputs)


def stored(name):
    (node,) = onnx.load("m/model.onnx").graph.node
    return onnx.numpy_helper.to_array(next(a.t for a in node.attribute if a.name == name))


def test_values_are_positions_and_ids_are_exact():
    result = table(f"k\n{BIG + 1}\n{BIG}\n{-(2**63)}\n")
    assert result.stdout.splitlines()[1].split() == ["k", "INT64", "k_index", "INT64", "3"]
    assert_same_bits(run(k=np.int64([BIG, BIG + 1, -(2**63), 5]))[0], np.int64([1, 0, 2, -1]))


def test_text_keys_and_values():
    table('Name;K\nZürich;"a;b"\n=1;NA\n', "--key k --value name --default ?")
    assert run(k=np.array(["NA", "a;b", "c"], object))[0].tolist() == ["=1", "Zürich", "?"]


@pytest.mark.parametrize(
    ("cells", "flags", "keys"),
    [
        ("1 0.1 NaN", "", np.float64([1, 0.1, np.nan])),
        ("1 0.1", "--key-type float", np.float32([1, 0.1])),
        ("007 8.0", "--key-type int16", np.int16([7, 8])),
        ("1 2", "--key-type INT32", np.int32([1, 2])),
        ("1 2", "--key-type string", np.array(["1", "2"], object)),
        ("7 007 8", "", np.array(["7", "007", "8"], object)),
        (f"1 {2**63}", "", np.array(["1", str(2**63)], object)),
        ("A1 B2 3", "", np.array(["A1", "B2", "3"], object)),
        ("10.0.0.1 10.0.0.2", "", np.array(["10.0.0.1", "10.0.0.2"], object)),
    ],
)
def test_key_types(cells, flags, keys):
    table("\n".join(["k", *cells.split()]), f"--key k {flags}")
    np.testing.assert_array_equal(stored("keys_tensor"), keys, strict=True)


@pytest.mark.parametrize(
    "text",
    [
        "Towns\ncity\nParis\nRome\n",
        "City\nid,city\n1,Paris\n2,Rome\n",
        "City;\n;\nid;city\n1;Paris\n2;Rome\n",
        "Towns, 2024\n\nid,city\n1,Paris\n2,Rome\n",
    ],
)
def test_a_title_is_skipped_with_a_note(text):
    assert_mentions(table(text, "--key city").stderr, "skipped from line 1")
    assert stored("keys_tensor").tolist() == ["Paris", "Rome"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("City\n\ncity\nParis\n", ["lines 1 and 3"]),
        ("Export, city, 2024\nid,city,n\n1,Paris,2\n", ["lines 1 and 2"]),
        ("name,kind\nParis,city\nRye,town\n", ["line 1", 'no column "city"', "if line 2"]),
        ("word\nthe\ncity\nof\n", ["line 1", 'no column "city"', "if line 3"]),
    ],
)
def test_a_doubtful_header_neither_adds_nor_drops_keys(text, words):
    assert_mentions(table(text, "--key city", exit_code=1).stderr, *words)


@pytest.mark.parametrize("text", ["word,n\nword,5\nof,3\n", "word\nof\nword\n"])
def test_a_key_may_be_the_name_of_its_column(text):
    table(text, "--key word")
    assert sorted(stored("keys_tensor")) == ["of", "word"]


@pytest.mark.parametrize("default", ["0,5", "0.5"])
def test_the_default_may_have_a_decimal_comma(default):
    table("k;v\n1;1,5\n", f"--key k --value v --decimal comma --default {default}")
    assert stored("default_tensor").tolist() == [0.5]


def test_padded_text_is_reported_or_trimmed():
    assert_mentions(table("k\na\n b \n").stderr, "line 3", '" b "', "--trim-spaces")
    assert stored("keys_tensor").tolist() == ["a", " b "]
    assert table("k\na\n b \n", "--key k --trim-spaces").stderr == ""
    assert stored("keys_tensor").tolist() == ["a", "b"]


def test_a_leading_zero_is_reported():
    assert_mentions(table("k\n1\n007\n").stderr, "line 3", '"007"', "text", "--key-type")


@pytest.mark.parametrize(
    ("cells", "flags", "words"),
    [
        ("1 2 Total", "", ["line 4", '"Total"', "--key-type string"]),
        ('1 "1,234"', "", ["line 3", '"1,234"', "ambiguous"]),
        ("1 1.23457E+18", "", ["line 3", "rounded"]),
        (f"{BIG + 1} 0.5", "", ["line 3", "too long"]),
        ("1 NA", "", ["line 3", "missing"]),
        ("1 40000", "--key-type int16", ["line 3", "out of range", "INT16"]),
        (f"1 {BIG + 1}", "--key-type double", ["line 3", "lose digits", "--key-type"]),
        ("16777216 -16777217", "--key-type float", ["line 3", "lose digits"]),
        (
            f"16777217 {BIG + 1}",
            "--value k --output-name v --value-type float",
            ["line 3", "lose digits", "--value-type"],
        ),
        ("1", "--default x", ['--default "x"', "INT64"]),
        ("1", "--value v", ['no column "v"', '"k"']),
        ("", "", ["no rows"]),
    ],
)
def test_doubt_is_an_error_that_leaves_no_folder(cells, flags, words):
    result = table("\n".join(["k", *cells.split()]), f"--key k {flags}", exit_code=1)
    assert_mentions(result.stderr, *words)
    assert list(Path().iterdir()) == [Path("v.csv")]


@pytest.mark.parametrize("cells", ["5 6 5 5", "a b a a", "0.0 0.5 -0.0 0", "NaN 0.5 nan NA"])
def test_duplicates_are_reported(cells):
    result = table("\n".join(["k", *cells.split()]))
    assert_mentions(result.stderr, "line 4", "repeats line 2", "2 duplicate keys")
    assert len(stored("keys_tensor")) == 4


def test_several_tables(start_server):
    Path("users.csv").write_text("id,age\n7,0.5\n8,1.5\n")
    Path("ads.csv").write_text("id\n8\n9\n")
    fenc("table users.csv ads.csv --key id --value age --value '' --default -2 -o m")
    client = start_server(Path.cwd()).client
    outputs = infer(client, "m", {"users_id": np.int64([8, 9]), "ads_id": np.int64([7, 9])})
    assert_same_bits(outputs["age"], np.float64([1.5, -2]))
    assert_same_bits(outputs["id_index"], np.int64([-2, 1]))


def test_a_text_table_is_served_and_verified(start_server):
    table('k,v\n007,=A1\nZürich,"a,b"\n', "--key k --value v")
    url = f"--url {start_server(Path.cwd()).local.address}"
    fenc(f"infer m {url} --input v.csv --output out.csv")
    assert Path("out.csv").read_text() == 'v\n\'=A1\n"a,b"\n'
    for expected in ("v.csv", "out.csv"):
        assert_mentions(fenc(f"verify m {url} --input v.csv --expect {expected}").stdout, "2 of 2")


def test_large_tables_are_external_and_replaced_whole(start_server):
    rows = 150_000
    text = "a,b\n" + "".join(f"{BIG + i},{-i}\n" for i in range(rows))
    table(text, "--key a --key b")
    before = {path: path.read_bytes() for path in Path("m").iterdir()}
    assert len(before) == 5
    assert len(before[Path("m/model.onnx")]) < 2000

    table(text + "1,x\n", "--key a --key b", exit_code=1)
    assert {path: path.read_bytes() for path in Path("m").iterdir()} == before
    inputs = {"a": np.int64([BIG + rows - 1, 0]), "b": np.int64([1, -3])}
    served = infer(start_server(Path.cwd()).client, "m", inputs)
    for outputs in (run(**inputs), [served["a_index"], served["b_index"]]):
        assert np.array(outputs).tolist() == [[rows - 1, -1], [-1, 3]]

    table("k\n1\n")
    assert list(Path("m").iterdir()) == [Path("m/model.onnx")]


def write_keys(rows):
    Path("v.csv").write_text("k\n" + "\n".join(map(str, range(rows))))


def start_table(folder):
    command = [CLIENT, "table", "v.csv", "--key", "k", "-o", folder]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def test_external_data_has_its_checksum():
    write_keys(140_000)
    fenc("table v.csv --key k -o m/")
    (node,) = onnx.load("m/model.onnx", load_external_data=False).graph.node
    for attribute in node.attribute[:2]:
        entries = {entry.key: entry.value for entry in attribute.t.external_data}
        data = Path("m", entries["location"]).read_bytes()
        assert entries["checksum"] == hashlib.sha1(data).hexdigest()


def test_a_run_that_is_killed_leaves_nothing():
    write_keys(2_000_000)
    Path("m").mkdir()

    def has_begun_to_write():
        with suppress(FileNotFoundError):
            return any("/m/" in str(fd.readlink()) for fd in Path(f"/proc/{run.pid}/fd").iterdir())

    with start_table("m/ads/2") as run:
        wait_until(has_begun_to_write)
        run.kill()
    assert list(Path("m").iterdir()) == []


def test_runs_at_once_leave_one_whole_model():
    """The first ones race to make the folder, and the later ones to replace what it holds."""
    write_keys(140_000)
    for _ in range(3):
        runs = [start_table("models/m/1") for _ in range(3)]
        assert [run.wait() for run in runs] == [0, 0, 0]
        assert run_server("models", check=True, device="cpu").returncode == 0
        assert len(list(Path("models/m").rglob("*"))) == 4


def test_a_folder_of_versions_is_refused():
    Path("v.csv").write_text("k\n1\n")
    fenc("table v.csv --key k -o m/1")
    assert_mentions(fenc("table v.csv --key k -o m", exit_code=1).stderr, "m/VERSION")


@pytest.mark.parametrize(
    ("flags", "word"),
    [
        ("--key k --key-type text", "string"),
        ("--key k --value a --value b", "2 times"),
        ("--key k --key k", "--input-name"),
    ],
)
def test_mistakes_in_usage(flags, word):
    assert_mentions(table("k\n1\n", flags, exit_code=2).stderr, word)
