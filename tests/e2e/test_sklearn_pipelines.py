"""scikit-learn pipelines, fitted to real flights and exported by skl2onnx, match `transform`."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    Binarizer,
    KBinsDiscretizer,
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)

from examples.demo.flights import read_columns

from .harness import import_package, refused

pytestmark = pytest.mark.filterwarnings("ignore:Found unknown categories")

GAPPY = ["dep_delay", "arr_delay", "air_time"]  # Missing where a flight was cancelled.
COMPLETE = ["distance", "sched_dep_time", "sched_arr_time"]
INTEGERS = ["flight", "hour", "day"]
STRINGS = ["carrier", "origin", "dest"]
TAIL = ["tailnum", "dest"]  # Some tail numbers are missing.
LAYOUTS = ["matrix", "columns"]  # One [N, F] input, or F inputs.


@dataclass
class Flights:
    training: pd.DataFrame
    serving: pd.DataFrame


@pytest.fixture(scope="session")
def flights():
    """Few enough training rows that many of December's values are unseen."""
    rows = read_columns(["month", *GAPPY, *COMPLETE, *INTEGERS, *STRINGS, "tailnum"])
    rows = rows.astype(dict.fromkeys(GAPPY + COMPLETE, np.float32))
    december = rows["month"] == 12
    return Flights(
        rows[~december].sample(1000, random_state=1), rows[december].sample(700, random_state=2)
    )


@pytest.fixture(scope="session")
def exporter():
    import_package("skl2onnx")
    from examples import sklearn_export

    return sklearn_export


@pytest.fixture
def deploy(serve, exporter):
    """Returns the served model, and a function that sends it rows."""

    def load(pipeline, training, **settings):
        served = serve(exporter.export(pipeline, training), **settings)

        def transform(rows):
            (output,) = served.run(exporter.inputs_for(rows)).values()
            return output

        return served, transform

    return load


def ordinal(**options):
    return OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, **options)


def one_hot(handle_unknown="ignore", **options):
    return OneHotEncoder(handle_unknown=handle_unknown, sparse_output=False, **options)


def target(target_type):
    return TargetEncoder(target_type=target_type, smooth=5.0)


def bins(encode, strategy):
    return KBinsDiscretizer(5, encode=encode, strategy=strategy)


def imputed(*steps):
    return make_pipeline(SimpleImputer(strategy="median"), *steps)


def fit(pipeline, training, flights):
    """The target is whether the flight arrived late."""
    return clone(pipeline).fit(training, (flights.training["arr_delay"] > 15).to_numpy(np.int64))


def assert_matches(transform, pipeline, rows):
    expected = pipeline.transform(rows)
    for count in (len(rows), 1):
        actual = transform(rows[:count])
        assert actual.shape == expected[:count].shape
        if expected.dtype == object:
            np.testing.assert_array_equal(actual.astype(str), expected[:count])
        else:
            np.testing.assert_allclose(actual, expected[:count], rtol=1e-5, atol=1e-6)


# The transformer, its columns, and the type that they are sent as.
TRANSFORMERS = {
    "ordinal int64": (ordinal(), INTEGERS, np.int64),
    "ordinal int32": (ordinal(), INTEGERS, np.int32),
    "ordinal float": (ordinal(), COMPLETE, np.float32),
    # skl2onnx drops encoded_missing_value when the categories are float32.
    "ordinal missing double": (ordinal(encoded_missing_value=-2), GAPPY, np.float64),
    "ordinal string": (ordinal(), STRINGS, object),
    "ordinal missing string": (ordinal(encoded_missing_value=-2), TAIL, object),
    "ordinal infrequent": (ordinal(min_frequency=10), ["dest"], object),
    "target int64": (target("continuous"), INTEGERS, np.int64),
    "target missing float": (target("binary"), GAPPY, np.float32),
    "target string": (target("binary"), STRINGS, object),
    "one-hot int64": (one_hot(), ["hour", "flight"], np.int64),
    "one-hot float": (one_hot(), ["distance"], np.float32),
    "one-hot string": (one_hot(), STRINGS, object),
    "one-hot drop int64": (one_hot(drop="first"), ["hour", "day"], np.int64),
    "one-hot drop string": (one_hot(drop="first"), STRINGS, object),
    "one-hot error": (one_hot("error"), ["origin"], object),
    "one-hot infrequent int64": (one_hot(max_categories=6), ["hour", "day"], np.int64),
    "one-hot infrequent string": (one_hot(max_categories=4), ["carrier", "dest"], object),
    "impute mean": (SimpleImputer(), GAPPY, np.float32),
    "impute constant": (SimpleImputer(strategy="constant", fill_value=-7), GAPPY, np.float32),
    "impute int64": (
        SimpleImputer(missing_values=6.0, strategy="most_frequent"),
        INTEGERS,
        np.int64,
    ),
    "impute string": (
        SimpleImputer(missing_values="JFK", strategy="most_frequent"),
        STRINGS,
        object,
    ),
    "standard": (StandardScaler(), GAPPY, np.float32),
    "standard double": (StandardScaler(), GAPPY, np.float64),
    "standard int64": (StandardScaler(), INTEGERS, np.int64),
    "min-max": (MinMaxScaler(), GAPPY, np.float32),
    "min-max clipped": (MinMaxScaler(clip=True), COMPLETE, np.float32),
    "max-abs": (MaxAbsScaler(), GAPPY, np.float32),
    "robust": (RobustScaler(), GAPPY, np.float32),
    "normalize l1": (imputed(Normalizer("l1")), GAPPY[:2], np.float32),
    "normalize l2": (imputed(Normalizer("l2")), GAPPY[:2], np.float32),
    "normalize max": (imputed(Normalizer("max")), GAPPY[:2], np.float32),
    "binarize": (imputed(Binarizer(threshold=15)), GAPPY, np.float32),
    "bins uniform": (bins("ordinal", "uniform"), COMPLETE, np.float32),
    "bins quantile": (imputed(bins("ordinal", "quantile")), GAPPY, np.float32),
    "bins one-hot": (bins("onehot-dense", "quantile"), COMPLETE, np.float32),
    "impute, then ordinal": (imputed(ordinal()), GAPPY, np.float32),
    "target, then standard": (make_pipeline(target("binary"), StandardScaler()), STRINGS, object),
}
NOT_EXPORTABLE = {("one-hot infrequent int64", "matrix"), ("one-hot infrequent string", "matrix")}
CASES = [case for case in product(TRANSFORMERS, LAYOUTS) if case not in NOT_EXPORTABLE]


@pytest.mark.parametrize(("name", "layout"), CASES)
def test_a_transformer(deploy, flights, name, layout):
    transformer, columns, dtype = TRANSFORMERS[name]
    training, serving = (
        rows[columns].astype(dtype) for rows in (flights.training, flights.serving)
    )
    if layout == "matrix":
        training, serving = training.to_numpy(), serving.to_numpy()
    else:
        transformer = make_column_transformer((transformer, columns))
    pipeline = fit(transformer, training, flights)
    _, transform = deploy(pipeline, training)
    assert_matches(transform, pipeline, serving)


def test_the_flights_hold_unseen_and_missing_values(flights):
    for column in ("flight", "dest", "tailnum", "distance", "dep_delay"):
        assert not flights.serving[column].isin(flights.training[column]).all(), column
    for rows in (flights.training, flights.serving):
        assert rows[[*GAPPY, "tailnum"]].isna().any().all()


def test_numbers_and_strings_together(deploy, flights, device):
    transformer = make_column_transformer(
        (imputed(StandardScaler()), GAPPY),
        (bins("ordinal", "uniform"), ["distance"]),
        (ordinal(encoded_missing_value=-2), TAIL),
        (target("binary"), ["flight"]),
        (one_hot(), ["carrier"]),
        ("passthrough", ["sched_dep_time"]),
    )
    columns = [*GAPPY, "distance", *TAIL, "flight", "carrier", "sched_dep_time"]
    pipeline = fit(transformer, flights.training[columns], flights)
    served, transform = deploy(pipeline, flights.training[columns])

    assert_matches(transform, pipeline, flights.serving[columns])
    assert {step_device for _, step_device in served.steps()} == {device}
    string_tables = [table for table in served.plan()["tables"] if table["key_type"] == "BYTES"]
    assert {table["device"] for table in string_tables} == {device}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_unknown_keys_are_counted_by_feature(deploy, flights, layout):
    training = flights.training[INTEGERS]
    rows = training[:10].assign(hour=99)
    if layout == "matrix":
        training, rows = training.to_numpy(), rows.to_numpy()
    transformer = make_column_transformer((one_hot(), [2]), (ordinal(), [1, 0]))
    served, transform = deploy(fit(transformer, training, flights), training)

    transform(rows)
    features = ["X[0]", "X[1]", "X[2]"] if layout == "matrix" else INTEGERS
    for name, counts in [("keys", [10, 10, 10]), ("misses", [0, 10, 0])]:
        assert [served.metric(f"fenc_lookup_{name}_total", feature=f) for f in features] == counts


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_text_imputer_adds_no_keys_or_misses_to_its_features(deploy, device, layout):
    training = pd.DataFrame({"city": ["Lima", "Oslo", "Oslo"], "size": ["S", "S", ""]})
    rows = pd.DataFrame({"city": ["", "Rome", "Lima"], "size": ["S", "", ""]})
    features = list(training)
    pipeline = make_pipeline(SimpleImputer(missing_values="", strategy="most_frequent"), ordinal())
    if layout == "matrix":
        training, rows, features = training.to_numpy(), rows.to_numpy(), ["X[0]", "X[1]"]
    else:
        pipeline = make_column_transformer(*((pipeline, [name]) for name in features))
    pipeline.fit(training)
    served, transform = deploy(pipeline, training)

    np.testing.assert_array_equal(transform(rows), pipeline.transform(rows))
    assert served.steps() == [("columns", device)]
    for name, counts in [("keys", [3, 3]), ("misses", [1, 0])]:
        assert [served.metric(f"fenc_lookup_{name}_total", feature=f) for f in features] == counts


def criteo_shaped(rows):
    """13 float columns and 26 integer ones, each made distinct by a shift."""
    numbers = {f"I{i}": rows[(GAPPY + COMPLETE)[i % 6]] + i for i in range(13)}
    categories = {f"C{i}": rows[INTEGERS[i % 3]] + i for i in range(26)}
    return pd.DataFrame(numbers | categories)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_criteo_shaped_pipeline_is_one_step(deploy, flights, device, layout):
    training, serving = criteo_shaped(flights.training), criteo_shaped(flights.serving)
    if layout == "matrix":
        training, serving = training.to_numpy(np.float32), serving.to_numpy(np.float32)
    transformer = make_column_transformer(
        (imputed(StandardScaler()), list(range(13))), (ordinal(), list(range(13, 39)))
    )
    pipeline = fit(transformer, training, flights)
    served, transform = deploy(pipeline, training)

    assert_matches(transform, pipeline, serving)
    assert transform(serving[:0]).shape == (0, 39)
    assert served.steps() == [("columns", device)]


@pytest.mark.parametrize(("column", "dtype"), [("flight", np.int64), ("dest", object)])
@pytest.mark.parametrize(
    ("encoder", "settings", "node"),
    [
        (one_hot("error"), {}, "OneHotEncoder"),
        # Its export has lost handle_unknown="error", which the setting brings back.
        (OrdinalEncoder(), {"unknown_keys": "error"}, "LabelEncoder"),
    ],
    ids=["one-hot", "ordinal"],
)
def test_an_unseen_value_is_refused_where_scikit_learn_refuses_it(
    deploy, flights, encoder, settings, node, column, dtype
):
    training = flights.training[[column]].to_numpy(dtype)
    serving = flights.serving[[column]].to_numpy(dtype)
    pipeline = fit(encoder, training, flights)
    _, transform = deploy(pipeline, training, **settings)

    with pytest.raises(ValueError, match="unknown categories"):
        pipeline.transform(serving)
    with refused("INVALID_ARGUMENT", node):
        transform(serving)
    assert_matches(transform, pipeline, training[:50])
