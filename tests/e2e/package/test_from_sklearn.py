"""fenc.from_sklearn gives scikit-learn's values and names, or says which step it cannot."""

import pickle

import numpy as np
import onnx
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_selection import SelectKBest, SelectorMixin
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    KBinsDiscretizer,
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    PowerTransformer,
    QuantileTransformer,
    RobustScaler,
    SplineTransformer,
    StandardScaler,
    TargetEncoder,
)
from sklearn.utils import all_estimators

import fenc
from tests.e2e.harness import import_package
from tests.support.local_server import ROOT

pytestmark = pytest.mark.filterwarnings("ignore")

NUMBERS = ["price", "small", "count", "seconds", "age"]
KEYS = ["city", "shop", "user", "flag", "size", "count", "code"]


def make_rows(seed, count=150, unseen=False):
    random = np.random.default_rng(seed)
    more = 3 * unseen

    def with_nulls(values, dtype):
        return pd.Series(values, dtype=dtype).mask(random.random(count) < 0.1)

    def skewed(choices):
        return np.asarray(choices)[random.geometric(0.3, count) % len(choices)]

    return pd.DataFrame(
        {
            "price": with_nulls(random.lognormal(2, 1 + unseen, count).round(1), float),
            "small": random.gamma(2, 1 + more, count).astype(np.float32),
            "count": random.poisson(3 + more, count),
            "seconds": 1_700_000_000 + random.integers(0, 10**6, count),
            "age": with_nulls(random.integers(18, 70 + more, count), "Int64"),
            "city": with_nulls(
                skewed(["Oslo", "None", "Lima", "", "Köln", "Pune", "Ulm", "Bree"][: 5 + more]),
                "str",
            ),
            "shop": 2**60 + skewed(range(7 + more)),
            "user": with_nulls(2**40 + skewed(range(6 + more)), "Int64"),
            "flag": random.random(count) < 0.3,
            "size": pd.Categorical(skewed(["S", "M", "L", "XL"][: 3 + unseen])),
            "code": with_nulls(skewed([2.0, 2.9, 7, 1e10, 3, 4, 5][: 4 + more]), float),
        }
    )


ROWS, LATER = make_rows(0), make_rows(1, unseen=True)
TARGET = np.random.default_rng(2).normal(size=len(ROWS))


def assert_same(model, fitted, rows, tolerance=1e-5):
    expected, actual = fitted.transform(rows), model.transform(rows)
    expected = pd.DataFrame(expected.toarray() if sparse.issparse(expected) else expected)
    assert actual.shape == expected.shape
    for (name, ours), (_, theirs) in zip(actual.items(), expected.items(), strict=True):
        if ours.dtype.kind == "f":
            theirs = theirs.to_numpy(float, na_value=np.nan)
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=name)
        else:
            assert ours.tolist() == theirs.tolist(), name


def log1p(**options):
    return FunctionTransformer(np.log1p, **options)


def imputed(*steps, strategy="median"):
    return make_pipeline(SimpleImputer(strategy=strategy), *steps)


LENIENT = {"handle_unknown": "use_encoded_value", "unknown_value": -1}
CASES = {
    "IDs and epoch seconds pass through": ("passthrough", ["seconds", "price"]),
    "nullable IDs": (OrdinalEncoder(**LENIENT), ["user"]),
    "targets over an ID and a float": (TargetEncoder(), ["shop", "code", "city"]),
    "indicators": (SimpleImputer(add_indicator=True), ["price", "count", "age"]),
    "text imputed": (
        imputed(OneHotEncoder(handle_unknown="ignore"), strategy="most_frequent"),
        ["city", "shop"],
    ),
    "a number that means missing": (SimpleImputer(missing_values=3, strategy="median"), ["count"]),
    "missing indicator": (MissingIndicator(features="all"), ["price", "user", "count"]),
    "missing has no code": (OrdinalEncoder(**LENIENT), ["city", "code"]),
    "most categories": (
        OrdinalEncoder(max_categories=3, encoded_missing_value=-2, **LENIENT),
        KEYS,
    ),
    "fractions": (OneHotEncoder(handle_unknown="ignore", drop="if_binary"), ["code", "flag"]),
    "infrequent": (
        OneHotEncoder(min_frequency=15, handle_unknown="infrequent_if_exist", drop="first"),
        KEYS,
    ),
    "clipped": (make_union(MaxAbsScaler(clip=True), MinMaxScaler((-1, 2), clip=True)), NUMBERS),
    "scalers": (
        make_union(StandardScaler(), RobustScaler()).set_params(
            transformer_weights={"robustscaler": 2}
        ),
        NUMBERS,
    ),
    "log1p": (log1p(feature_names_out="one-to-one"), ["price", "count", "small"]),
    "bins of logarithms": (
        imputed(log1p(feature_names_out="one-to-one"), StandardScaler(), KBinsDiscretizer(4)),
        ["count", "price"],
    ),
    "FP32 bins": (make_pipeline(RobustScaler(), KBinsDiscretizer(7, encode="ordinal")), ["small"]),
    "binarizer": (Binarizer(threshold=3), ["count", "small"]),
    "powers": (make_union(PowerTransformer(), imputed(Normalizer())), ["price", "count", "age"]),
    "quantiles": (QuantileTransformer(n_quantiles=150), NUMBERS),
    "normal quantiles": (
        make_pipeline(
            log1p(feature_names_out="one-to-one"),
            QuantileTransformer(n_quantiles=20, output_distribution="normal"),
        ),
        ["count", "price"],
    ),
    "bins behind an imputer": (
        make_pipeline(
            FunctionTransformer(np.log10, feature_names_out="one-to-one"),
            SimpleImputer(),
            KBinsDiscretizer(20),
        ),
        ["age", "small"],
    ),
    "a word for missing numbers": (
        make_pipeline(
            SimpleImputer(strategy="constant", fill_value="missing"),
            OneHotEncoder(handle_unknown="ignore"),
        ),
        ["city", "count"],
    ),
    "Box-Cox": (PowerTransformer("box-cox", standardize=False), ["small"]),
    **{
        f"splines, {way}": (
            SplineTransformer(
                extrapolation=way, handle_missing="zeros", include_bias=way == "linear"
            ),
            ["price", "count"],
        )
        for way in ("constant", "linear", "continue", "periodic")
    },
    "PCA": (imputed(StandardScaler(), PCA(2)), NUMBERS),
    "polynomials": (
        imputed(PolynomialFeatures(), SelectKBest(lambda x, y: x.std(0), k=4)),
        ["age", "small"],
    ),
    "SVD of a sparse one-hot": (
        make_pipeline(OneHotEncoder(handle_unknown="ignore"), TruncatedSVD(3)),
        ["city", "shop"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_values_and_names(device, case):
    fitted = make_column_transformer(CASES[case]).fit(ROWS, TARGET)
    model = fenc.from_sklearn(fitted, ROWS[:20], device)
    assert not any(model.unknown_keys().values())
    assert list(model.transform(ROWS)) == list(fitted.get_feature_names_out())
    assert sorted(model.input_columns()) == sorted(CASES[case][1])
    assert model.row_wise
    for rows in (ROWS, LATER):
        assert_same(model, fitted, rows)


def test_each_column_keeps_its_type_where_scikit_learn_keeps_it():
    columns = make_column_transformer((log1p(), ["price"]), ("passthrough", ["shop", "size"]))
    fitted = columns.set_output(transform="pandas").fit(ROWS)
    served = fenc.from_sklearn(fitted, ROWS, "cpu").transform(LATER)
    assert list(served) == list(fitted.transform(LATER))
    assert served["passthrough__shop"].tolist() == LATER["shop"].tolist()
    assert served["passthrough__size"].tolist() == LATER["size"].tolist()


def test_a_function_without_names_and_a_column_that_was_empty():
    rows = ROWS.assign(empty=np.nan)
    fitted = make_column_transformer((imputed(log1p()), ["empty", "count"])).fit(rows)
    model = fenc.from_sklearn(fitted, rows, "cpu")
    assert list(model.transform(rows)) == ["pipeline__count"]
    assert_same(model, fitted, LATER.assign(empty=1.0, count=LATER["count"].mask(LATER["flag"])))


@pytest.mark.parametrize("encoder", [OrdinalEncoder(), OneHotEncoder()], ids=str)
def test_an_unknown_key_that_scikit_learn_refuses_is_refused(encoder, tmp_path, start_server):
    model = fenc.from_sklearn(encoder.fit(ROWS[["city", "shop"]]), ROWS, "cpu")
    model.save(tmp_path / "m")
    remote = fenc.connect(start_server(tmp_path).local.address).model("m")
    for each in (pickle.loads(pickle.dumps(model)), remote):
        assert_same(each, encoder, ROWS[["city", "shop"]])
        with pytest.raises(fenc.InvalidInputError, match="Atlantis"):
            each.transform(ROWS.assign(city="Atlantis"))


def test_a_nan_that_scikit_learn_refuses_is_in_no_bin():
    fitted = KBinsDiscretizer(3).fit(ROWS[["small"]])
    rows = pd.DataFrame({"small": np.float32([np.nan])})
    assert fenc.from_sklearn(fitted, ROWS, "cpu").transform(rows).isna().all(axis=None)


def test_an_array_and_other_frames():
    matrix = ROWS[["count", "shop"]].to_numpy()
    fitted = OrdinalEncoder(max_categories=4, **LENIENT).fit(matrix)
    [served] = fenc.from_sklearn(fitted, matrix, "cpu").run({"X": matrix}).values()
    np.testing.assert_array_equal(served, fitted.transform(matrix), strict=True)
    polars = import_package("polars").from_pandas(ROWS[["price", "small"]])
    fitted = StandardScaler().fit(polars)
    np.testing.assert_allclose(
        fenc.from_sklearn(fitted, polars, "cpu").transform(polars), fitted.transform(polars)
    )


def test_none_among_objects():
    rows = pd.DataFrame({"city": pd.Series(["a", None, "b", "b"], dtype=object)})
    for missing in (None, np.nan):
        imputer = SimpleImputer(missing_values=missing, strategy="constant", fill_value="b")
        fitted = make_pipeline(imputer, OrdinalEncoder()).fit(rows)
        for sample in (rows, rows[2:]):
            assert_same(fenc.from_sklearn(fitted, sample, "cpu"), fitted, rows)


def test_polars_nulls():
    polars = import_package("polars")
    rows = polars.DataFrame({"city": ["a", "b", None, "a"], "user": [1, None, 2, 2]})
    encoder = OrdinalEncoder(**LENIENT, encoded_missing_value=7)
    fitted = make_column_transformer((encoder, ["city"]), (encoder, ["user"])).fit(rows)
    for sample in (rows, rows[3:]):
        served = fenc.from_sklearn(fitted, sample, "cpu").transform(rows)
        np.testing.assert_array_equal(served, fitted.transform(rows))


@pytest.mark.parametrize(
    ("step", "training", "later"),
    [
        (SimpleImputer(strategy="most_frequent"), np.int8([1, 1, 2]), np.int64([300])),
        (
            make_pipeline(FunctionTransformer(np.log10), FunctionTransformer(np.floor)),
            [5.0, 20],
            [1e3, 1e6],
        ),
        (FunctionTransformer(np.square), [1, 2], [9]),
        (SimpleImputer(), pd.array([True, False], "boolean"), pd.array([None, True], "boolean")),
        (SimpleImputer(), pd.array([1, 3], "UInt64"), pd.array([None, 2**40], "UInt64")),
    ],
    ids=["past a narrow type", "powers of ten", "integers", "boolean", "UInt64"],
)
def test_rows_that_the_sample_does_not_foretell(step, training, later):
    rows = pd.DataFrame({"x": training, "unused": pd.Timestamp(0)})
    fitted = make_column_transformer((step, ["x"])).fit(rows)
    assert_same(fenc.from_sklearn(fitted, rows, "cpu"), fitted, pd.DataFrame({"x": later}))


def test_the_file_is_standard_onnx_and_one_step(tmp_path):
    fitted = make_column_transformer(
        (imputed(log1p(), StandardScaler()), NUMBERS),
        (OneHotEncoder(handle_unknown="ignore"), KEYS),
    ).fit(ROWS)
    model = fenc.from_sklearn(fitted, ROWS, "cpu")
    onnx.checker.check_model(model.save(tmp_path / "m.onnx"), full_check=True)
    assert [step["kind"] for step in model.plan["steps"]] == ["columns"]


class Capped(TransformerMixin, BaseEstimator):
    """Its converter forgets the cap, which no row of the sample reaches."""

    def fit(self, rows, target=None):
        self.cap_ = 2 * np.max(np.asarray(rows))
        return self

    def transform(self, rows):
        return np.minimum(np.asarray(rows, float), self.cap_)


def test_a_wrong_converter_is_caught_by_a_row_that_is_made_up():
    def convert(scope, operator, container):
        container.add_node("Identity", operator.inputs[0].full_name, operator.outputs[0].full_name)

    def shape(operator):
        operator.outputs[0].type = operator.inputs[0].type

    import_package("skl2onnx").update_registered_converter(Capped, "Capped", shape, convert)
    fitted = ColumnTransformer([("counts", make_pipeline(Capped(), StandardScaler()), ["count"])])
    with pytest.raises(fenc.ExportError, match=r"'counts__capped' \(Capped\).* in column 'count'"):
        fenc.from_sklearn(fitted.fit(ROWS), ROWS, "cpu")


@pytest.mark.parametrize(
    ("step", "rows", "cause"),
    [
        (FunctionTransformer(lambda x: x + 1), ROWS[["count"]], "on 'count': its function is"),
        (make_pipeline(StandardScaler(), Ridge()), ROWS[["count"]], r"fitted\[:-1\]"),
        (
            OrdinalEncoder(),
            pd.DataFrame({"day": pd.date_range("2020", periods=3)}),
            "'day' holds datetime",
        ),
        (OrdinalEncoder(), pd.DataFrame({"word": ["nan", None, "a"]}), "in column 'word'"),
        (make_pipeline(PCA(1), KBinsDiscretizer()), ROWS[["count"]], "KBins.*the last bit"),
    ],
)
def test_what_cannot_be_exported(step, rows, cause):
    with pytest.raises(fenc.ExportError, match=cause):
        fenc.from_sklearn(step.fit(rows, TARGET[: len(rows)]), rows, "cpu")


def random_transformer(random):
    def pick(*choices):
        return clone(choices[random.integers(len(choices))], safe=False)

    def some(names):
        return [str(name) for name in random.choice(names, random.integers(1, 4), replace=False)]

    def numeric():
        imputer = SimpleImputer(
            strategy=pick("mean", "most_frequent", "constant"), add_indicator=pick(True, False)
        )
        middle = pick(
            "passthrough",
            log1p(),
            StandardScaler(),
            MinMaxScaler(clip=True),
            RobustScaler(),
            MaxAbsScaler(),
            PowerTransformer(),
        )
        last = pick(
            "passthrough",
            KBinsDiscretizer(
                5, encode=pick("ordinal", "onehot"), strategy=pick("uniform", "quantile")
            ),
            Binarizer(threshold=0.5),
            SplineTransformer(degree=pick(1, 2, 3)),
            Normalizer(pick("l1", "l2", "max")),
            PCA(1),
            PolynomialFeatures(),
        )
        return pick(
            make_pipeline(imputer, middle, last), make_pipeline(imputer, middle), middle
        ), some(NUMBERS)

    def categorical():
        most = {"max_categories": pick(None, 3), "min_frequency": pick(None, 12)}
        encoder = pick(
            OrdinalEncoder(**LENIENT, **most, encoded_missing_value=pick(np.nan, -2)),
            OneHotEncoder(
                handle_unknown=pick("ignore", "infrequent_if_exist"),
                drop=pick(None, "first"),
                **most,
            ),
            TargetEncoder(),
        )
        return pick(encoder, encoder, imputed(encoder, strategy="most_frequent")), some(KEYS)

    parts = [[numeric, categorical][random.integers(2)]() for _ in range(random.integers(1, 4))]
    return make_column_transformer(*parts, sparse_threshold=pick(0, 1))


def test_random_column_transformers_are_right_and_nearly_all_export():
    refusals, tried = [], 0
    for seed in range(60):
        random = np.random.default_rng(seed)
        target = [TARGET, TARGET.round().clip(-1, 1).astype(int)][seed % 2]
        try:
            fitted = random_transformer(random).fit(ROWS, target)
            fitted.transform(LATER)
        except (TypeError, ValueError):
            continue  # scikit-learn itself does not take this mixture of columns.
        tried += 1
        try:
            model = fenc.from_sklearn(fitted, ROWS[:40], "cpu")
        except fenc.ExportError as error:
            refusals.append(f"{seed}: {error}")
            continue
        for rows in (ROWS, LATER):
            assert_same(model, fitted, rows, 1e-4)
    assert tried >= 45
    assert len(refusals) <= 0.05 * tried, refusals


def how_it_is_exported(kind, rows):
    """None if the class does not take these rows with its default arguments."""
    from fenc._sklearn.steps import CONVERTERS

    fewer = {"n_components": 2, "alpha": 1, "features": "all", "max_iter": 3, "n_quantiles": 9}
    fewer["random_state"] = 0
    try:
        step = kind()
        step.set_params(**{key: fewer[key] for key in fewer.keys() & step.get_params().keys()})
        step.fit(rows, TARGET > 0).transform(rows)
    except (AttributeError, TypeError, ValueError):
        return None
    try:
        model = fenc.from_sklearn(step, rows, "cpu")
    except fenc.ExportError:
        return "Not at all: ExportError"
    if model.plan["fallbacks"]:
        return "Through skl2onnx, to run in ONNX Runtime"
    is_own = kind in CONVERTERS or issubclass(kind, SelectorMixin)
    return "By fenc" if is_own else "Through skl2onnx"


@pytest.mark.filterwarnings("ignore:.*ONNX Runtime")
def test_the_manuals_table_of_classes():
    rows, names = ROWS[["small", "count"]].astype(float).assign(noise=np.abs(TARGET)), {}
    for name, kind in all_estimators(type_filter="transformer"):
        names.setdefault(how_it_is_exported(kind, rows), []).append(name)
    ways = [
        "By fenc",
        "Through skl2onnx",
        "Through skl2onnx, to run in ONNX Runtime",
        "Not at all: ExportError",
    ]
    table = "".join(f"| {way} | {', '.join(names[way])} |\n" for way in ways)
    assert (
        f"| Exported | Classes |\n|---|---|\n{table}" in (ROOT / "docs/sklearn.md").read_text()
    ), table
