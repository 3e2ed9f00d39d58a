"""Changes the tables of a saved model, and so of every server that follows its folder."""

import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from fenc import _native
from fenc._arrays import dtype_name, numbers_as
from fenc.errors import Error, InvalidInputError

Array = npt.NDArray[Any]


class Changes(NamedTuple):
    """What an update does to one table. The fields are as for `update`."""

    table: str | None = None
    set: Mapping[Any, Any] | tuple[Any, Any] | None = None
    delete: Iterable[Any] | None = None


def as_datatype(datatype: str, name: str, given: Any) -> Array:
    """Nothing changes on the way, but that a fraction may round to a float's precision."""
    if isinstance(given, str | bytes):
        raise InvalidInputError(f"{name} is one string; give a list")
    if isinstance(given, pa.Array | pa.ChunkedArray) and given.null_count:
        raise InvalidInputError(f"{name} has nulls; drop them, or fill them in")
    # NumPy's own strings would lose the zero bytes at their ends.
    array = np.asarray(given) if hasattr(given, "__array__") else np.array(list(given), object)
    if datatype == "BYTES":
        return array.astype(object, order="C")
    if array.dtype == object and array.ndim == 1 and array.size and np.ndim(array[0]) == 1:
        array = np.array([list(vector) for vector in array], object)
    wanted = np.dtype(dtype_name(datatype))
    if array.dtype.kind in "iuf":
        with np.errstate(invalid="ignore", over="ignore"):
            cast = array.astype(wanted, order="C")
            same = (cast.astype(array.dtype) == array) & ((cast < 0) == (array < 0))
        if array.dtype.kind == wanted.kind == "f":
            same |= (np.isfinite(cast) == np.isfinite(array)) & (array != np.trunc(array))
        if same.all():
            return cast
    return numbers_as(datatype, name, array)  # It says which element is at fault.


def as_vectors(datatype: str, name: str, given: Any) -> Array:
    """Unlike keys, these always round."""
    try:
        rows = given if getattr(given, "ndim", 1) == 2 else [np.asarray(row) for row in given]
        with np.errstate(over="raise"):
            return np.ascontiguousarray(rows, dtype_name(datatype))
    except (ArithmeticError, TypeError, ValueError) as error:
        raise InvalidInputError(
            f"{name} are not {datatype} vectors of one length: {error}"
        ) from None


def _arrays_of(writer: _native.UpdateWriter, changes: Changes) -> tuple[str, dict[str, Array]]:
    name, key_type, value_type, shape = writer.table(changes.table)
    pairs = {} if changes.set is None else changes.set
    if hasattr(pairs, "items") and not isinstance(pairs, Mapping):  # A pandas Series.
        pairs = (pairs.index, pairs)
    if not isinstance(pairs, Mapping) and not (isinstance(pairs, tuple) and len(pairs) == 2):
        raise TypeError("set= takes a mapping, or a tuple of keys and values")
    keys, values = (pairs.keys(), pairs.values()) if isinstance(pairs, Mapping) else pairs

    def as_keys(part: str, given: Any) -> Array:
        array = as_datatype(key_type, part, given)
        return array.view(np.int64) if key_type == "UINT64" else array

    converted = (as_vectors if shape else as_datatype)(value_type, "values", values)
    return name, {
        "keys": as_keys("keys", keys),
        "values": converted.reshape(0, *shape) if len(converted) == 0 else converted,
        "deleted": as_keys("delete", () if changes.delete is None else changes.delete),
    }


def write(writer: _native.UpdateWriter, changes: Iterable[Changes], after: str | None) -> int:
    number = writer.write([_arrays_of(writer, each) for each in changes], after)
    try:
        writer.compact_if_due()
    except Error as error:
        warnings.warn(f"update {number} is stored, but compaction failed: {error}", stacklevel=3)
    return number


def update(
    path: str | os.PathLike[str],
    *several: Changes,
    table: str | None = None,
    set: Mapping[Any, Any] | tuple[Any, Any] | None = None,
    delete: Iterable[Any] | None = None,
) -> int:
    """Sets and deletes keys of a saved model's table. Gives the update's number once it is stored.

    `path` is as for `load`. `set` is a mapping, or a tuple of the keys and their values. `table`
    may be left out if the model has only one. To change several tables in one update, list a
    `Changes` for each. A model that is already loaded in this process stays as it is.

    >>> fenc.update(model.save("growing/cities"), set={"Bern": 7}, delete=["Oslo"])
    1
    >>> fenc.load("growing/cities").run({"city": ["Bern", "Oslo"]})
    {'city_index': array([ 7, -1])}
    """
    if not all(isinstance(each, Changes) for each in several):
        raise TypeError(
            "after the path, give set= and delete= by name, or a Changes for each table"
        )
    one = [] if set is None and delete is None else [Changes(table, set, delete)]
    if not one and not several:
        raise InvalidInputError("there is nothing to change; give set= or delete=")
    return write(_native.UpdateWriter(os.fsencode(path)), [*several, *one], None)


def compact(path: str | os.PathLike[str]) -> None:
    """Folds a model's updates into its ONNX file now. `update` does so once they have grown."""
    _native.UpdateWriter(os.fsencode(path)).compact()
