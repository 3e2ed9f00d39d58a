"""Exports a pipeline, and compares the model with scikit-learn."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer

from fenc._local import Model, Placement
from fenc._onnx import FLOAT64, TEXT, Array
from fenc._self_test import KEY, Answer, self_test
from fenc._sklearn.graph import Columns, describe
from fenc._sklearn.sample import Sample
from fenc._sklearn.steps import Tap, Walk, as_frame
from fenc.errors import Error, ExportError

# Of the result of one comparison, so that a wide one-hot of a large sample fits in memory.
_CELLS_AT_ONCE = 1 << 22
_ROWS_FOR_TYPES = 64


def _name_functions_outputs(step: Any) -> None:
    """Without this, one FunctionTransformer leaves a whole pipeline's columns with no names."""
    members = []
    if isinstance(step, FunctionTransformer) and step.feature_names_out is None:
        step.feature_names_out = "one-to-one"
    elif isinstance(step, Pipeline):
        members = step.steps
    elif isinstance(step, FeatureUnion):
        members = step.transformer_list
    elif isinstance(step, ColumnTransformer):
        members = step.transformers_
    for member in members:
        _name_functions_outputs(member[1])


def _names_of(fitted: Any, result: Any) -> list[str] | None:
    if hasattr(result, "columns"):
        return [str(name) for name in result.columns]
    with suppress(AttributeError):
        return [str(name) for name in fitted.get_feature_names_out()]
    _name_functions_outputs(named := deepcopy(fitted))
    with suppress(AttributeError, ValueError):
        return [str(name) for name in named.get_feature_names_out()]
    return None


def _allowed(expected: Array, columns: Columns, tolerance: float) -> Array:
    """For each float. Arithmetic may be off by a share of the value, or of the row's largest."""
    is_inexact = np.array([not column.is_exact for column in columns], bool)
    sizes = np.where(np.isfinite(expected) & is_inexact, np.abs(expected), 0)
    # Sums cancel only within a step that mixes columns, and those have no label.
    is_mixed = np.array([column.label is None for column in columns], bool)
    largest = np.max(sizes * is_mixed, axis=1, keepdims=True, initial=0) * is_mixed
    allowed: Array = tolerance * is_inexact * (1 + np.maximum(sizes, largest))
    return allowed


def _differences(
    actual: pd.DataFrame, expected: pd.DataFrame, columns: Columns, tolerance: float
) -> Array:
    """For each cell."""
    differs = np.zeros(expected.shape, bool)
    are_floats = np.array([column.dtype.kind == "f" for column in columns])
    for position in np.flatnonzero(~are_floats):
        ours, theirs = (frame.iloc[:, position].to_numpy(TEXT) for frame in (actual, expected))
        is_null = pd.isna(theirs)
        differs[:, position] = is_null | (ours != np.where(is_null, None, theirs))
    ours, theirs = (
        frame.loc[:, are_floats].to_numpy(FLOAT64, na_value=np.nan) for frame in (actual, expected)
    )
    allowed = _allowed(theirs, list(compress(columns, are_floats)), tolerance)
    differs[:, are_floats] = ~np.isclose(ours, theirs, 0, allowed, equal_nan=True)
    return differs


class _Export:
    def __init__(self, fitted: Any, sample: Sample, rows: pd.DataFrame) -> None:
        self._fitted, self._sample = fitted, sample
        self.graph, self._inputs = sample.start_graph()
        walk = Walk(self.graph)
        self.last = walk.add(fitted, self._inputs, sample.for_sklearn(rows))
        self._taps = walk.taps
        self.graph.check_usable(self.last.columns)
        for column in self.last.columns:
            if isinstance(column.null, str):
                raise ExportError(
                    f"{describe(column)} is numbers, and is filled with {column.null!r}"
                )
        if not self.last.columns:
            raise ExportError("it gives no columns")
        has_fp32 = any(column.dtype == np.float32 for tap in self._taps for column in tap.columns)
        self._tolerance = 1e-4 if has_fp32 else 1e-6

    def taking_nulls(self, labels: list[str]) -> list[str]:
        """The others refuse a null, as their type, or that of an output, cannot hold one."""
        refusing = {each.label for each in self._inputs if each.dtype.kind in "bu"}
        refusing |= {each.label for each in self.last.columns if each.may_be_null}
        return [label for label in labels if label not in refusing]

    def _run(self, model: Model, rows: pd.DataFrame) -> pd.DataFrame:
        rows = rows.set_axis(self._sample.labels, axis=1).reset_index(drop=True)
        by_position = None if model.input_columns()[0] in rows else self._sample.labels
        return model.transform(rows, columns=by_position)

    def _accepted(self, rows: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, Any]]:
        """The parts of the rows that scikit-learn takes, with its results."""
        try:
            result = self._fitted.transform(self._sample.for_sklearn(rows))
        except (ArithmeticError, TypeError, ValueError):
            if len(rows) > 1:
                yield from self._accepted(rows.iloc[: len(rows) // 2])
                yield from self._accepted(rows.iloc[len(rows) // 2 :])
        else:
            yield rows, result

    def compare(self, model: Model, rows: pd.DataFrame) -> None:
        step = max(_CELLS_AT_ONCE // len(self.last.columns), 1)
        for first in range(0, len(rows), step):
            for part, result in self._accepted(rows.iloc[first : first + step]):
                try:
                    actual = self._run(model, part)
                except Error as error:
                    raise ExportError(
                        f"scikit-learn takes a row that fenc refuses: {error}"
                    ) from error
                differs = _differences(actual, as_frame(result), self.last.columns, self._tolerance)
                if differs.any():
                    raise ExportError(self._explain(part.iloc[[np.argwhere(differs)[0, 0]]]))

    def self_test(self, model: Model, rows: pd.DataFrame) -> dict[str, str]:
        """Metadata with the rows that scikit-learn takes, and its results for them."""
        self.compare(model, rows)
        accepted = list(self._accepted(rows))
        if not accepted:
            return {}
        rows = pd.concat([part for part, _ in accepted]).set_axis(self._sample.labels, axis=1)
        expected = pd.concat([as_frame(result) for _, result in accepted])
        types = {column.tensor: column.dtype for column in self._inputs}
        inputs = {
            port.name: (rows[[port.name]] if port.name in rows else rows).to_numpy(types[port.name])
            for port in model.inputs
        }
        columns = self.last.columns
        are_floats = np.array([column.dtype.kind == "f" for column in columns])
        allowed = np.zeros(expected.shape)
        allowed[:, are_floats] = _allowed(
            expected.loc[:, are_floats].to_numpy(FLOAT64, na_value=np.nan),
            list(compress(columns, are_floats)),
            self._tolerance,
        )
        answers, first = {}, 0
        for port in model.outputs:
            assert port.shape is not None
            span = slice(first, first + port.shape[1])
            values = expected.iloc[:, span].to_numpy(columns[first].dtype)
            answers[port.name], first = Answer(values, allowed[:, span]), span.stop
        return {KEY: self_test(inputs, answers)}

    def _explain(self, row: pd.DataFrame) -> str:
        """Finds the first step that differs, by exporting again with the row as the sample."""
        again = _Export(self._fitted, self._sample, row)
        found = next(filter(None, (again._difference_in(tap, row) for tap in again._taps)), None)
        return found or (
            f"{self.last.name} gives other values in fenc than in scikit-learn for"
            f" {row.iloc[0].to_dict()}, as its steps work in other types for that row than for"
            " the sample"
        )

    def _difference_in(self, tap: Tap, row: pd.DataFrame) -> str | None:
        changed = row.index[0] if isinstance(row.index[0], str) else None  # If it is made up.
        if not tap.columns:
            return None
        with suppress(Error):
            actual, expected = (
                self._run(self.graph.load(tap.columns, None), row),
                as_frame(tap.result),
            )
            for position in np.flatnonzero(
                _differences(actual, expected, tap.columns, self._tolerance)
            ):
                label = tap.columns[position].label or changed
                given = row.iloc[:, self._sample.labels.index(label)].tolist()[0] if label else None
                cause = (
                    f"for {given!r} in column {label!r}"
                    if label
                    else f"for row {row.index[0]} of the sample"
                )
                return (
                    f"{tap.name}: {cause}, scikit-learn gives {expected.iloc[0, position]} as"
                    f" its output {position}, but fenc would give {actual.iloc[0, position]}"
                )
        return None


def export_and_check(fitted: Any, given: Any, placement: Placement) -> Model:
    sample = Sample(fitted, given)
    # scikit-learn warns of the unknown keys and the infinities that it is given here on purpose.
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        # A null changes the type that some steps work in, so rows that have one come first.
        order = np.argsort(~sample.frame.isna().any(axis=1).to_numpy(), kind="stable")
        rows = sample.frame.iloc[order[:_ROWS_FOR_TYPES]]
        export = _Export(fitted, sample, rows)
        if export.graph.trained_with_none:
            sample.trained_with_none = export.graph.trained_with_none
            export = _Export(fitted, sample, rows)
        names = _names_of(fitted, export.last.result)
        try:
            model = export.graph.load(export.last.columns, names)
        except Error as error:
            raise ExportError(f"fenc cannot load the exported model: {error}") from error
        export.compare(model, sample.frame)
        used = [label for label in model.input_columns() if label in sample.labels] or sample.labels
        for rows in sample.made_up(export.graph, used, export.taking_nulls(used)):
            export.compare(model, rows)
        metadata = export.self_test(model, sample.invented(export.graph, used))
    return export.graph.load(export.last.columns, names, placement, metadata)
