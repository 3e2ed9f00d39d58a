"""SimpleImputer and MissingIndicator."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fenc._onnx import FLOAT64, TEXT
from fenc._sklearn.graph import Column, Columns, Graph, Refusal, describe, holding
from fenc._sklearn.intervals import moved_back


def _is_missing(graph: Graph, column: Column, marker: Any) -> str:
    is_text = column.dtype == TEXT
    if is_text and marker is None and column.label is not None:
        graph.trained_with_none.add(column.label)
    if pd.isna(marker):
        # Among objects, scikit-learn tells None from NaN.
        if not is_text or marker is pd.NA or (marker is None) == (column.null is None):
            return graph.is_null(column)
    elif is_text == isinstance(marker, str):
        if column.is_raw and column.label is not None:
            graph.telling_values[column.label].append(np.array([marker], TEXT if is_text else None))
        if not is_text:
            column = graph.as_floats(column)
        return graph.add("Equal", graph.value(column), graph.constant(marker, column.dtype))
    never = graph.constant(False)
    return graph.add("And", graph.is_null(column), never)


def missing_indicator(graph: Graph, step: Any, columns: Columns, _dtype: Any) -> Columns:
    return [
        Column(
            _is_missing(graph, columns[i], step.missing_values),
            np.dtype(bool),
            label=columns[i].label,
        )
        for i in step.features_
    ]


def simple_imputer(graph: Graph, step: Any, columns: Columns, dtype: np.dtype[Any]) -> Columns:
    results = []
    for column, fill in zip(columns, step.statistics_, strict=True):
        if pd.isna(fill) and fill is not None and not step.keep_empty_features:
            continue  # It had no value in training.
        if isinstance(fill, str) and column.dtype != TEXT and pd.isna(step.missing_values):
            results.append(replace(column, null=fill))  # To an encoder it is an unknown key.
            continue
        is_missing = _is_missing(graph, column, step.missing_values)
        if dtype.kind == "f":
            column = graph.as_type(column, dtype)
        elif column.dtype.kind in "iub" and not isinstance(fill, str) and fill % 1 != 0:
            column = graph.as_type(column, FLOAT64)
        if isinstance(fill, str) != (column.dtype == TEXT):
            raise Refusal(
                f"it fills {describe(column)} with {fill!r}, which mixes text and numbers"
            )
        is_marked = column.may_be_null and column.dtype != TEXT
        given = graph.marked(column) if is_marked else graph.value(column)
        filled = graph.add("Where", is_missing, graph.constant(fill, column.dtype), given)
        source = column.source
        if source is not None:  # It is filled too, with the number that leads to the fill.
            before, [number] = moved_back(column, np.array([fill], column.dtype))
            tensor = graph.add("Where", is_missing, graph.constant(number), graph.value(before))
            source = holding(before, tensor), source[1]
        still_null = column.may_be_null and not pd.isna(step.missing_values)
        results.append(replace(holding(column, filled), may_be_null=still_null, source=source))
    if step.add_indicator:
        results += missing_indicator(graph, step.indicator_, columns, dtype)
    return results
