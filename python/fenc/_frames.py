"""Takes columns out of pandas, Polars and Arrow frames, and makes the same kind from the outputs.

Every column crosses as an Arrow array, so no cell becomes a Python object.
"""

import sys
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from fenc import _native
from fenc.errors import InvalidInputError

Labels = Iterable[Hashable] | None


class _Frame(Protocol):
    def labels(self) -> Sequence[Hashable]: ...

    def columns(self, labels: list[Hashable]) -> list[object]: ...

    def beside(self, keep: list[Hashable], outputs: _native.OutputFrame) -> object:
        """The kept columns, and then the outputs."""


class _Pandas:
    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def labels(self) -> Sequence[Hashable]:
        labels: list[Hashable] = self._frame.columns.tolist()
        return labels

    def columns(self, labels: list[Hashable]) -> list[object]:
        # Taking every column in order costs half as much for each as taking one by its label.
        is_most = 2 * len(labels) > self._frame.shape[1]
        series = dict(self._frame.items()) if is_most else self._frame
        return [self._to_arrow(label, series[label]) for label in labels]

    @staticmethod
    def _to_arrow(label: Hashable, series: Any) -> object:
        pandas, dtype = sys.modules["pandas"], series.dtype
        try:
            if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
                # Not from_pandas, which would search it for NaN.
                return pa.array(np.asarray(series.to_numpy(), dtype.newbyteorder("=")))
            if isinstance(dtype, pandas.CategoricalDtype):
                # Nor here, where it would pass over the codes twice, slowly.
                codes, values = series.array.codes, pa.array(dtype.categories, from_pandas=True)
                nulls = codes < 0 if codes.min(initial=0) < 0 else None
                if isinstance(values, pa.ChunkedArray):
                    values = values.combine_chunks()
                return pa.DictionaryArray.from_arrays(codes, values, mask=nulls, safe=False)
            if isinstance(dtype, pandas.SparseDtype):
                return _Pandas._to_arrow(label, series.sparse.to_dense())
            kind = pandas.api.types.infer_dtype(series) if dtype == np.object_ else None
            if kind in ("integer", "mixed-integer-float"):
                # pyarrow would take no integer past 2^63, or wrap a NumPy one among floats.
                cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in series]
                is_large = kind == "integer" and series.dropna().max() >= 2**63
                return pa.array(cells, pa.uint64() if is_large else None, from_pandas=True)
            return pa.array(series, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError, UnicodeError) as error:
            raise InvalidInputError(f"column {label!r} has no one type: {error}") from None

    def beside(self, keep: list[Hashable], outputs: _native.OutputFrame) -> object:
        pandas, index = sys.modules["pandas"], self._frame.index
        # By position, as a list of True and False would choose rows.
        places = {label: i for i, label in enumerate(self.labels() if keep else ())}
        parts = [self._frame.iloc[:, [places[label] for label in keep]]] if keep else []
        for names, block in outputs.blocks():
            if block is None:
                parts.append(pa.record_batch(outputs).select(names).to_pandas().set_axis(index))
            else:
                parts.append(pandas.DataFrame(block.T, index, names, copy=False))
        return parts[0] if len(parts) == 1 else pandas.concat(parts, axis=1)


class _Polars:
    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def labels(self) -> Sequence[Hashable]:
        return list(self._frame.columns)

    def columns(self, labels: list[Hashable]) -> list[object]:
        found = [self._frame.get_column(label) for label in labels]
        for series in found:
            if series.dtype.is_object():  # Polars would hand over their addresses, as bytes.
                raise InvalidInputError(f"column {series.name!r} holds Python objects; cast it")
        return found

    def beside(self, keep: list[Hashable], outputs: _native.OutputFrame) -> object:
        polars = sys.modules["polars"]
        made = polars.DataFrame(outputs)
        return polars.DataFrame([*map(self._frame.get_column, keep), *made]) if keep else made


class _Arrow:
    def __init__(self, table: pa.Table | pa.RecordBatch) -> None:
        self._table = table

    def labels(self) -> Sequence[Hashable]:
        return list(self._table.schema.names)

    def columns(self, labels: list[Hashable]) -> list[object]:
        return [self._table.column(label) for label in labels]

    def beside(self, keep: list[Hashable], outputs: _native.OutputFrame) -> object:
        kept, made = self._table.select(keep), pa.record_batch(outputs)
        schema = pa.schema([*kept.schema, *made.schema])
        return type(self._table).from_arrays([*kept.columns, *made.columns], schema=schema)


def open_frame(frame: object) -> _Frame:
    # A library that has not been imported cannot have made the frame.
    if (pandas := sys.modules.get("pandas")) and isinstance(frame, pandas.DataFrame):
        return _Pandas(frame)
    if (polars := sys.modules.get("polars")) and isinstance(frame, polars.DataFrame):
        return _Polars(frame)
    if isinstance(frame, pa.Table | pa.RecordBatch):
        return _Arrow(frame)
    if hasattr(frame, "__arrow_c_stream__") and not hasattr(frame, "dtype"):  # That is a series.
        return _Arrow(pa.table(frame))
    raise TypeError(
        f"transform takes a pandas, Polars or Arrow frame, not {type(frame).__name__}; collect a"
        " lazy frame first, and for arrays use run"
    )


def listed(labels: Labels) -> list[Any]:
    """One name alone is not a list of its letters."""
    if labels is None:
        return []
    return [labels] if isinstance(labels, str) else list(labels)


def check_present(wanted: list[Hashable], frame: _Frame, advice: str) -> None:
    counts = Counter(frame.labels() if wanted else ())
    if lacking := [label for label in wanted if counts[label] == 0]:
        raise InvalidInputError(
            f"the frame has no column {_some(lacking)} among {_some(list(counts))}; {advice}"
        )
    if repeated := [label for label in wanted if counts[label] > 1]:
        raise InvalidInputError(f"the frame has several columns called {_some(repeated)}")


def _some(labels: list[Hashable]) -> str:
    more = f" and {len(labels) - 10} more" if len(labels) > 10 else ""
    return ", ".join(map(repr, labels[:10])) + more


class Transform:
    """One frame and what is asked of it. It may be tried on several models."""

    def __init__(
        self, frame: object, keep: Labels, columns: Labels, outputs: Labels, rounds: bool
    ) -> None:
        if isinstance(columns, Mapping | Set):
            raise TypeError("columns= takes a list, in the order of input_columns()")
        self._frame = open_frame(frame)
        self._keep = list(dict.fromkeys(listed(keep)))
        self._columns = listed(columns)
        self._outputs = listed(outputs)
        self._rounds = rounds
        check_present(self._keep, self._frame, "correct keep=")

    def by(self, model: _native.RowModel) -> Any:
        named = [str(label) for label in self._columns]
        names = model.input_columns(named)
        labels: list[Hashable] = self._columns or list(names)
        check_present(labels, self._frame, "name them as the model does, or pass columns=")
        arrays = self._frame.columns(labels)
        outputs = model.transform(arrays, named, self._outputs, self._rounds)
        if self._keep:
            made = {name for names, _ in outputs.blocks() for name in names}
            if both := [label for label in self._keep if label in made]:
                raise InvalidInputError(
                    f"keep= has {_some(both)}, which is also an output's column; rename one"
                )
        return self._frame.beside(self._keep, outputs)
