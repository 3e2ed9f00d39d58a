"""Exports a fitted scikit-learn pipeline, and turns a table of rows into the model's inputs."""

from typing import TypeAlias

import numpy as np
import pandas as pd
from onnx import ModelProto
from skl2onnx import to_onnx
from skl2onnx.common.data_types import guess_data_type
from sklearn.base import BaseEstimator

from tests.support.inference import Array

Rows: TypeAlias = pd.DataFrame | Array


def _as_tensor(array: Array) -> Array:
    """skl2onnx spells a missing string as Python does, "nan"."""
    return array.astype(str).astype(object) if array.dtype == object else array


def inputs_for(rows: Rows) -> dict[str, Array]:
    """An array is the one input X. A DataFrame gives an [N, 1] input for each column."""
    if isinstance(rows, np.ndarray):
        return {"X": _as_tensor(rows)}
    return {name: _as_tensor(column.to_numpy().reshape(-1, 1)) for name, column in rows.items()}


def export(pipeline: BaseEstimator, rows: Rows) -> ModelProto:
    """The rows give the inputs' names and types."""
    types = []
    for name, array in inputs_for(rows[:1]).items():
        ((_, tensor_type),) = guess_data_type(array.astype(str) if array.dtype == object else array)
        tensor_type.shape = [None, array.shape[1]]
        types.append((name, tensor_type))
    model: ModelProto = to_onnx(pipeline, initial_types=types, target_opset=22)
    return model
