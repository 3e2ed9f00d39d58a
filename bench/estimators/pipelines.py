"""Encoders in front of PCA, a logistic regression or LightGBM, as skl2onnx exports them."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm
from skl2onnx import to_onnx, update_registered_converter
from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

import fenc
from bench.common import ort
from bench.common.timing import Comparison, take_turns

TRAINING_ROWS = 20_000
# The number of keys in each column. The few are one-hot, and the many get a code.
FEW = {f"few_{i}": keys for i, keys in enumerate((3, 7, 12, 24))}
MANY = {f"many_{i}": keys for i, keys in enumerate((100, 300, 1000, 3000, 10_000, 30_000))}
NUMBERS = [f"number_{i}" for i in range(8)]


def _rows() -> pd.DataFrame:
    random = np.random.default_rng(0)
    keys = {
        name: random.integers(0, count, TRAINING_ROWS) * 7919
        for name, count in (FEW | MANY).items()
    }
    return pd.DataFrame(
        keys | {name: random.normal(size=TRAINING_ROWS).astype(np.float32) for name in NUMBERS}
    )


def _export(last: BaseEstimator, rows: pd.DataFrame, file: Path) -> None:
    codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    encoders = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), list(FEW)),
        (make_pipeline(codes, StandardScaler()), list(MANY)),
        (StandardScaler(), NUMBERS),
    )
    target = (rows[NUMBERS].sum(axis=1) + rows["few_1"] % 3 > 1).astype(int)
    pipeline = make_pipeline(encoders, last).fit(rows, target)
    # Without ZipMap, which would have ONNX Runtime make a dict for each row.
    options = None if isinstance(last, PCA) else {id(last): {"zipmap": False}}
    model = to_onnx(pipeline, rows[:1], options=options, target_opset={"": 18, "ai.onnx.ml": 3})
    file.write_bytes(model.SerializeToString())


def _compare(case: str, file: Path, rows: pd.DataFrame, seconds: float) -> tuple[float, float]:
    with warnings.catch_warnings(action="ignore"):
        model = fenc.load(file, "cpu", threads=1)
    session = ort.open_session(file, threads=1)
    inputs = {name: np.ascontiguousarray(rows[[name]]) for name in rows}
    for ours, theirs in zip(model.run(inputs).values(), session.run(None, inputs), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4, err_msg=case)
    times = take_turns(
        {"fenc": lambda _: model.run(inputs), "ort": lambda _: session.run(None, inputs)},
        seconds,
        calls=10,
    )
    return times["fenc"], times["ort"]


def measure(folder: Path, seconds: float) -> Iterator[Comparison]:
    update_registered_converter(
        LGBMClassifier,
        "LightGbmLGBMClassifier",
        calculate_linear_classifier_output_shapes,
        convert_lightgbm,
        options={"nocl": [True, False], "zipmap": [True, False]},
    )
    rows, file = _rows(), folder / "model.onnx"
    for last, target in ((PCA(16), 2), (LogisticRegression(), 2), (LGBMClassifier(verbose=-1), 1)):
        _export(last, rows, file)
        for count in (1, 1024):
            case = f"{type(last).__name__}, {count:,} rows"
            ours, theirs = _compare(case, file, rows[:count], seconds)
            yield Comparison(case, ours, "ONNX Runtime", theirs, target)
