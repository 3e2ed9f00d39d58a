"""transform, on pandas, Polars and Arrow, in this process and on a server."""

import datetime
import decimal
import math
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from onnx import helper

import fenc
from tests.e2e.models import (
    centred_model,
    identity_model,
    small_table,
    table_model,
    text_table,
    two_tables,
    with_column_names,
)
from tests.support.onnx_models import make_model, tensor

WORDS = ["", "a", "eight888", "größe", "twelve-bytes", "longer than a view holds"]
TEXT_TYPES = [
    pa.string(),
    pa.large_string(),
    pa.string_view(),
    pa.binary(),
    pa.large_binary(),
    pa.binary_view(),
]


def codes(model, column, **options):
    return model.transform(pa.table({"X": column}), **options)["Y"].to_pylist()


def test_pandas_keeps_its_index_and_its_kept_columns(open_model):
    index = pd.MultiIndex.from_tuples([("a", 1), ("a", 1), ("b", 0)], names=["x", "y"])
    frame = pd.DataFrame(
        {
            "user": [2, 1, 9],
            "price_1": [1.5, 0.5, 4],
            "price_0": 0.5,
            7: pd.Categorical(list("xyx")),
        },
        index,
    )
    expected = frame[[7, "user"]].assign(
        user_code=[20, 10, -1], price_code_0=np.int32(5), price_code_1=np.int32([15, 5, -2])
    )
    pd.testing.assert_frame_equal(
        open_model(two_tables()).transform(frame, keep=[7, "user"]), expected
    )


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
@pytest.mark.parametrize("rows", [0, 3])
def test_the_same_kind_comes_back(open_model, kind, rows):
    frame = kind({"label": np.arange(rows), "X": np.int64([3, 7, 1])[:rows]})
    result = open_model(table_model([1, 3], np.array(["one", "é"], object))).transform(
        frame, "label"
    )
    assert type(result) is type(frame)
    assert pa.table(result).to_pydict() == {
        "label": list(range(rows)),
        "Y": ["é", "_Unused", "one"][:rows],
    }


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
)
def test_every_type_comes_back_in_its_columns(load, dtype):
    values = (np.arange(3 * 200).reshape(200, 3) % 7).astype(dtype)
    model = load(identity_model(dtype, ["N", 3]))
    frame = pd.DataFrame(values, columns=["X_0", "X_1", "X_2"])
    for result in (model.transform(frame), model.transform(pa.table(frame)).to_pandas()):
        np.testing.assert_array_equal(result.to_numpy(), values, strict=True)


@pytest.mark.parametrize("short", [True, False], ids=["packed", "hashed"])
@pytest.mark.parametrize("encoded", [False, True], ids=["plain", "dictionary"])
def test_every_string_layout_in_random_chunks(open_model, short, encoded):
    random = np.random.default_rng(0)
    keys = [*(WORDS[:3] if short else WORDS), "nan"]
    model = open_model(text_table(keys))
    cells = random.choice([*WORDS, "unknown", None], 150_000).tolist()
    expected = [
        keys.index(cell) if cell in keys else -1 if cell is not None else len(keys) - 1
        for cell in cells
    ]
    cuts = [0, 3, 3, 10, *sorted(random.integers(10, len(cells), 4)), len(cells)]
    for text_type in TEXT_TYPES:
        whole = pa.array(cells, text_type)
        chunks = [whole[start:end] for start, end in pairwise(cuts)]
        if encoded:  # Each chunk has a dictionary of its own, and is a slice.
            chunks = [
                pa.concat_arrays([whole[:5], chunk]).dictionary_encode()[5:] for chunk in chunks
            ]
        assert codes(model, pa.chunked_array(chunks)) == expected, text_type


def test_categories_count_their_unknown_rows_and_keep_every_value(load):
    rare = 0x5AFEC0DE5AFEC0DE  # The kernel first takes this for "unknown".
    model = load(text_table(["a", "b"], [rare, -1]))
    column = pa.array(["a", "b", "c"] * 5000).dictionary_encode()
    assert codes(model, column) == [rare, -1, -1] * 5000
    assert model.unknown_keys() == {"X": 5000}


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"X": pd.Series(["b", None, "z"], dtype=object)}),
        pd.DataFrame({"X": pd.Series(["b", np.nan, "z"], dtype=object)}),
        pd.DataFrame({"X": pd.array(["b", None, "z"], "string[python]")}),
        pd.DataFrame({"X": pd.array(["b", None, "z"], "string[pyarrow]")}),
        pd.DataFrame({"X": pd.Categorical(["b", None, "z"], ["z", "unused", "b"])}),
        pl.DataFrame({"X": ["b", None, "z"]}),
        pl.DataFrame({"X": ["b", None, "z"]}, {"X": pl.Categorical}),
        pl.DataFrame({"X": ["b", None, "z"]}, {"X": pl.Enum(["z", "b"])}),
        pa.table({"X": pa.array([b"b", None, b"z"], pa.binary(1))}),
        pa.table(
            {"X": pa.DictionaryArray.from_arrays(pa.array([0, 1, 2], pa.uint8()), ["b", None, "z"])}
        ),
    ],
)
def test_null_text_finds_the_missing_key(open_model, frame):
    assert list(
        pa.table(open_model(text_table(["", "b", "None"])).transform(frame))["Y"].to_pylist()
    ) == [1, 2, -1]


@pytest.mark.parametrize(
    "column", [pa.nulls(2), pa.array([math.nan, None]), pa.array([None, None], pa.string())]
)
def test_a_null_is_not_the_empty_string(open_model, column):
    assert codes(open_model(text_table(["", "b"])), column) == [-1, -1]


@pytest.mark.parametrize(
    "column",
    [
        pd.array([0, None, 3], "Int8"),
        pd.array([0, None, 3], "UInt64"),
        [0, np.nan, 3],
        pd.Categorical([0, None, 3]),
        pd.Series([0, None, 3], dtype=object),
    ],
)
def test_a_null_integer_is_unknown_and_never_the_key_zero(open_model, column):
    model = open_model(table_model([0, 3, -(2**63)], [5, 6, 7]))
    assert model.transform(pd.DataFrame({"X": column}))["Y"].tolist() == [5, -1, 6]


def test_a_null_float_is_nan(open_model):
    model = open_model(table_model(np.float32([np.nan, 0]), [1, 2]))
    assert codes(model, pa.array([None, 0], pa.int8())) == codes(model, [None, 0.0]) == [1, 2]


def test_any_other_null_is_an_error(open_model):
    with pytest.raises(fenc.InvalidInputError, match='column "X", row 2: it is null'):
        codes(open_model(identity_model(np.int64)), [1, 2, None])
    with pytest.raises(fenc.InvalidInputError, match='column "X", row 1: it is null'):
        codes(open_model(text_table(["a"]), unknown_keys="error"), ["a", None])


EDGES = [0, 1, -1, 2, 127, 128, 255, 256, 2049, 65504, 65520, 2**24, 2**24 + 1, 2**31, 2**32]
EDGES += [2**53 - 1, 2**53 + 1, 2**63 - 1, -(2**63), 2**63, 2**64 - 1, 0.5, 0.1, 1e300, math.inf]


def holds(dtype, number):
    """Python compares its integers and floats exactly."""
    try:
        with np.errstate(all="ignore"):
            return np.array([number], object).astype(dtype).item() == number
    except OverflowError:
        return False


@pytest.mark.parametrize(
    "target", ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
)
def test_a_conversion_is_made_exactly_when_it_loses_nothing(load, target):
    model = load(identity_model(target))
    gaps_from = {"f2": 2**11, "f4": 2**24, "f8": 2**53}
    for source in ["?", "i1", "i4", "i8", "u1", "u8", "f2", "f4", "f8"]:
        for number in (edge for edge in EDGES if holds(source, edge)):
            column = np.array([0, number], object).astype(source)
            doubtful = target[0] != "f" and abs(number) >= gaps_from.get(source, 2**64)
            if holds(target, number) and not doubtful:
                assert codes(model, column) == [0, number], (source, number)
            else:
                with pytest.raises(fenc.InvalidInputError, match='column "X", row 1: '):
                    codes(model, column)


def test_rounding_must_be_asked_for_and_never_changes_a_key(open_model):
    plain, table = (
        open_model(identity_model(np.float32)),
        open_model(table_model(np.float32([0.1, 2**24]), [1, 2])),
    )
    with pytest.raises(fenc.InvalidInputError, match="round=True"):
        codes(plain, [0.1])
    assert codes(plain, [0.1, 2**24 + 1], round=True) == [np.float32(0.1), 2**24]
    assert codes(table, [0.1], round=True) == [1]
    with pytest.raises(fenc.InvalidInputError, match="which is another key"):
        codes(table, [2**24 + 1], round=True)
    with pytest.raises(fenc.InvalidInputError, match="out of range"):
        codes(plain, [1e300], round=True)


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (pa.table({"x": [1]}), {}, "no column 'X' among 'x'"),
        (pa.table([[1], [2]], ["X", "X"]), {}, "several columns called 'X'"),
        (pa.table({"X": [1]}), {"keep": "label"}, "no column 'label'"),
        (pa.table({"X": [1], "Y": [1]}), {"keep": "Y"}, "also an output's column"),
        (pa.table({"X": [1]}), {"columns": ["X", "X"]}, "columns= lists 2"),
        (pa.table({"X": [1]}), {"outputs": "Z"}, 'there is no output "Z"'),
        (pa.table({"X": ["1"]}), {}, 'column "X" holds text'),
        (pa.table({"X": [datetime.date(2013, 1, 1)]}), {}, "dates or times"),
        (pa.table({"X": [decimal.Decimal(1)]}), {}, "decimals"),
        (pa.table({"X": [[1]]}), {}, "nested values"),
        (
            pa.table({"X": pa.DictionaryArray.from_arrays([1], [5], safe=False)}),
            {},
            "outside its dictionary",
        ),
        (pd.DataFrame({"X": [1, "a"]}), {}, "column 'X' has no one type"),
        (pl.DataFrame({"X": [object()]}), {}, "Python objects"),
    ],
)
def test_a_bad_frame_is_explained(open_model, frame, options, message):
    with pytest.raises(fenc.InvalidInputError, match=message):
        open_model(small_table()).transform(frame, **options)


def test_a_number_is_not_taken_for_text(open_model):
    with pytest.raises(fenc.InvalidInputError, match='column "X", row 1: it is a number'):
        codes(open_model(text_table(["7"])), [None, 7])


def test_an_error_of_the_engines_names_the_first_row_of_the_frame(open_model):
    keys = np.ones(400_000, np.int64)
    keys[[300_001, 300_002, 399_999]] = 7, 8, 9
    with pytest.raises(fenc.InvalidInputError, match=r"^row 300001: .*the key 7 "):
        codes(open_model(small_table(), unknown_keys="error"), keys)


def test_the_model_carries_the_names_of_its_columns(open_model):
    model = open_model(
        with_column_names(identity_model(np.int64, ["N", None]), X="ab", Y=["größe", "b"])
    )
    assert model.input_columns() == ["a", "b"]
    assert model.transform(pa.table({"b": [2], "a": [1]})).to_pydict() == {"größe": [1], "b": [2]}
    assert model.transform(pd.DataFrame([[1, 2]]), columns=[1, 0]).to_numpy().tolist() == [[2, 1]]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"Y": "abc"}, "names 3 columns"),
        ({"Y": [1, 2]}, "JSON list of names"),
        ({"Y": "aa"}, 'called "a"'),
    ],
)
def test_names_that_do_not_fit_are_refused(load, names, message):
    model = with_column_names(identity_model(np.int64, ["N", 2]), **names)
    with pytest.raises(fenc.InvalidInputError, match=message):
        load(model).transform(pa.table({"X_0": [1], "X_1": [2]}))


def test_wide_text_in_many_blocks(open_model):
    table = pa.table(
        {f"X_{i}": pa.array(np.arange(200_000) + i).cast(pa.string()) for i in range(2)}
    )
    result = open_model(identity_model(object, ["N", 2])).transform(table)
    assert result.equals(table.rename_columns(["Y_0", "Y_1"]))


def test_a_model_that_mixes_rows_sees_the_whole_frame(open_model):
    model = open_model(centred_model())
    assert not model.row_wise
    assert codes(model, np.repeat(np.float32([0, 2]), 300_000)) == [-1] * 300_000 + [1] * 300_000


def test_an_output_without_rows_is_no_column(open_model):
    mean = make_model(
        [helper.make_node("ReduceMean", ["X"], ["Y"])],
        [tensor("X", np.float32, ["N"])],
        [tensor("Y", np.float32)],
    )
    with pytest.raises(fenc.InvalidInputError, match="not a row for each of 2"):
        codes(open_model(mean), [1, 2])


def test_it_is_no_frame(load):
    for thing in ({"X": [1]}, pl.LazyFrame({"X": [1]}), np.int64([1])):
        with pytest.raises(TypeError, match="pandas, Polars or Arrow"):
            load(small_table()).transform(thing)


def test_nothing_of_the_frame_is_held_afterwards(load):
    model, before = load(small_table()), pa.total_allocated_bytes()
    result = model.transform(pa.table({"X": pa.array(range(100_000))}))
    with pytest.raises(fenc.InvalidInputError):
        model.transform(pa.table({"X": pa.array([0.5] * 100_000)}))
    assert pa.total_allocated_bytes() <= before
    assert len(result) == 100_000


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pd.period_range("1970-01-02", periods=1), "dates or times"),
        (pd.Categorical(pd.period_range("1970-01-02", periods=1)), "dates or times"),
        (np.float32([123456789]), "may have lost digits"),
        (pd.Series([1.0, np.uint64(2**64 - 1)], dtype=object), "no one type"),
    ],
)
def test_what_only_looks_like_an_integer_is_refused(load, column, message):
    with pytest.raises(fenc.InvalidInputError, match=message):
        load(small_table()).transform(pd.DataFrame({"X": column}))


def test_pandas_odder_columns_and_labels(load):
    model = load(table_model(np.uint64([2**64 - 1, 1]), [5, 6]))
    objects = pd.Series([2**64 - 1, None, np.int8(1)], dtype=object)
    for column, expected in [(objects, [5, -1, 6]), (pd.arrays.SparseArray([0, 1]), [-1, 6])]:
        assert model.transform(pd.DataFrame({"X": column}))["Y"].tolist() == expected
    frame = pd.DataFrame([[1, 2], [3, 1]], columns=[True, False])
    result = model.transform(frame, keep=[False, True], columns=[True])
    assert result.to_numpy().tolist() == [[2, 1, 6], [1, 3, -1]]
    with pytest.raises(TypeError, match="takes a list"):
        model.transform(frame, columns={True: "X"})
    with pytest.raises(TypeError, match="not Series"):
        model.transform(frame[True])


@pytest.mark.parametrize("text_type", [pa.string(), pa.large_binary()])
def test_a_slice_of_text_with_no_null_in_many_blocks(open_model, text_type):
    picks = np.random.default_rng(0).integers(len(WORDS), size=400_000)
    column = pa.array(WORDS, text_type).take(picks)
    model = open_model(table_model(np.array(WORDS, object), np.arange(len(WORDS))))
    assert codes(model, column[7:-3]) == picks[7:-3].tolist()
    assert codes(model, pa.array(["", ""], text_type)) == [0, 0]
