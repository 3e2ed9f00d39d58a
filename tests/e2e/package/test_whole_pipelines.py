"""Pipelines that end in a decomposition or an estimator, as skl2onnx exports them."""

import pickle

import numpy as np
import onnx
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    IsolationForest,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.svm import SVR

import fenc
from tests.e2e.harness import import_package
from tests.e2e.models import write_model, written

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RANDOM = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "price": RANDOM.normal(5, 2, 200).astype(np.float32),
        "age": RANDOM.normal(40, 9, 200).astype(np.float32),
        "shop": RANDOM.choice([3, 2**40, 2**40 + 1], 200),
    }
)
TWO = (ROWS["price"] + RANDOM.normal(size=200) > 5).astype(int)
THREE = pd.cut(ROWS["age"], [0, 35, 45, 99], labels=["young", "middle", "old"]).astype(str)


def exported(tmp_path, last, target=None, **settings):
    """Gives the fitted pipeline and its model's folder."""
    columns = make_column_transformer(
        (StandardScaler(), ["price", "age"]), (OneHotEncoder(sparse_output=False), ["shop"])
    )
    pipeline = make_pipeline(columns, last).fit(ROWS, target)
    opsets = {"": 18, "ai.onnx.ml": 3}
    model = import_package("skl2onnx").to_onnx(pipeline, ROWS[:1], target_opset=opsets)
    write_model(tmp_path, "m", model, **settings)
    return pipeline, tmp_path / "m"


@pytest.mark.parametrize("last", [PCA(3, whiten=True), PolynomialFeatures(2)], ids=str)
def test_transformers(tmp_path, device, last):
    pipeline, folder = exported(tmp_path, last)
    model = fenc.load(folder, device)
    np.testing.assert_allclose(model.transform(ROWS), pipeline.transform(ROWS), atol=1e-5)
    assert model.plan["fallbacks"] == []


def test_a_regressor(tmp_path, device):
    pipeline, folder = exported(tmp_path, Ridge(), ROWS[["age", "price"]])
    served = fenc.load(folder, device).transform(ROWS)
    np.testing.assert_allclose(served, pipeline.predict(ROWS), 1e-5)


@pytest.mark.filterwarnings("ignore:.*(runs on the CPU|ONNX Runtime)")
@pytest.mark.parametrize("target", [TWO, THREE], ids=["two numbers", "three names"])
@pytest.mark.parametrize(
    "last",
    [
        LogisticRegression(),
        MLPClassifier(8, max_iter=50),
        GradientBoostingClassifier(n_estimators=9),
    ],
    ids=str,
)
def test_a_classifiers_columns_are_named_by_its_labels(tmp_path, device, last, target):
    pipeline, folder = exported(tmp_path, last, target)
    served = fenc.load(folder, device).transform(ROWS)
    assert list(served) == ["output_label", *map(str, pipeline.classes_)]
    assert served["output_label"].tolist() == pipeline.predict(ROWS).tolist()
    np.testing.assert_allclose(served.iloc[:, 1:], pipeline.predict_proba(ROWS), atol=1e-5)


@pytest.mark.parametrize("last", [SVR(), GradientBoostingRegressor(n_estimators=300)], ids=str)
def test_an_estimator_in_onnx_runtime_keeps_its_rows_apart(tmp_path, device, last):
    pipeline, folder = exported(tmp_path, last, ROWS["age"])
    with pytest.warns(UserWarning, match="ONNX Runtime|on the CPU"):
        model = fenc.load(folder, device, threads=3)
    assert model.row_wise
    assert [step["device"] for step in model.plan["steps"]][:2] == [device, "cpu"]
    served = model.run({name: ROWS[[name]].to_numpy() for name in ROWS})["variable"]
    np.testing.assert_allclose(served[:, 0], pipeline.predict(ROWS), 1e-4)
    assert model.transform(ROWS[:0]).shape == (0, 1)


@pytest.mark.filterwarnings("ignore:.*ONNX Runtime")
def test_a_text_vectorizer(tmp_path):
    texts = pd.DataFrame({"text": ["The quick fox", "the LAZY dog and the fox", ""]})
    fitted = TfidfVectorizer().fit(texts["text"])
    skl2onnx = import_package("skl2onnx")
    types = [("text", skl2onnx.common.data_types.StringTensorType([None, 1]))]
    folder = write_model(tmp_path, "m", skl2onnx.to_onnx(fitted, initial_types=types))
    expected = fitted.transform(texts["text"]).toarray()
    np.testing.assert_allclose(fenc.load(folder, "cpu").transform(texts), expected, atol=1e-6)


ESTIMATORS = [
    GradientBoostingClassifier(n_estimators=3),
    IsolationForest(n_estimators=3, random_state=0),
    LogisticRegression(),
    RidgeClassifier(),
    MLPClassifier(4, max_iter=5),
    # fenc does not recognise naive Bayes or nearest neighbours.
    StackingClassifier([("a", GaussianNB()), ("b", KNeighborsClassifier())]),
    VotingClassifier(
        [("a", make_pipeline(StandardScaler(), LogisticRegression())), ("b", GaussianNB())],
        voting="soft",
        flatten_transform=False,
    ),
]


@pytest.mark.parametrize("last", ESTIMATORS, ids=lambda last: type(last).__name__)
def test_the_features_in_front_of_an_estimator(tmp_path, last):
    pipeline, folder = exported(tmp_path, last, TWO, outputs="before_estimator")
    model = fenc.load(folder, "cpu")
    assert [port.name for port in model.outputs] == ["features"]
    np.testing.assert_allclose(model.transform(ROWS), pipeline[:-1].transform(ROWS), atol=1e-5)


def test_a_stacked_prediction_is_not_taken_for_the_features(tmp_path):
    _, folder = exported(tmp_path, StackingClassifier([("a", GaussianNB())]), TWO)
    with pytest.raises(fenc.Error, match="the one estimator that it stacks"):
        fenc.load(folder, "cpu", outputs="before_estimator")


def test_the_argument_overrides_the_setting_and_stays_with_the_model(tmp_path, start_server):
    _, folder = exported(tmp_path, LogisticRegression(), TWO, outputs="label", index="sorted")
    model = fenc.load(folder, "cpu", outputs=["before_estimator", "output_label"])
    assert model.fingerprint != fenc.load(folder, "cpu").fingerprint
    model.save(tmp_path / "served/m")
    assert "index: sorted" in (tmp_path / "served/m/fenc.yaml").read_text()
    remote = fenc.connect(start_server(tmp_path / "served").local.address).model("m")
    expected = model.transform(ROWS)
    assert list(expected) == [*(f"features_{i}" for i in range(5)), "output_label"]
    for other in (remote, pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(other.transform(ROWS), expected)


def test_an_input_may_be_named_features(tmp_path):
    graph = """g (float[N, 1] features) => (Y) {
      Doubled = Add (features, features)
      Y = ai.onnx.ml.SVMRegressor (Doubled)
    }"""
    onnx.save(written(graph), tmp_path / "m.onnx")
    for outputs in ("before_estimator", "Doubled"):
        model = fenc.load(tmp_path / "m.onnx", "cpu", outputs=outputs)
        assert model.run({"features": [[4.0]]})["Doubled"].tolist() == [[8]]


def test_refusals_show_the_way(tmp_path):
    _, trees = exported(tmp_path / "trees", ESTIMATORS[0], TWO)
    broken = written("g (float[N, 1] X) => (Y) { Y = ai.onnx.ml.TreeEnsembleRegressor (X) }")
    with pytest.raises(fenc.Error, match=r"TreeEnsembleRegressor.*outputs to before_estimator"):
        fenc.load(write_model(tmp_path, "broken", broken), "cpu")
    with pytest.raises(fenc.Error, match=r'"nope", but the model has no such .*"output_label"'):
        fenc.load(trees, "cpu", outputs="nope")
    with pytest.raises(fenc.Error, match="no estimator"):
        fenc.load(exported(tmp_path / "pca", PCA(2))[1], "cpu", outputs="before_estimator")
