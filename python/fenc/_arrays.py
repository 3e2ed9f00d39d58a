"""What the native module asks of Python about arrays. Plain, contiguous ones never come here."""

import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from fenc import _native
from fenc.errors import InvalidInputError

_DLPACK_CPU = 1


class Port(NamedTuple):
    """An input or output. A size of -1 is each call's to choose, and no shape means any."""

    name: str
    datatype: str  # Such as "INT64", "FP32" or "BYTES".
    shape: tuple[int, ...] | None


class Texts(NamedTuple):
    """Strings in Arrow's layout, for `run`. Both arrays are on the host, or both on the GPU.

    String i is data[offsets[i] : offsets[i + 1]]. The offsets are int32, and the data uint8.

    >>> offsets, data = numpy.int32([0, 4, 8]), numpy.frombuffer(b"OsloBern", "u1")
    >>> model.run({"city": fenc.Texts(offsets, data)})
    {'city_index': array([ 1, -1])}
    """

    offsets: Any
    data: Any
    shape: tuple[int, ...] | None = None  # By default, one axis.


def ports_of(described: Iterable["_native.Port"]) -> list[Port]:
    return [
        Port(name, kind, None if shape is None else tuple(shape)) for name, kind, shape in described
    ]


def dtype_name(datatype: str) -> str:
    return datatype.lower().replace("fp", "float")


def _framework_of(tensor: Any) -> Any:
    if hasattr(tensor, "__array_namespace__"):
        return tensor.__array_namespace__()
    # For a subclass, the framework is that of its base.
    return sys.modules[type(tensor).__mro__[-2].__module__.partition(".")[0]]


def numbers_as(datatype: str, name: str, value: object) -> npt.NDArray[Any]:
    """Python's numbers have no width, so they take the model's, if whole ones stay as they are."""
    given = np.array(value, dtype=object)
    try:
        with np.errstate(over="raise"):
            array = given.astype(dtype_name(datatype))
    except (ArithmeticError, TypeError, ValueError) as error:
        raise InvalidInputError(f"input {name!r}: it cannot be {datatype}: {error}") from None
    for position, (before, after) in enumerate(
        zip(given.flat, array.ravel().tolist(), strict=True)
    ):
        number = before.item() if isinstance(before, np.generic) else before
        may_round = (
            isinstance(number, float) and array.dtype.kind == "f" and not number.is_integer()
        )
        if number != after and not may_round:
            raise InvalidInputError(
                f"input {name!r}: element {position} is {before!r}, which {datatype} cannot hold"
            )
    return array


def convert(model: _native.RowModel, name: str, value: Any) -> object:
    """The same elements, in a form that the native module reads."""
    if isinstance(value, pa.Array | pa.ChunkedArray):
        if value.null_count:
            raise InvalidInputError(f"input {name!r}: it has nulls; for those, use transform")
        value = np.asarray(value)
    if hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] != _DLPACK_CPU:
        if hasattr(value, "contiguous"):
            return value.contiguous()
        return _framework_of(value).asarray(value, order="C")
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        value = np.from_dlpack(value)
    if np.ma.is_masked(value):
        raise InvalidInputError(f"input {name!r}: it has masked elements; for nulls, use transform")
    datatype = next((kind for port, kind, _ in model.inputs if port == name), "BYTES")
    if datatype == "UINT8" and isinstance(value, bytes):  # A file, for a decoder.
        return np.frombuffer(value, np.uint8)
    is_plain = isinstance(value, list | tuple | int | float | str | bytes) and not isinstance(
        value, np.generic
    )
    # NumPy's own strings would lose the zero bytes at their ends.
    array = np.asarray(value, dtype=object if is_plain else None)
    if array.dtype == object and datatype != "BYTES":
        return numbers_as(datatype, name, array)
    if array.dtype.kind in "SUT":
        return array.astype(object, order="C")
    return np.require(array, array.dtype.newbyteorder("="), ["C_CONTIGUOUS", "ALIGNED"])


def allocate(example: Any, shape: tuple[int, ...], datatype: str) -> object:
    """An array of the same framework as `example`, on its GPU."""
    framework = _framework_of(example)
    if framework.__name__.startswith("cupy"):
        with example.device:
            return framework.empty(shape, dtype_name(datatype))
    return framework.empty(
        shape, dtype=getattr(framework, dtype_name(datatype)), device=example.device
    )
