"""Seeded tables and queries, and the files that hold them."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

Array = NDArray[Any]
Storage = Literal["lists", "tensors", "external"]

KEY_SETS = ("random", "clustered", "float")
DISTRIBUTIONS = ("uniform", "zipf")
HIT_RATE = 0.9
LENGTH_DELIMITED = 2  # A wire type of Protocol Buffers.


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
    if key_set == "string":
        # Criteo's categories are 32-bit hashes, written as eight hexadecimal digits.
        gap = 2**32 // size
        hashes = np.arange(size) * gap + random.integers(0, gap, size)
        return np.frombuffer(hashes.astype(">u4").tobytes().hex().encode(), "S8")
    if key_set == "long string":
        # Too long to be packed into a word, so fenc must hash them and compare their bytes.
        return np.char.add(b"category", _distinct_keys("string", size, random))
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


def element_type(array: Array) -> int:
    if array.dtype.kind == "S":
        return onnx.TensorProto.STRING
    return helper.np_dtype_to_tensor_dtype(array.dtype)


def prefixed(strings: Array, prefix: bytes) -> bytes:
    """Each of the equally long strings after the prefix, without a Python object for each."""
    records = np.empty(strings.size, [("prefix", f"S{len(prefix)}"), ("text", strings.dtype)])
    records["prefix"] = prefix
    records["text"] = strings.ravel()
    return records.tobytes()


def _add_array(node: onnx.NodeProto, role: str, array: Array, storage: Storage, file: Path) -> None:
    if storage == "lists" and array.dtype.kind == "S":
        attribute = node.attribute.add(name=f"{role}_strings", type=onnx.AttributeProto.STRINGS)
        tag = onnx.AttributeProto.STRINGS_FIELD_NUMBER << 3 | LENGTH_DELIMITED
        attribute.MergeFromString(prefixed(array, bytes([tag, array.itemsize])))
    elif storage == "lists":
        attribute = node.attribute.add(name=f"{role}_int64s", type=onnx.AttributeProto.INTS)
        attribute.ints.extend(array.tolist())
    else:
        tensor = node.attribute.add(name=f"{role}_tensor", type=onnx.AttributeProto.TENSOR).t
        tensor.data_type = element_type(array)
        tensor.dims.extend(array.shape)
        if storage == "tensors":
            tensor.raw_data = array.tobytes()
        else:
            array.tofile(file)
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value=file.name)
            with file.open("rb") as data:
                checksum = hashlib.file_digest(data, "sha1").hexdigest()
            tensor.external_data.add(key="checksum", value=checksum)


def add_table(
    node: onnx.NodeProto, table: Table, storage: Storage, folder: Path, prefix: str = ""
) -> None:
    """Changes the node in place, because copying a large one is slow.

    String keys need lists, which otherwise hold only int64 keys. External data goes to the files
    "keys" and "values", after the prefix.
    """
    for role, array in (("keys", table.keys), ("values", table.values)):
        _add_array(node, role, array, storage, folder / f"{prefix}{role}")


def opsets_for(storage: Storage) -> list[onnx.OperatorSetIdProto]:
    ml_opset = 2 if storage == "lists" else 4
    return [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", ml_opset)]


def save_model(table: Table, storage: Storage, file: Path) -> Path:
    node = helper.make_node("LabelEncoder", ["x"], ["y"], domain="ai.onnx.ml")
    graph = helper.make_graph(
        [node],
        "table",
        [helper.make_tensor_value_info("x", element_type(table.keys), [None])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.INT64, [None])],
    )
    model = helper.make_model(graph, opset_imports=opsets_for(storage), ir_version=10)
    add_table(model.graph.node[0], table, storage, file.parent)
    file.write_bytes(model.SerializeToString())
    return file
