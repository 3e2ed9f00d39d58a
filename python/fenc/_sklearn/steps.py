"""Walks a pipeline, and adds each step to a graph.

The sample goes through scikit-learn's steps alongside. That shows the type in which each one works,
which depends on its neighbours in ways that are documented nowhere.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import pandas as pd
from scipy import sparse
from sklearn import impute, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing

from fenc._onnx import FLOAT64, OPSETS, TEXT, load_proto
from fenc._sklearn import arithmetic, bins, encoders, imputers
from fenc._sklearn.graph import Column, Columns, Graph, Refusal, columns_of, describe
from fenc.errors import Error, ExportError

Converter = Callable[[Graph, Any, Columns, np.dtype[Any]], Columns]

# A subclass may do something else, so it goes to skl2onnx, where its author can register one.
CONVERTERS: dict[type, Converter] = {
    impute.MissingIndicator: imputers.missing_indicator,
    impute.SimpleImputer: imputers.simple_imputer,
    preprocessing.Binarizer: bins.binarizer,
    preprocessing.FunctionTransformer: arithmetic.function,
    preprocessing.KBinsDiscretizer: bins.discretizer,
    preprocessing.MaxAbsScaler: arithmetic.max_abs,
    preprocessing.MinMaxScaler: arithmetic.min_max,
    preprocessing.Normalizer: arithmetic.normalizer,
    preprocessing.OneHotEncoder: encoders.one_hot,
    preprocessing.OrdinalEncoder: encoders.by_table,
    preprocessing.PolynomialFeatures: arithmetic.polynomials,
    preprocessing.PowerTransformer: arithmetic.power,
    preprocessing.QuantileTransformer: bins.quantiles,
    preprocessing.RobustScaler: arithmetic.robust,
    preprocessing.SplineTransformer: bins.splines,
    preprocessing.StandardScaler: arithmetic.standard,
    preprocessing.TargetEncoder: encoders.by_table,
}


def as_frame(result: Any) -> pd.DataFrame:
    """Whatever a transformer gives. An array's columns are numbered."""
    if isinstance(result, pd.DataFrame):
        return result
    if hasattr(result, "to_pandas"):
        return pd.DataFrame(result.to_pandas())
    array = result.toarray() if sparse.issparse(result) else np.asarray(result)
    return pd.DataFrame(array, dtype=array.dtype if array.dtype.kind not in "SU" else object)


def _types_of(result: Any) -> list[np.dtype[Any]]:
    """TEXT is for objects, and so for columns that have kept their own types."""
    if sparse.issparse(result):
        return [result.dtype] * result.shape[1]
    return [each if isinstance(each, np.dtype) else TEXT for each in as_frame(result).dtypes]


def _conformed(graph: Graph, column: Column, dtype: np.dtype[Any]) -> Column:
    """Nothing is narrowed to integers. Later rows may be larger than the sample's, or null."""
    stays = dtype == TEXT or (dtype.kind in "iub" and column.dtype.kind != "b")
    return column if stays else graph.as_type(column, dtype)


def _selected(graph: Graph, step: Any, columns: Columns, _dtype: Any) -> Columns:
    return [columns[position] for position in step.get_support(indices=True)]


def _by_skl2onnx(graph: Graph, step: Any, columns: Columns, dtype: np.dtype[Any]) -> Columns:
    import skl2onnx
    from skl2onnx.common.exceptions import MissingShapeCalculator

    for column in columns:
        if column.dtype == TEXT:
            raise Refusal(f"fenc has no converter for it on text, such as {describe(column)}")
    working = dtype if dtype.kind == "f" else FLOAT64
    try:
        model = skl2onnx.to_onnx(
            step, np.zeros((1, len(columns)), working), target_opset=dict(OPSETS)
        )
        model = onnx.version_converter.convert_version(model, OPSETS[""])
    except MissingShapeCalculator:
        raise Refusal("neither fenc nor skl2onnx has a converter for it") from None
    except Exception as error:  # Its converters raise whatever they run into.
        first_line = str(error).partition("\n")[0]
        raise Refusal(f"skl2onnx cannot convert it: {first_line}") from error
    try:
        model.graph.name = "step"
        alone = load_proto(model)
        *_, result = alone.run({"X": np.ones((1, len(columns)), working)}).values()
    except Error as error:
        raise Refusal(f"fenc cannot run what skl2onnx makes of it: {error}") from error
    tensor = graph.inline(model, graph.matrix([graph.as_type(each, working) for each in columns]))
    # Some of its graphs leave their width to be worked out from the request.
    shaped = graph.add("Reshape", tensor, graph.constant([0, result.size]))
    return columns_of(shaped, result.dtype, result.size, is_exact=False)


@dataclass
class Tap:
    """A step's columns in the graph, and scikit-learn's values for them."""

    name: str
    columns: Columns
    result: Any


class Walk:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.taps: list[Tap] = []  # In running order.

    def add(self, step: Any, columns: Columns, rows: Any, path: str = "") -> Tap:
        if step is None or isinstance(step, str):  # "passthrough".
            return Tap(path, columns, rows)
        name = f"step {path!r} ({type(step).__name__})" if path else type(step).__name__
        if not hasattr(step, "transform"):
            way_out = "; export the steps in front of it, as fitted[:-1]"
            problem = f"{name} has no transform method"
            raise ExportError(problem + way_out if isinstance(step, Pipeline) else problem)
        try:
            result = step.transform(deepcopy(rows))
        except Exception as error:
            raise ExportError(f"{name} fails on the sample: {error}") from error
        types = _types_of(result)
        try:
            made = self._convert(step, columns, rows, types, path)
            if len(made) != len(types):
                raise Refusal(f"it gives {len(types)} columns, but its conversion {len(made)}")
            made = [
                _conformed(self._graph, column, dtype)
                for column, dtype in zip(made, types, strict=True)
            ]
        except Refusal as refusal:
            labels = [label for label in dict.fromkeys(each.label for each in columns) if label]
            shown = ", ".join(map(repr, labels[:5])) + (", ..." if len(labels) > 5 else "")
            where = f", on {shown}" if labels else ""
            raise ExportError(f"{name}{where}: {refusal}") from refusal.__cause__
        self.taps.append(Tap(name, made, result))
        return self.taps[-1]

    def _convert(
        self, step: Any, columns: Columns, rows: Any, types: list[np.dtype[Any]], path: str
    ) -> Columns:
        prefix = f"{path}__" if path else ""
        if isinstance(step, Pipeline):
            for name, member in step.steps:
                tap = self.add(member, columns, rows, prefix + name)
                columns, rows = tap.columns, tap.result
            return columns
        if isinstance(step, FeatureUnion | ColumnTransformer):
            return self._side_by_side(step, columns, rows, prefix)
        self._graph.check_usable(columns)
        default = _selected if isinstance(step, SelectorMixin) else _by_skl2onnx
        # pandas gives each column of objects a type of its own.
        dtype = types[0] if len(set(types)) == 1 else TEXT
        return CONVERTERS.get(type(step), default)(self._graph, step, columns, dtype)

    def _side_by_side(self, step: Any, columns: Columns, rows: Any, prefix: str) -> Columns:
        if isinstance(step, FeatureUnion):
            members = [(name, member, None) for name, member in step.transformer_list]
        else:
            members = step.transformers_
        positions = pd.DataFrame(
            [range(len(columns))], columns=getattr(step, "feature_names_in_", None)
        )
        results = []
        for name, member, choice in members:
            if isinstance(member, str) and member == "drop":
                continue
            chosen = np.ravel(_safe_indexing(positions, choice, axis=1)).astype(int)
            if len(chosen) == 0:
                continue
            own = [columns[position] for position in chosen]
            is_one = isinstance(choice, str | int)
            own_rows = (
                rows
                if choice is None
                else _safe_indexing(rows, int(chosen[0]) if is_one else chosen, axis=1)
            )
            made = self.add(member, own, own_rows, prefix + name).columns
            weight = (step.transformer_weights or {}).get(name)
            results += made if weight is None else arithmetic.weighted(self._graph, made, weight)
        return results
