"""OrdinalEncoder, TargetEncoder and OneHotEncoder.

Each table is what the encoder itself gives for its categories, and for a key that it does not know.
So infrequent and dropped categories, and the code for a missing one, need no rules here.
"""

from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import config_context

from fenc._onnx import FLOAT64, INT64, TEXT, Array
from fenc._sklearn.graph import NULL_TEXT, Column, Columns, Graph, Refusal, columns_of, describe


def unknown_to(categories: Array) -> Any:
    """A key of their kind that is not among them, if there is one."""
    known = set(categories[~pd.isna(categories)].tolist())
    if any(isinstance(key, str) for key in known) or (not known and categories.dtype == TEXT):
        return "unknown" + "!" * max(map(len, map(str, known)), default=0)
    if categories.dtype == bool:
        return next((key for key in (False, True) if key not in known), None)
    return next(key for key in range(len(known) + 1) if key not in known)


def _answers(step: Any) -> Any:
    """Row i is for each feature's category i, and the last row for unknown keys."""
    rows = max(map(len, step.categories_)) + 1
    frame = {}
    for feature, categories in enumerate(step.categories_):
        keys = np.resize(
            categories.astype(TEXT) if categories.dtype.kind in "SU" else categories, rows
        )
        unknown = unknown_to(categories)
        if unknown is not None and not _is_strict(step):
            keys[-1] = unknown
        frame[feature] = pd.Series(keys, dtype=keys.dtype)
    given = pd.DataFrame(frame)
    given.columns = getattr(step, "feature_names_in_", given.columns)
    asked = deepcopy(step).set_output(transform="default")
    asked.sparse_output = True
    with config_context(transform_output="default"):
        return asked.transform(given)


def _is_strict(step: Any) -> bool:
    return bool(getattr(step, "handle_unknown", None) == "error")


def _look_up(graph: Graph, step: Any, column: Column, categories: Array, answers: Array) -> str:
    values, default = answers[: len(categories)], answers[-1]
    is_null = pd.isna(categories)
    known = categories[~is_null]
    if column.is_raw and column.label is not None:
        graph.telling_values[column.label].append(known)
    if column.dtype == TEXT:
        if column.label is not None and categories[is_null].tolist() == [None]:
            graph.trained_with_none.add(column.label)
        # With None and NaN both, a null gets the code of the one that the sample has.
        nulls = [
            i for i in np.flatnonzero(is_null) if (categories[i] is None) == (column.null is None)
        ]
        keys, kept = known.astype(TEXT), values[~is_null]
        if not all(isinstance(key, str) for key in keys):
            raise Refusal(f"{describe(column)} is text, but it has categories that are not")
        # A category that is really named "None" must not be taken for the missing one.
        if NULL_TEXT not in keys and (nulls or "None" in keys):
            keys, kept = (
                np.append(keys, NULL_TEXT),
                np.append(kept, values[nulls[0]] if nulls else default),
            )
        return graph.look_up(column, keys, kept, default, _is_strict(step))

    if any(isinstance(key, str) for key in known):
        raise Refusal(f"{describe(column)} is numbers, but it has text among its categories")
    are_integers = all(isinstance(key, int | np.integer | np.bool_) for key in categories.tolist())
    if are_integers and column.dtype.kind in "iub":
        # As INT64, those of UINT64 have the same bits.
        keys = categories.astype(np.uint64 if column.dtype == np.uint64 else INT64).astype(INT64)
        column = graph.as_type(column, INT64)
    else:
        keys = np.where(is_null, np.nan, categories).astype(FLOAT64)
        if categories.dtype == np.float32 and column.dtype.kind != "f":
            column = graph.as_type(column, np.float32)
        column = graph.as_type(column, FLOAT64)
    return graph.look_up(column, keys, values, default, _is_strict(step))


def by_table(graph: Graph, step: Any, columns: Columns, dtype: np.dtype[Any]) -> Columns:
    """For an encoder that gives as many numbers for each feature: one, or one for each class."""
    answers = _answers(step).astype(FLOAT64 if dtype.kind == "f" else INT64)
    each = answers.shape[1] // len(columns)
    results = []
    for position, values in enumerate(answers.T):
        column = columns[position // each]
        tensor = _look_up(graph, step, column, step.categories_[position // each], values)
        results.append(Column(tensor, answers.dtype, label=column.label))
    return results


def one_hot_of(graph: Graph, codes: str, width: int, label: str | None) -> Columns:
    is_hot = graph.add("Equal", codes, graph.constant(np.arange(width)))
    return columns_of(is_hot, bool, width, label=label)


def one_hot(graph: Graph, step: Any, columns: Columns, _dtype: Any) -> Columns:
    answers = sparse.csc_array(_answers(step))
    infrequent = getattr(step, "infrequent_categories_", [None] * len(columns))
    results: Columns = []
    for feature, (column, categories) in enumerate(zip(columns, step.categories_, strict=True)):
        width = len(categories)
        if infrequent[feature] is not None:
            width -= len(infrequent[feature]) - 1
        if step.drop_idx_ is not None and step.drop_idx_[feature] is not None:
            width -= 1
        own = answers[:, len(results) : len(results) + width].astype(INT64)
        codes = _look_up(graph, step, column, categories, own @ np.arange(1, width + 1) - 1)
        results += one_hot_of(graph, codes, width, column.label)
    return results
