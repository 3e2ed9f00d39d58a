"""fenc infer and fenc verify on CSV files, against the real server."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from tests.support.local_server import CLIENT
from tests.support.onnx_models import make_model, tensor

from .harness import assert_mentions, assert_same_bits, connected_server
from .models import small_table, write_model
from .test_csv_table import fenc

CLEAN = "id,price\n9007199254740993,1.5\n-2,\n"
RESULT = "id_out,price_out\n9007199254740993,1.5\n-2,NaN\n"


def echo(**inputs):
    """Gives each input, a (type, shape), back as NAME_out."""
    return make_model(
        [helper.make_node("Identity", [name], [f"{name}_out"]) for name in inputs],
        [tensor(name, *spec) for name, spec in inputs.items()],
        [tensor(f"{name}_out", *spec) for name, spec in inputs.items()],
    )


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    repository = tmp_path_factory.mktemp("csv")
    write_model(repository, "echo", echo(id=(np.int64, ["N"]), price=(np.float32, ["N", 1])))
    write_model(repository, "wide", echo(X=(np.float32, ["N", 2])))
    write_model(repository, "one", echo(price=(np.float32, ["N"])))
    write_model(repository, "double", echo(price=(np.float64, ["N"])))
    write_model(repository, "bool", echo(price=(np.bool_, ["N"])))
    write_model(repository, "alike", echo(a_b=(np.int64, ["N"]), A_B=(np.int64, ["N"])))
    centre = [
        helper.make_node("ReduceMean", ["X"], ["mean"]),
        helper.make_node("Sub", ["X", "mean"], ["Y"]),
    ]
    ports = [[tensor(name, np.float32, ["N"])] for name in "XY"]
    write_model(repository, "centred", make_model(centre, *ports))
    write_model(repository, "strict", small_table(), unknown_keys="error")
    with connected_server(repository, device="cpu") as server:
        yield server.local.address


@pytest.fixture
def infer(address, tmp_path, monkeypatch):
    """Gives the output file's text, or on a failure the message."""
    monkeypatch.chdir(tmp_path)

    def run(rows, arguments="echo", exit_code=0):
        Path("in.csv").write_bytes(rows if isinstance(rows, bytes) else rows.encode())
        result = fenc(f"-u {address} infer {arguments} --input in.csv --output out.csv", exit_code)
        if exit_code == 0:
            return Path("out.csv").read_text()
        assert list(Path().iterdir()) == [Path("in.csv")]
        return result.stderr

    return run


@pytest.fixture
def verify(address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(expected, arguments="echo --expect e.csv", exit_code=0, rows=CLEAN):
        Path("in.csv").write_text(rows)
        Path("e.csv").write_text(expected)
        result = fenc(f"-u {address} verify {arguments} --input in.csv", exit_code)
        return result.stdout + result.stderr

    return run


@pytest.mark.parametrize(
    "rows",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN + ",\n\n,\n",
        CLEAN.replace("id,price", "ID,Price"),
        'Prices, 5" disks\n\n' + CLEAN,
        '"Best" prices\r\n' + CLEAN,
        '"Prices\n' + CLEAN,
        '"Prices\nin March"\n' + CLEAN,
        CLEAN.replace(",", "\t").replace("1.5", "0,15E+01").replace("-2", "-20e-1"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        '"price","note","id"\n"1.5","a,\n""b""","9007199254740993"\nNA,,-2.0\n',
    ],
)
def test_files_as_people_save_them(infer, rows):
    assert infer(rows) == RESULT


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("", ["empty"]),
        (CLEAN.encode("utf-16"), ["UTF-16", "UTF-8"]),
        ("Title\nid,cost\n1,2\n", ["line 2", '"price"', '"cost"', "--columns"]),
        ("id,price,price\n1,2,3\n", ["line 1", "columns 2 and 3"]),
        ("id,price\r\n1,2\r\n\r\n3\r\n", ["line 4", "1 cells"]),
        ("id,price\n1,2,5\n", ["line 2", "3 cells"]),
        ('id,price\n1,"2\n3,4\n', ["line 2", "never closed"]),
        ('id,price\n1,2"\n', ["line 2", "stray quote"]),
        ("id,price\n1,2\nid,price\n", ["line 3", "repeated"]),
        ("id,price\n,2\n", ["line 2", '"id"', "missing"]),
        ("id,price\n1.5,2\n", ["line 2", "not an integer"]),
        ("id,price\n4503599627370497.5,2\n", ["line 2", "not an integer"]),
        ("id,price\n12.00000000000000000001,2\n", ["line 2", "not an integer"]),
        ('id,price\n1, "2"\n', ["line 2", "--trim-spaces"]),
        ("id,price\n1.23457E+11,2\n", ["line 2", "lost digits"]),
        ("id,price\n9007199254740993.0,2\n", ["line 2", "lost digits"]),
        ("id,price\n9223372036854775808,2\n", ["line 2", "out of range"]),
        ("id,price\n1,1e39\n", ["line 2", "out of range"]),
        ("id,price\n1,$2\n", ["line 2", '"$2"', "not a number"]),
        ('id,price\n1,"1,234"\n', ["line 2", "--decimal"]),
        ("id;price\n1;1.234\n", ["line 2", "--decimal"]),
        ("id;price\n1;0,5\n1;1.234\n", ["line 3", "--decimal"]),
        ("id;price\n1.000;1\n", ["line 2", "digits alone"]),
    ],
)
def test_a_fault_names_its_line_and_writes_nothing(infer, rows, words):
    assert_mentions(infer(rows, exit_code=1), "in.csv", *words)


def test_flags_settle_what_the_file_cannot(infer):
    assert infer("id;price\n1;1,234\n", "echo --decimal comma").endswith("\n1,1.234\n")
    assert infer("X_0,X_1\n,\n1,2\n", "wide --keep-blank-rows").endswith("\nNaN,NaN\n1,2\n")


def test_one_column_with_decimal_commas(infer):
    rows = "price\n1,5\n2\n"
    assert_mentions(infer(rows, "one", exit_code=1), "line 2", "--decimal comma")
    assert infer(rows, "one --decimal comma") == "price_out\n1.5\n2\n"


def test_one_column_does_not_fill_two_inputs(infer):
    assert_mentions(infer("a_b\n1\n", "alike", exit_code=1), 'no column "A_B"')
    assert infer("A_B,a_b\n2,1\n", "alike").endswith("\n1,2\n")


@pytest.mark.parametrize("rows", ["Sales, March\na,b\n1,2\n", "Sales, March\na;b\n1;2\n"])
def test_a_title_taken_for_the_header_is_named(verify, rows):
    assert_mentions(verify(rows, exit_code=1), "if line 1 is a title")


def test_columns_of_a_wide_input(infer):
    result = "X_out_0,X_out_1\n1,2\n"
    assert infer("Sales, March\na,b\n1,2\n", "wide --columns a,b") == result
    assert infer("X_1,X_0\n2,1\n", "wide") == result
    assert infer("a,b,c\n2,0,1\n", "wide --columns c,a") == result
    assert infer("X_0,X_1\n", "wide") == "X_out_0,X_out_1\n"


@pytest.mark.parametrize(
    "rows", ["a,b\n1,2\n", "a,b,c\n1,2,3\n", "0,1\n3,4\n", ",a\n0,1\n", "X_1,b\n1,2\n"]
)
def test_columns_are_not_guessed(infer, rows):
    assert_mentions(infer(rows, "wide", exit_code=1), "--columns")


def test_a_lone_column_of_another_name_is_not_taken(infer):
    assert_mentions(infer("cost\n7\n", "one", exit_code=1), '"price"', '"cost"', "--columns")
    assert infer("cost\n7\n", "one --columns cost") == "price_out\n7\n"


def test_floats_round_trip_over_many_batches(infer):
    values = np.random.default_rng(0).integers(0, 2**32, (60_000, 2), np.uint32).view(np.float32)
    values[np.isnan(values)] = 0
    rows = "X_0,X_1\r\n" + "".join(f"{a!r},{b!r}\r\n" for a, b in values.tolist())
    lines = infer(rows, "wide --batch-rows 7001").splitlines()
    assert_same_bits(np.loadtxt(lines, np.float32, delimiter=",", skiprows=1), values)


def test_only_the_user_splits_the_rows_of_a_model_that_mixes_them(infer):
    half = 2**17
    rows = "X\n" + "0\n" * half + "2\n" * half
    assert_mentions(infer(rows, "centred", exit_code=1), "may mix", "--batch-rows")
    assert set(infer(rows, f"centred --batch-rows {2 * half}").split()) == {"Y", "-1", "1"}
    assert set(infer(rows, f"centred --batch-rows {half}").split()) == {"Y", "0"}
    assert infer("X\n0\n2\n", "centred") == "Y\n-1\n1\n"


def test_a_refused_batch_names_its_lines(infer):
    message = infer("X\n1\n2\n3\n99\n", "strict --batch-rows 2", exit_code=1)
    assert_mentions(message, "lines 4 to 5", "99")


def test_memory_does_not_grow_with_the_file(address, tmp_path):
    def kilobytes(blocks):
        """Reads from a pipe, so that the command is still alive to be measured."""
        command = [CLIENT, "-u", address, "infer", "echo", "--input", "/dev/stdin", "--output"]
        with subprocess.Popen([*command, tmp_path / "out.csv"], stdin=subprocess.PIPE) as process:
            process.stdin.write(b"id,price\n" + b"12345678,0.5\n" * 250_000 * blocks)
            process.stdin.flush()
            status = Path(f"/proc/{process.pid}/status").read_text()
        assert process.returncode == 0
        return int(status.split("VmRSS:")[1].split()[0])

    # The shorter file is long enough to fill the pipeline of batches. The other has 52 MB more.
    assert kilobytes(24) < kilobytes(8) + 25_000


@pytest.mark.parametrize("change", ["new version", "same version", "other replica", "none"])
def test_one_run_uses_one_table(start_server, tmp_path, change):
    def serve(name, factor):
        write_model(tmp_path / name, "m", small_table(factor))
        return start_server(tmp_path / name, allow_model_control=True, poll_seconds=0)

    server = serve("a", 10)
    other = serve("b", 20 if change == "other replica" else 10)
    command = [CLIENT, "-u", server.local.address, "infer", "m", "--input", "/dev/stdin"]
    if change in ("other replica", "none"):
        command[2] += f",{other.local.address}"
    output = tmp_path / "out.csv"
    output.write_text("old")
    rows = "1\n" * 1_000_000
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "--output", output], **pipes) as process:
        if change.endswith("version"):
            # The pipe is small, so the first batches have been answered when this returns.
            process.stdin.write("X\n" + rows)
            version = 2 if change == "new version" else 1
            write_model(server.repository, "m", small_table(20), version)
            server.client.load_model("m")
            assert server.look_up("m", 1) == [20]
            _, message = process.communicate(rows)
        else:
            _, message = process.communicate("X\n" + rows)
    if change == "none":
        assert output.read_text() == "Y\n" + rows.replace("1", "10")
    else:
        assert (process.returncode, output.read_text()) == (1, "old")
        assert_mentions(message, 'model "m" changed during the run')


def test_verify_accepts_what_training_wrote(verify):
    assert_mentions(verify(RESULT), "2 of 2 rows match")
    assert_mentions(verify("0,1\n9007199254740993,1.500001\n-2.0,\n"), "match", "in order")
    assert_mentions(verify("p\n1.5\nnan\n", "echo --expect price_out=e.csv"), "match")
    flags = "echo --expect e.csv --expect-columns i,p"
    assert_mentions(verify("p,n,i\n1.5,x,9007199254740993\n,y,-2\n", flags), "match")


def test_verify_prints_the_cells_that_differ(verify):
    lines = verify("id_out,price_out\n9007199254740992,1.5\n-2,0\n", exit_code=1).splitlines()
    assert lines[1].split() == ["1", "2", "id_out", "9007199254740992", "9007199254740993"]
    assert lines[2].split() == ["2", "3", "price_out", "0", "NaN"]
    assert_mentions(lines[3], "2 of 2 rows differ")


def test_verify_says_why_a_like_number_does_not_match(verify):
    assert_mentions(verify(RESULT.replace("993", "993.0"), exit_code=1), "line 2", "lost digits")
    assert_mentions(verify(RESULT.replace("-2", "-2.000"), exit_code=1), "line 3", "digits alone")
    assert_mentions(verify(RESULT.replace("-2", "-2.5"), exit_code=1), "1 of 2 rows differ")


def test_verify_tolerances(verify):
    near = RESULT.replace("1.5", "1.501")
    assert_mentions(verify(near, exit_code=1), "1 of 2 rows differ")
    assert_mentions(verify(near, "echo --expect e.csv --rtol 1e-3"), "match")
    assert_mentions(verify(near, "echo --expect e.csv --rtol 0 --atol 0.002"), "match")
    assert_mentions(verify(RESULT.replace("1.5", "inf"), exit_code=1), "1 of 2 rows differ")
    assert_mentions(verify(near, "echo --expect e.csv --rtol -1", exit_code=2), "0 or more")


@pytest.mark.parametrize(
    ("model", "served", "expected", "matches"),
    [
        ("one", "110000", "110000.00", True),
        ("one", "110000", "110001.0", False),
        ("one", "110000", "1.10001e5", False),
        ("one --rtol 0.1 --atol 2", "110000", "110001", False),
        ("one", "-16777217", "-16777216", True),
        ("one", "-16777217", "-16777217", False),
        ("one", "123456789", "123456789.0", False),
        ("one", "123456789", "1.234567890000000000e+08", False),
        ("one", "123456789", "1.234567920000000000e+08", True),
        ("one", "123456789", "1.2345679e+08", True),  # How NumPy prints that float32.
        ("one", "123456789", "123456789.5", True),
        ("one", str(2**87), "1.5474251e+26", True),  # The fewest digits, but not the nearest.
        ("one", str(2**90), "1.2379401e+27", True),
        ("double", str(2**89), "6.189700196426902e+26", True),
        ("one", "1", "1e39", False),
        ("one", "3.0000002", "3", True),
        ("one", "3", "2.9999999999", True),
        ("one", "-0", "0.0e0", True),
        ("double", str(2**53 + 1), str(2**53 + 1), False),
        ("double", str(2**53 + 1), f"{2**53}.0", True),
        ("double", str(2**70), str(2**70), True),
        ("double", str(2**70), str(2**70 + 1), False),
        ("bool", "true", "1.0", True),
        ("bool", "true", "0.0", False),
    ],
)
def test_verify_compares_whole_numbers_exactly(verify, model, served, expected, matches):
    arguments = f"{model} --expect e.csv"
    report = verify(f"price_out\n{expected}\n", arguments, int(not matches), f"price\n{served}\n")
    assert_mentions(report, "1 of 1 rows match" if matches else "1 of 1 rows differ")


def test_a_skipped_row_that_could_be_data_is_reported(verify):
    assert_mentions(verify(RESULT, rows=CLEAN + "\n,\n"), "match", "line 5", "--keep-blank-rows")


def test_verify_counts_rows(verify):
    assert_mentions(verify(RESULT + "1,1\n", exit_code=1), "in.csv has 2 rows", "e.csv has 3")
    assert_mentions(verify("id_out,price_out\n", exit_code=1), "e.csv has 0")
    assert_mentions(verify("id_out,price_out\n", exit_code=1, rows="id,price\n"), "no rows")
