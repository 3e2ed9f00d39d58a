"""`fenc transform`, and Parquet in `fenc table`, `infer` and `verify`."""

import datetime
import decimal
import os
import pty
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.local_server import CLIENT

from .harness import assert_mentions
from .models import (
    centred_model,
    identity_model,
    small_table,
    text_table,
    two_tables,
    with_column_names,
    write_model,
)


@pytest.fixture
def fenc(tmp_path, monkeypatch):
    """fenc(arguments) gives what it printed, and with `fails` expects that it wrote nothing."""
    monkeypatch.chdir(tmp_path)
    write_model(tmp_path, "m", small_table())

    def run(arguments, fails=False):
        before = set(tmp_path.iterdir())
        result = subprocess.run(
            [CLIENT, *shlex.split(arguments)], capture_output=True, text=True, timeout=120
        )
        assert result.returncode == int(fails), result.stderr
        assert not fails or set(tmp_path.iterdir()) == before
        return result.stdout + result.stderr

    return run


def save(path, row_group_size=None, **columns):
    pq.write_table(pa.table(columns), path, row_group_size)


def read(path="out.parquet"):
    return pq.read_table(path).to_pydict()


def test_parquet_keeps_columns_of_any_type_and_the_order_of_rows(fenc):
    keys = np.arange(3_000_000) % 5
    save("big.parquet", 700_000, X=keys, row=np.arange(len(keys)))
    assert '1200000 in "X"' in fenc(
        "transform m --input big.parquet --output out.parquet --keep row"
    )
    result = pq.read_table("out.parquet")
    np.testing.assert_array_equal(result["row"], np.arange(len(keys)))
    np.testing.assert_array_equal(result["Y"], np.int64([-1, 10, 20, 30, -1])[keys])

    kept = {
        "nested": [{"a": [1], "b": "x"}, None, {"a": [], "b": None}],
        "time": pa.array([0, 1, None], pa.timestamp("ms", "Europe/Oslo")),
        "kind": pa.array(["u", "v", "w"]).dictionary_encode(),
    }
    save("in.parquet", 1, **kept, X=[1, None, 3])
    fenc("transform m --input in.parquet --output out.parquet --keep X,kind,time,nested")
    assert read() == read("in.parquet") | {"Y": [10, -1, 30]}
    assert pq.read_schema("out.parquet").field("time").type == kept["time"].type


def test_kept_columns_of_csv_stay_as_they_were_typed(fenc):
    Path("in.csv").write_text('n,zip,X,f,note\n-5,007,1,1.50,=1+1\n,10,2,2,"a,b"\n')
    fenc("transform m --input in.csv --output out.csv --keep n,zip,f,note")
    assert Path("out.csv").read_text() == 'n,zip,f,note,Y\n-5,007,1.50,\'=1+1,10\n,10,2,"a,b",20\n'
    fenc("transform m --input in.csv --output out.parquet --keep n,zip,f")
    assert read() == {"n": [-5, None], "zip": ["007", "10"], "f": [1.5, 2], "Y": [10, 20]}


def test_parquet_to_csv(fenc):
    save(
        "in.parquet",
        X=[1, 2],
        day=[datetime.date(2013, 1, 2), None],
        sum=[decimal.Decimal("-1.50"), None],
        ok=[True, False],
    )
    fenc("transform m --input in.parquet --output out.tsv --keep day,sum,ok")
    assert (
        Path("out.tsv").read_text()
        == "day\tsum\tok\tY\n2013-01-02\t-1.50\ttrue\t10\n\t\tfalse\t20\n"
    )


def test_many_batches_of_csv_keep_their_order_and_give_the_first_error(fenc):
    rows = [f"{row},{row % 4}" for row in range(500_000)]
    Path("in.csv").write_text("\n".join(["row,X", *rows]))
    fenc("transform m --input in.csv --output out.parquet --keep row")
    assert read() == {"row": list(range(500_000)), "Y": [-1, 10, 20, 30] * 125_000}
    rows[100_000], rows[100_001], rows[200_000] = "0,x", "0", "0,y"
    Path("in.csv").write_text("\n".join(["row,X", *rows]))
    assert 'line 100002, column "X"' in fenc(
        "transform m --input in.csv --output o.csv", fails=True
    )


@pytest.mark.parametrize("name", ["in.csv", "in.parquet"])
def test_no_rows_give_the_columns(fenc, name):
    Path("in.csv").write_text("X\n")
    save("in.parquet", X=pa.array([], pa.int64()))
    fenc(f"transform m --input {name} {name} --output out.parquet")
    assert read() == {"Y": []}


def test_nulls_and_names_follow_the_frames_rules(fenc, tmp_path):
    write_model(tmp_path, "t", with_column_names(text_table(["", "nan"]), X=["city"], Y=["code"]))
    save("in.parquet", city=["", None, "z"])
    fenc("transform t --input in.parquet --output out.parquet")
    assert read() == {"code": [0, 1, -1]}


def test_rounding_and_chosen_outputs(fenc, tmp_path):
    write_model(tmp_path, "two", two_tables())
    save("in.parquet", 1, user=[1, 2], a=[0.5, 0.5], b=[1.5, 0.1])
    command = "transform two --input in.parquet --output out.parquet --columns user,a,b"
    assert_mentions(fenc(command, fails=True), 'in.parquet: column "b", row 1', "--round")
    fenc(f"{command} --round --outputs user_code")
    assert read() == {"user_code": [10, 20]}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("mean --input in.parquet --output o.csv", "not proved row-wise"),
        ("nowhere --input in.parquet --output o.csv", "nowhere: there is no such"),
        ("m --input in.parquet --output in.parquet", "would replace the input"),
        ("m --input in.parquet --output o.npy", "must end in .parquet"),
        ("m --input in.parquet --output o.csv --keep z", 'no column "z" among "X", "Y", "k"'),
        ("m --input in.parquet --output o.csv --keep Y", "also an output's column"),
        ("m --input in.parquet other.parquet --output o.parquet --keep k", "one schema"),
        ("m --input in.parquet absent.parquet --output o.csv", "absent.parquet"),
        ("m --input in.parquet cut.parquet --output o.parquet", "cut.parquet"),
        ("m --input damaged.parquet --output o.parquet", "damaged.parquet: it is damaged"),
    ],
)
def test_a_failure_names_its_cause_and_writes_nothing(fenc, tmp_path, arguments, words):
    write_model(tmp_path, "mean", centred_model())
    save("in.parquet", X=[1], Y=[1], k=[1])
    save("other.parquet", X=[1], k=["a"])
    Path("cut.parquet").write_bytes(Path("in.parquet").read_bytes()[:-10])
    pq.write_table(
        pa.table({"X": np.arange(1000)}),
        "damaged.parquet",
        compression="none",
        write_page_checksum=True,
    )
    with Path("damaged.parquet").open("r+b") as file:
        file.seek(500)
        file.write(b"\xff")
    assert words in fenc(f"transform {arguments}", fails=True)


def test_a_terminal_gets_a_bar(fenc):
    Path("in.csv").write_text("X\n" + "1\n" * 5_000_000)
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen(
        [CLIENT, "transform", "m", "--input=in.csv", "--output=o.parquet"], stderr=theirs
    ):
        os.close(theirs)
        with suppress(OSError):
            while more := os.read(ours, 4096):
                shown += more
    os.close(ours)
    assert b"#" in shown
    assert b"] running in.csv: " in shown


def test_memory_does_not_grow_with_the_rows(fenc):
    save("in.parquet", X=np.random.default_rng(0).integers(0, 2**40, 5_000_000))

    def peak_mib(copies):
        command = [
            CLIENT,
            "transform",
            "m",
            "--output=o.parquet",
            "--input",
            *["in.parquet"] * copies,
        ]
        # A child's peak would include this process's memory at the fork.
        with subprocess.Popen(command) as process:
            peak = 0
            while process.poll() is None:
                with suppress(OSError, IndexError):
                    peak = int(
                        Path(f"/proc/{process.pid}/status")
                        .read_text()
                        .split("VmHWM:")[1]
                        .split()[0]
                    )
        assert process.returncode == 0
        return peak / 1024

    # The longer run reads 480 MB more.
    assert peak_mib(18) < peak_mib(6) + 200


@pytest.mark.parametrize(
    ("keys", "key_type"),
    [
        (pa.array([2**64 - 1, 2**63, 7], pa.uint64()), "UINT64"),
        (pa.array([-1, 0, 7], pa.int32()), "INT32"),
        (pa.array([1, 0, 7], pa.uint8()), "INT64"),
        (pa.array([0.1, None, 2.0**60], pa.float32()), "FP32"),
        (pa.array(["007", "", "NA"]).dictionary_encode(), "BYTES"),
        (pa.array([b"\xff", b"\0", b""]), "BYTES"),
    ],
)
def test_a_table_takes_parquets_own_types(fenc, keys, key_type):
    save("keys.parquet", 2, key=keys, value=[0.1, None, 1e300])
    assert key_type in fenc("table keys.parquet --key key --value value -o t")
    fenc("transform t --input keys.parquet --output out.parquet")
    np.testing.assert_array_equal(read()["value"], [0.1, np.nan, 1e300])


def test_a_tables_doubts_name_parquets_rows(fenc):
    save("keys.parquet", key=["a", "b", "a"], gap=[1, None, 2])
    assert_mentions(
        fenc("table keys.parquet --key key -o t"), 'row 2, column "key"', "repeats row 0"
    )
    assert_mentions(
        fenc("table keys.parquet --key gap -o u", fails=True), 'row 1, column "gap"', "is null"
    )


def test_unsigned_keys_from_csv(fenc):
    Path("keys.csv").write_text(f"id\n{2**64 - 1}\n5\n")
    fenc("table keys.csv --key id --key-type uint64 -o t")
    save("in.parquet", id=pa.array([5, 2**64 - 1, 2**63, None], pa.uint64()))
    fenc("transform t --input in.parquet --output out.parquet")
    assert read() == {"id_index": [1, 0, -1, -1]}


def test_infer_and_verify(fenc, start_server, tmp_path):
    write_model(tmp_path, "mean", centred_model())
    write_model(tmp_path, "same", identity_model(np.float32))
    url = f"--url={start_server(tmp_path).local.address}"
    save("in.parquet", 1, X=pa.array([1, None, 3], pa.int8()))
    fenc(f"infer m {url} --input in.parquet --output out.parquet")
    fenc(f"infer m {url} --input in.parquet --output out.csv")
    assert read() == {"Y": [10, -1, 30]}
    for expected in ("out.parquet", "out.csv"):
        assert "3 of 3 rows match" in fenc(f"verify m {url} --input in.parquet --expect {expected}")
    save("trained.parquet", other=[10.0, -1.0, 31.0])
    assert "1 of 3 rows differ" in fenc(
        f"verify m {url} --input in.parquet --expect trained.parquet", fails=True
    )
    save("nan.parquet", Y=[1.0000001, None, 3])
    assert "3 of 3" in fenc(f"verify same {url} --input in.parquet --expect nan.parquet")

    save(
        "in.parquet", 1, X=pa.array([0, 2, 10, 20]), kind=pa.array(list("abcd")).dictionary_encode()
    )
    fenc(f"infer mean {url} --input in.parquet --output out.parquet --batch-rows 2")
    assert read() == {"Y": [-1, 1, -5, 5]}


def test_categories_of_several_files_may_outgrow_their_indices(fenc):
    names = [[f"{file}{i}" for i in range(100)] for file in "ab"]
    frames = [pd.DataFrame({"X": 1, "k": pd.Categorical(part)}) for part in names]
    with pq.ParquetWriter("ab.parquet", pa.table(frames[0]).schema) as both:
        for file, frame in zip("ab", frames, strict=True):
            frame.to_parquet(f"{file}.parquet")
            both.write_table(pa.table(frame))
    for files in ("a.parquet b.parquet", "ab.parquet"):
        assert fenc(f"transform m --input {files} --output out.parquet --keep k") == ""
        assert pd.read_parquet("out.parquet")["k"].tolist() == names[0] + names[1]


def test_sparks_timestamps_keep_their_years(fenc):
    times = [datetime.datetime(9999, 12, 31), datetime.datetime(1500, 1, 1)]
    table = pa.table({"X": [1, 2], "k": times})
    pq.write_table(table, "in.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    fenc("transform m --input in.parquet --output out.parquet --keep k")
    assert read()["k"] == times


def test_impalas_timestamps_keep_their_nanoseconds(fenc):
    fine = pa.array([None, -1, 1_700_000_000_123_456_789], pa.timestamp("ns"))
    table = pa.table({"X": [1, 2, 3], "k": fine, "far": [datetime.datetime(9999, 12, 31)] * 3})
    pq.write_table(table, "in.parquet", 2, use_deprecated_int96_timestamps=True, store_schema=False)
    fenc("transform m --input in.parquet --output out.parquet --keep k")
    assert pq.read_table("out.parquet")["k"].combine_chunks() == fine
    said = fenc("transform m --input in.parquet --output out.parquet --keep k,far", fails=True)
    assert 'column "k" has nanoseconds, and column "far" has years outside' in said


def test_kept_columns_keep_the_types_that_pandas_gave_them(fenc):
    kept = {"id": pd.array([2**60 + 1, None]), "month": pd.period_range("2020-01", periods=2)}
    frame = pd.DataFrame({"X": [1, 2], "Y": ["dropped", "too"], **kept}, index=[7, 9])
    frame.to_parquet("in.parquet")
    fenc("transform m --input in.parquet --output out.parquet --keep id,month")
    expected = pd.DataFrame({**kept, "Y": [10, 20]})
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), expected)
    command = "transform m --input in.parquet --output out.csv"
    assert "periods" in fenc(f"{command} --keep month", fails=True)
    assert "dates" in fenc(f"{command} --columns month", fails=True)


def test_a_kept_column_has_the_name_that_was_asked_for(fenc):
    Path("a.csv").write_text("X,CITY\n1,u\n")
    Path("b.csv").write_text("X,City\n2,v\n")
    fenc("transform m --input a.csv b.csv --output out.csv --keep city")
    assert Path("out.csv").read_text() == "city,Y\nu,10\nv,20\n"


def test_bytes_that_are_not_text_in_only_some_batches(fenc, tmp_path):
    write_model(tmp_path, "same", identity_model(object))
    save("a.parquet", X=[b"a"])
    save("b.parquet", X=[b"\xff"])
    command = "transform same --output out.parquet --input"
    assert "put those rows first" in fenc(f"{command} a.parquet b.parquet", fails=True)
    fenc(f"{command} b.parquet a.parquet")
    assert read()["Y"] == [b"\xff", b"a"]


@pytest.mark.parametrize(
    ("keys", "key_type"),
    [(np.float32([0.1, 3]), "double"), ([1e15, 1e5], "int64"), ([True, False], "auto")],
)
def test_a_table_converts_parquets_numbers_and_not_their_digits(fenc, keys, key_type):
    save("in.parquet", k=keys, v=[5, 6])
    fenc(f"table in.parquet --key k --value v --key-type {key_type} --output made")
    fenc("transform made --input in.parquet --columns k --output out.parquet")
    assert list(read().values()) == [[5, 6]]


@pytest.mark.parametrize("keys", [[2.0**60], np.float32([123456789])])
def test_a_table_refuses_a_float_that_may_have_lost_digits(fenc, keys):
    save("in.parquet", k=keys)
    assert "lost digits" in fenc("table in.parquet --key k --key-type int64 --output t", fails=True)
