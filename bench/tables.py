"""Seeded tables and queries, and the files that hold them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]
Storage = Literal["lists", "tensors", "external"]

KEY_SETS = ("random", "clustered", "float")
DISTRIBUTIONS = ("uniform", "zipf")
HIT_RATE = 0.9


@dataclass
class Table:
    """As scikit-learn fits it: the keys are sorted, and a key's value is its position."""

    keys: Array
    unknown_keys: Array

    @property
    def values(self) -> Array:
        return np.arange(len(self.keys), dtype=np.int64)


def _distinct_keys(key_set: str, size: int, random: np.random.Generator) -> Array:
    """In increasing order."""
    if key_set == "random":
        keys = np.sort(random.integers(-(2**63), 2**63 - 1, size, dtype=np.int64))
        if (keys[1:] == keys[:-1]).any():
            return _distinct_keys(key_set, size, random)
        return keys
    if key_set == "clustered":
        # Runs of consecutive IDs, far apart.
        run = min(size // 10, 1000)
        starts = np.cumsum(random.integers(run, 2**40, size // run + 1))
        ids: Array = starts[:, None] + np.arange(run)
        return ids.ravel()[:size]
    # Positive floats, evenly spread over the exponents.
    spacing = 0x7E000000 // size
    bits = np.arange(size, dtype=np.int32) * spacing + random.integers(0, spacing, size, np.int32)
    floats: Array = (bits + 0x00800000).view(np.float32)
    return floats


def make_table(key_set: str, size: int, random: np.random.Generator) -> Table:
    # Every tenth key is left out, so that unknown keys lie among the known ones.
    pool = _distinct_keys(key_set, (size + 8) // 9 * 10, random).reshape(-1, 10)
    return Table(pool[:, :9].ravel()[:size], pool[:, 9].copy())


def make_queries(
    table: Table, distribution: str, count: int, random: np.random.Generator
) -> tuple[Array, Array]:
    """Returns the queries and their right answers."""
    size = len(table.keys)
    if distribution == "uniform":
        positions = random.integers(0, size, count)
    else:
        # Rank r has a probability near 1/r. The prime scatters the popular keys over the table.
        ranks = np.exp(random.random(count) * np.log(size + 1)).astype(np.int64)
        positions = ranks * 2_654_435_761 % size
    queries = table.keys[positions]
    misses = np.flatnonzero(random.random(count, np.float32) >= HIT_RATE)
    queries[misses] = random.choice(table.unknown_keys, len(misses))
    positions[misses] = -1
    return queries, positions


def _attribute(name: str, array: Array, storage: Storage, folder: Path) -> onnx.AttributeProto:
    if storage == "lists":
        attribute = onnx.AttributeProto(name=f"{name}_int64s", type=onnx.AttributeProto.INTS)
        attribute.ints.extend(array.tolist())
        return attribute
    if storage == "tensors":
        return helper.make_attribute(f"{name}_tensor", numpy_helper.from_array(array))
    array.tofile(folder / name)
    tensor = onnx.TensorProto(
        data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
        dims=array.shape,
        data_location=onnx.TensorProto.EXTERNAL,
    )
    tensor.external_data.add(key="location", value=name)
    return helper.make_attribute(f"{name}_tensor", tensor)


def save_model(table: Table, storage: Storage, file: Path) -> Path:
    """Lists are for int64 keys. External data goes to the files "keys" and "values"."""
    node = helper.make_node("LabelEncoder", ["x"], ["y"], domain="ai.onnx.ml")
    node.attribute.append(_attribute("keys", table.keys, storage, file.parent))
    node.attribute.append(_attribute("values", table.values, storage, file.parent))
    key_type = helper.np_dtype_to_tensor_dtype(table.keys.dtype)
    graph = helper.make_graph(
        [node],
        "table",
        [helper.make_tensor_value_info("x", key_type, [None])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.INT64, [None])],
    )
    opsets = [
        helper.make_opsetid("", 21),
        helper.make_opsetid("ai.onnx.ml", 2 if storage == "lists" else 4),
    ]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    file.write_bytes(model.SerializeToString())
    return file
