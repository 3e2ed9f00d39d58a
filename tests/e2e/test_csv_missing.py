"""Missing values in CSV files, through the fenc command and the real server."""

import json
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest

from .harness import assert_mentions, connected_server, import_package
from .models import write_model
from .test_csv_table import fenc

LOWEST, HIGHEST = -(2**63), 2**63 - 1


def table(keys, source="x", target="y"):
    """Gives each key its position, and -1 to others."""
    kind = "strings" if isinstance(keys[0], str) else "int64s"
    lists = f"keys_{kind}={json.dumps(keys)}, values_int64s={list(range(len(keys)))}"
    return f"{target} = ai.onnx.ml.LabelEncoder<{lists}>({source})\n"


def text_imputer(marker):
    """As skl2onnx spells it. Makes `filled` from x."""
    return f"""
        flag = ai.onnx.ml.LabelEncoder<keys_strings=["{marker}"], values_int64s=[1],
                                       default_int64=0>(x)
        missing = Cast<to=9>(flag)
        fill = Constant<value_strings=["Oslo"]>()
        filled = Where(missing, fill, x)
    """


def integer_imputer(marker):
    return f"y = ai.onnx.ml.Imputer<imputed_value_int64s=[7], replaced_value_int64={marker}>(x)"


def two_tables(first, second):
    return table(first, target="a") + table(second, target="b") + "y = Add(a, b)"


# The input's type, the nodes, and what a missing value gives. None is an error.
CASES = {
    "nan": ("string", table(["Oslo", "nan"]), "1"),
    "none": ("string", table(["a long key", "Oslo", "None"]), "2"),
    "only_nan": ("string", table(["nan"]), "0"),
    "no_missing_key": ("string", table(["Oslo", "NA", "null"]), "-1"),
    "empty_key": ("string", table(["nan", "Oslo", ""]), "2"),
    "imputer": ("string", text_imputer("?") + table(["nan", "Oslo"], "filled"), "1"),
    "imputer_of_empty": ("string", text_imputer("") + table(["nan", "Oslo"], "filled"), "1"),
    "empty_key_behind_imputer": (
        "string",
        text_imputer("nan") + table(["Oslo", ""], "filled"),
        "1",
    ),
    "imputer_of_several_markers": (
        "string",
        'known = ai.onnx.ml.LabelEncoder<keys_strings=["?", "None"], values_int64s=[0, 0], '
        'default_int64=1>(x) keep = Cast<to=9>(known) fill = Constant<value_string="Oslo">()\n'
        "filled = Where(keep, x, fill)\n" + table(["nan", "Oslo"], "filled"),
        "1",
    ),
    "renamed_key": (
        "string",
        'old = Constant<value_string="Christiania">() new = Constant<value_string="Oslo">()\n'
        "is_old = Equal(x, old) renamed = Where(is_old, new, x)\n"
        + table(["Oslo", "a", "nan"], "renamed"),
        "2",
    ),
    "tables_that_agree": ("string", two_tables(["a", "b", "nan"], ["Oslo"]), "1"),
    "tables_that_disagree": ("string", two_tables(["Oslo", "nan"], ["Oslo", "None"]), None),
    "integers": ("int64", table([0, -1, 1, LOWEST + 1, HIGHEST]), "-1"),
    "widened": ("uint8", "wide = Cast<to=7>(x)\n" + table([0, 1, 255], "wide"), "-1"),
    "every_key_known": ("uint8", "wide = Cast<to=7>(x)\n" + table([*range(256)], "wide"), None),
    "integer_imputer": ("int64", integer_imputer(-5), "7"),
    "marker_too_wide": (
        "int32",
        "wide = Cast<to=7>(x)\n" + integer_imputer(2**40).replace("(x)", "(wide)"),
        None,
    ),
    "arithmetic": ("int64", "y = Add(x, x)", None),
    "key_and_number": ("int64", table([1], target="a") + "y = Add(a, x)", None),
    "passed_through": ("int64", "y = Identity(x)", None),
    "key_nan": (
        "int64",
        "real = Cast<to=1>(x)\n"
        "y = ai.onnx.ml.LabelEncoder<keys_floats=[1.0, nan], values_int64s=[0, 1]>(real)",
        None,
    ),
}


# Each looks up `id`, the second of two columns of floats.
FLOAT_KEYS = {
    "float_keys": (
        "float",
        "y = ai.onnx.ml.LabelEncoder<keys_floats=[1.0], values_int64s=[0]>(id)",
    ),
    "cast_keys": ("float", "key = Cast<to=7>(id)\n" + table([1], "key")),
    "double_keys": ("double", "key = Cast<to=7>(id)\n" + table([1], "key")),
    "float_categories": ("float", "y = ai.onnx.ml.OneHotEncoder<cats_int64s=[1]>(id)"),
}


def parse(signature, nodes):
    header = '<ir_version: 10, opset_import: ["" : 22, "ai.onnx.ml" : 4]>'
    return onnx.parser.parse_model(f"{header} g {signature} {{ {nodes} }}")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    repository = tmp_path_factory.mktemp("missing")
    for name, (dtype, nodes, _) in CASES.items():
        write_model(repository, name, parse(f"({dtype}[N] x) => (int64[N] y)", nodes))
    texts = "(string[N] x) => (int64[N] y)"
    write_model(repository, "strict", parse(texts, table(["1"])), unknown_keys="error")
    write_model(repository, "text", parse("(string[N] x) => (string[N] y)", "y = Identity(x)"))
    free = parse("(string[N, F] x) => (int64[N, F] y)", table(["a", "None"]))
    write_model(repository, "free", free)
    for name, (dtype, nodes) in FLOAT_KEYS.items():
        nodes = f"""second = Constant<value_ints=[1]>() id = Gather<axis=1>(x, second) {nodes}"""
        write_model(repository, name, parse(f"({dtype}[N, 2] x) => (y)", nodes))
    options = {"device": "cpu", "allow_model_control": True, "poll_seconds": 0}
    with connected_server(repository, **options) as server:
        yield server


@pytest.fixture
def run(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(arguments, rows=None, exit_code=0):
        if rows is not None:
            Path("in.csv").write_text(rows)
        return fenc(f"-u {server.local.address} {arguments} --input in.csv", exit_code)

    return command


def written():
    return Path("out.csv").read_text().splitlines()[1:]


@pytest.mark.parametrize("name", CASES)
def test_a_missing_value_finds_the_missing_key_or_is_refused(run, name):
    expected = CASES[name][2]
    result = run(f"infer {name} --output out.csv", 'n,x\n1,1\n2,\n3,""\n', int(expected is None))
    if expected is None:
        assert_mentions(result.stderr, "line 3", 'column "x"', "is missing")
    else:
        assert written()[1:] == [expected, expected]


def test_words_for_missing_are_text_but_not_integers(run):
    run("infer no_missing_key --output out.csv", "x\nNA\nnull\n")
    assert written() == ["1", "2"]
    run("infer integer_imputer --output out.csv", "x\nNA\nNaN\n3.0\n")
    assert written() == ["7", "7", "3"]


def test_a_table_that_refuses_unknown_keys_names_the_missing_cell(run):
    result = run("infer strict --output out.csv", "n,x\n1,1\n2,\n", exit_code=1)
    assert_mentions(result.stderr, "line 3", 'column "x"', "is missing", "unknown keys")


def test_any_number_of_columns(run):
    run("infer free --columns a,b,c --output out.csv", "a,b,c\na,,z\n")
    assert written() == ["0,1,-1"]


def test_what_infer_writes_has_no_blank_row(run):
    run("infer text --keep-blank-rows --output out.csv", 'x\na\n\n" "\nb\n')
    assert written() == ["a", '""', '" "', "b"]
    text = Path("out.csv").read_text()
    result = run("verify text --expect out.csv", text.replace("y", "x"))
    assert_mentions(result.stdout, "4 of 4 rows match")


def test_bench_sends_the_missing_key(run, server):
    def misses():
        return server.metrics().total("fenc_lookup_misses_total", model="none")

    before = misses()
    run("bench none --seconds 0.05 --warmup-seconds 0 --keep-blank-rows", "x\n\nOslo\n")
    assert misses() == before


@pytest.mark.parametrize("rows", ["n,x\n1,a\n,\n,\n2,b\n", "x\na\n\nb\n", "\nn;x\n;\n1;a\n"])
@pytest.mark.parametrize(
    "command", ["infer nan --output out.csv", "verify text --expect in.csv", "bench nan"]
)
def test_a_blank_row_above_others_needs_a_flag(run, command, rows):
    message = run(command, rows, exit_code=1).stderr
    assert_mentions(message, "line 3", "--keep-blank-rows", "--skip-blank-rows")
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("blank", [",", " "])
def test_a_blank_row_that_is_short_is_not_lost(run, blank):
    rows = f"n,m,x\n1,1,Oslo\n{blank}\n2,2,Rome\n"
    assert_mentions(run("infer nan --output out.csv", rows, 1).stderr, "line 3", "blank row")
    run("infer nan --output out.csv --keep-blank-rows", rows)
    assert written() == ["0", "1", "-1"]


@pytest.mark.parametrize("name", FLOAT_KEYS)
def test_a_key_is_not_rounded_into_another(run, name):
    exact = 2**53 if name == "double_keys" else 2**24
    command = f"infer {name} --output out.csv"
    run(command, f"x_0,x_1\n{exact + 1},{exact}\n1,0.1\n1,\n1,1e20\n")
    assert len(written()) == 4
    for cell in exact + 1, f"-{exact + 1}.0":
        message = run(command, f"x_0,x_1\n1,1\n1,{cell}\n", exit_code=1).stderr
        assert_mentions(message, "line 3", 'column "x_1"', str(cell), str(exact))


def test_a_number_that_is_only_binned_may_be_rounded(run, server):
    skl2onnx = import_package("skl2onnx")
    from sklearn.preprocessing import KBinsDiscretizer

    x = np.float32([[0], [2e7]])
    bins = KBinsDiscretizer(2, encode="onehot-dense", strategy="uniform").fit(x)
    write_model(server.repository, "bins", skl2onnx.to_onnx(bins, x))
    server.client.load_model("bins")
    run("infer bins --output out.csv", "X\n16777217\n")
    assert written() == ["0,1"]


def test_the_flags_for_blank_rows(run):
    rows = "n,x\n1,Oslo\n,\n\n2,Rome\n"
    run("infer nan --output out.csv --keep-blank-rows", rows)
    assert written() == ["0", "1", "-1"]
    assert run("infer nan --output out.csv --skip-blank-rows", rows).stderr == ""
    assert written() == ["0", "-1"]
    run("infer nan --output out.csv --keep-blank-rows --skip-blank-rows", rows, exit_code=2)
    assert_mentions(fenc("table in.csv --key x -o m", 1).stderr, "line 3", "--skip-blank-rows")


@pytest.mark.parametrize("one_input", [False, True])
def test_what_pandas_writes_gives_what_scikit_learn_gives(run, server, one_input):
    skl2onnx = import_package("skl2onnx")
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

    def frame(*rows):
        return pd.DataFrame([list(row) for row in rows], columns=[*"abcde"], dtype=object)

    ordinal = OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
    )
    imputer = SimpleImputer(missing_values="?", strategy="most_frequent")
    pipeline = make_column_transformer(
        (ordinal, [0, 1]),
        (OneHotEncoder(sparse_output=False), [2]),
        (make_pipeline(imputer, OrdinalEncoder()), [3, 4]),
    ).fit(frame("pppqp", "qqqqp", [np.nan, "p", None, "?", "?"], "ppppq").to_numpy())
    rows = frame("pqqpq", [np.nan, np.nan, None, "?", "?"], "zzpqp")
    text = skl2onnx.common.data_types.StringTensorType
    inputs = [("X", text([None, 5]))] if one_input else [(c, text([None, 1])) for c in rows]
    name = f"pipeline_{one_input}"
    write_model(server.repository, name, skl2onnx.to_onnx(pipeline, initial_types=inputs))
    server.client.load_model(name)

    rows.replace("?", None).to_csv("in.csv", index=False)
    pd.DataFrame(pipeline.transform(rows.to_numpy())).to_csv("trained.csv", index=False)
    result = run(f"verify {name} --expect trained.csv --columns a,b,c,d,e --keep-blank-rows")
    assert_mentions(result.stdout, "3 of 3 rows match")


@pytest.mark.parametrize(
    ("operator", "expected"),
    [("OneHotEncoder", "0,1"), ("LabelEncoder", "-1")],
)
def test_the_lowest_integer_is_missing_only_as_a_category(run, server, operator, expected):
    """skl2onnx casts a one-hot encoder's category NaN to it."""
    keys = {"cats_int64s": [5, LOWEST]}
    if operator == "LabelEncoder":
        keys = {"keys_int64s": [5, LOWEST], "values_int64s": [0, 1]}
    model = parse("(int64[N] x) => (y)", "")
    model.graph.node.append(
        onnx.helper.make_node(operator, ["x"], ["y"], domain="ai.onnx.ml", **keys)
    )
    write_model(server.repository, operator, model)
    server.client.load_model(operator)
    run(f"infer {operator} --output out.csv", "n,x\n1,\n")
    assert written() == [expected]
