"""The user's sample: the model's inputs, and the rows that are made up from it."""

import importlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from fenc._onnx import FLOAT64, INT64, TEXT, Array
from fenc._sklearn.encoders import unknown_to
from fenc._sklearn.graph import Column, Columns, Graph
from fenc.errors import ExportError

# Of a column's categories. A table comes from the encoder itself, so a part of it is enough.
_MAX_TELLING_VALUES = 1000
_INVENTED_ROWS = 8


def _plain(values: pd.Series) -> pd.Series:
    """A categorical's own values."""
    if isinstance(values.dtype, pd.ArrowDtype) and pa.types.is_dictionary(
        values.dtype.pyarrow_dtype
    ):
        return values.astype(pd.ArrowDtype(values.dtype.pyarrow_dtype.value_type))
    if isinstance(values.dtype, pd.CategoricalDtype):
        return pd.Series(np.asarray(values), index=values.index)
    return values


def _type_of(values: pd.Series) -> np.dtype[Any] | str:
    """Or else what it holds, such as "datetime64"."""
    is_categorical = isinstance(values.dtype, pd.CategoricalDtype)
    dtype = values.dtype.categories.dtype if is_categorical else _plain(values).dtype
    is_nullable = not isinstance(dtype, np.dtype)
    dtype = getattr(dtype, "numpy_dtype", dtype)
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype == np.float16 else dtype)
    # Only INT64 can carry a null.
    if dtype in (np.bool_, np.uint64) and (
        not is_nullable or (values.dropna().astype(float) >= 2**63).any()
    ):
        return np.dtype(np.bool_ if dtype.kind == "b" else np.uint64)
    if dtype.kind in "iub":
        return INT64
    kind = str(pd.api.types.infer_dtype(_plain(values).dropna()))
    types = {"string": TEXT, "empty": TEXT, "integer": INT64, "boolean": INT64}
    return (types | {"floating": FLOAT64, "mixed-integer-float": FLOAT64}).get(kind, kind)


def _holds(dtype: np.dtype[Any], kind: str, number: Any) -> bool:
    """Whether a column has room for it. `kind` is that of its input."""
    if kind == "f":
        return bool(np.isfinite(number))
    limits = np.iinfo(dtype if dtype.kind in "iu" else np.int64)
    return bool(limits.min < number <= limits.max and number == int(number))


class Sample:
    """Kept as a pandas frame. An array is one input, X, and a frame has one for each column."""

    def __init__(self, fitted: Any, given: Any) -> None:
        self._library = type(given).__module__.partition(".")[0]
        if self._library in ("polars", "pyarrow") and hasattr(given, "to_pandas"):
            table = given.to_arrow() if self._library == "polars" else given
            given = table.to_pandas(types_mapper=pd.ArrowDtype)
        self._is_array = not isinstance(given, pd.DataFrame)
        if self._is_array:
            given = given.toarray() if sparse.issparse(given) else np.asarray(given)
        if given.ndim != 2 or len(given) == 0:
            raise ExportError("the sample must be a frame or a two-dimensional array, with rows")
        frame = (
            pd.DataFrame(given, dtype=TEXT if given.dtype.kind in "OSU" else None)
            if self._is_array
            else given
        )
        names = None if self._is_array else getattr(fitted, "feature_names_in_", None)
        if names is not None:
            if lacking := [name for name in names if name not in frame]:
                raise ExportError(f"the sample has no column {lacking[0]!r}, which training had")
            frame = frame[list(names)]
        self.frame: pd.DataFrame = frame.reset_index(drop=True)
        self.labels = [str(label) for label in frame]
        if self._is_array:
            self.labels = [f"X[{position}]" for position in frame] if frame.shape[1] > 1 else ["X"]
        if len(set(self.labels)) < len(self.labels):
            raise ExportError("two of the sample's columns have the same name")
        self._keys = dict(zip(self.labels, frame, strict=True))
        self._types = {label: _type_of(frame[key]) for label, key in self._keys.items()}
        if self._is_array and len(set(self._types.values())) > 1:
            raise ExportError("the sample's columns differ in type; fit on a frame, and give one")
        # Columns whose null was None in training. It counts where the sample shows no null.
        self.trained_with_none: set[str] = set()

    def for_sklearn(self, rows: pd.DataFrame) -> Any:
        """As the user holds them, since scikit-learn reads each library's nulls in its own way."""
        if self._is_array:
            return rows.to_numpy(copy=True)
        if self._library not in ("polars", "pyarrow"):
            return rows.copy()
        table = pa.Table.from_pandas(rows, preserve_index=False)
        return (
            table
            if self._library == "pyarrow"
            else importlib.import_module("polars").from_arrow(table)
        )

    def start_graph(self) -> tuple[Graph, Columns]:
        width = len(self.labels) if self._is_array else 1
        graph, columns = Graph(["X"] if self._is_array else self.labels), []
        for position, (label, kind) in enumerate(self._types.items()):
            name = "X" if self._is_array else label
            dtype = TEXT if isinstance(kind, str) else kind
            if position % width == 0:
                graph.add_input(name, dtype, width)
            if isinstance(kind, str):
                graph.unusable[label] = (
                    f"column {label!r} holds {kind} values; fenc takes numbers and text"
                )
            facts = {"may_be_null": dtype in (INT64, TEXT), "null": self._null_of(label)}
            columns.append(Column(name, dtype, position % width, width, label, True, **facts))
        return graph, columns

    def _null_of(self, label: str) -> Any:
        values = self.frame[self._keys[label]]
        nulls = values[values.isna()]
        if self._library in ("polars", "pyarrow") or len(nulls) == 0:
            return None if label in self.trained_with_none or self._library == "polars" else np.nan
        return None if nulls.iloc[0] is None else np.nan

    def made_up(self, graph: Graph, used: list[str], nullable: list[str]) -> Iterator[pd.DataFrame]:
        """Copies of the sample's fullest row. Each one's index names the column that is changed."""
        yield self._changed(
            {label: self._values_for(label, graph.telling_values[label]) for label in used}
        )
        if self._is_array and self.frame.dtypes.iloc[0].kind in "iu":
            return  # It cannot hold a null.
        # pandas makes floats of plain integers to hold a null, which would round the IDs beside it.
        apart = [
            label for label in nullable if self._types[label] == INT64 and self._is_large(label)
        ]
        for labels in (
            [label for label in nullable if label not in apart],
            *([each] for each in apart),
        ):
            if labels:
                yield self._changed(
                    {label: np.array([self._null_of(label)], TEXT) for label in labels}
                )

    def invented(self, graph: Graph, used: list[str]) -> pd.DataFrame:
        """Rows whose used columns take nothing from the sample, so that they may be stored."""
        rows = self.frame.iloc[[self.frame.notna().sum(axis=1).argmax()] * _INVENTED_ROWS]
        cells, random = dict(rows.reset_index(drop=True)), np.random.default_rng(0)
        for label in used:
            plain, kind = _plain(cells[self._keys[label]]), np.dtype(self._types[label]).kind
            # These are the model's own keys and edges.
            known = np.concatenate([np.array([], TEXT), *graph.telling_values[label]], dtype=TEXT)
            known = known[~pd.isna(known)]
            others = np.array([unknown_to(known)] if kind == "O" else [0, 1, 3, 20, 100], TEXT)
            if pd.api.types.infer_dtype(plain) == "boolean" or plain.dtype.kind == "b":
                known = others = np.array([False, True])
            elif kind != "O":
                own = getattr(plain.dtype, "numpy_dtype", plain.dtype)
                known = np.array([x for x in known if _holds(own, kind, x)], TEXT)
            values = random.choice(known if len(known) else others, _INVENTED_ROWS)
            values[-1] = others[-1]
            cells[self._keys[label]] = pd.Series(values.tolist(), dtype=plain.dtype)
        return pd.DataFrame(cells)

    def _is_large(self, label: str) -> bool:
        return bool(
            (_plain(self.frame[self._keys[label]]).dropna().astype(float).abs() >= 2**24).any()
        )

    def _changed(self, changes: dict[str, Array]) -> pd.DataFrame:
        index = np.repeat(list(changes), [len(values) for values in changes.values()])
        fullest = self.frame.notna().sum(axis=1).argmax()
        rows, first = dict(self.frame.iloc[[fullest] * len(index)].reset_index(drop=True)), 0
        for label, values in changes.items():
            plain = _plain(rows[self._keys[label]])
            cells, dtype = plain.to_numpy(TEXT, copy=True), plain.dtype
            cells[first : first + len(values)] = values.tolist()
            first += len(values)
            if isinstance(dtype, np.dtype) and dtype.kind in "iu" and pd.isna(values).any():
                dtype = FLOAT64
            elif values[0] is None and not isinstance(dtype, pd.ArrowDtype):
                dtype = TEXT
            rows[self._keys[label]] = pd.Series(cells, dtype=dtype)
        frame = pd.DataFrame(rows)
        if self._is_array:  # It has one type throughout.
            frame = pd.DataFrame(array := frame.to_numpy(), dtype=array.dtype)
        return frame.set_axis(index)

    def _values_for(self, label: str, telling: list[Array]) -> Array:
        plain, dtype = _plain(self.frame[self._keys[label]]), np.dtype(self._types[label])
        known = [each[:: len(each) // _MAX_TELLING_VALUES + 1] for each in telling]
        if dtype == TEXT:
            keys = np.concatenate([np.array([], TEXT), *telling])
            return np.concatenate([*known, np.array([unknown_to(keys), "", "é"], TEXT)])
        if pd.api.types.infer_dtype(plain) == "boolean" or plain.dtype.kind == "b":
            return np.array([False, True])
        numbers = plain.dropna().to_numpy(FLOAT64)
        low, high = np.percentile(np.append(numbers[np.isfinite(numbers)], 0), [0, 100])
        others = [0, 1, -1, 2.9, 1e-9, 1000, low - 1, high + 1, 1000 * (low - 1), 1000 * (high + 1)]
        others += np.linspace(low, high, 24)[1:-1].tolist()
        if dtype.kind == "f":
            return np.concatenate([*known, others]).astype(dtype)
        own = getattr(plain.dtype, "numpy_dtype", plain.dtype)
        limits = np.iinfo(own if own.kind in "iu" else dtype)
        finite = [x for each in known for x in each.tolist() if np.isfinite(x)] + others
        around = {int(x) + step for x in finite for step in (-1, 0, 1)}
        least, most = max(limits.min, -(2**63) + 1), min(limits.max, np.iinfo(dtype).max)
        return np.array(sorted(x for x in around if least <= x <= most), limits.dtype)
