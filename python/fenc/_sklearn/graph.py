"""An ONNX graph that is built column by column, each in the type that scikit-learn has it in."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx import helper, numpy_helper

from fenc._local import Model, Placement
from fenc._onnx import (
    FLOAT64,
    INT64,
    ML,
    NULL_INTEGER,
    ON_CPU,
    OPSETS,
    TEXT,
    Array,
    Builder,
    load_proto,
)
from fenc.errors import ExportError

# What fenc sends for a null text, once it sees that the model tests for this.
NULL_TEXT = "nan"


class Refusal(Exception):  # noqa: N818
    """A step cannot be exported. `steps` adds its name."""


@dataclass(frozen=True)
class Column:
    """One column of a tensor of shape [N, width]."""

    tensor: str
    dtype: np.dtype[Any]
    position: int = 0
    width: int = 1
    label: str | None = None  # The input column that it is computed from, if there is just one.
    is_raw: bool = False  # It has that input's own numbers, but perhaps for the missing ones.
    may_be_null: bool = False  # For integers and text. Floats have NaN.
    null: Any = np.nan  # What scikit-learn has for a null: NaN, None, or an imputer's word.
    is_exact: bool = True  # It has had no arithmetic, whose last bits may differ.
    # If it is a rising function of an earlier column: that, and the function as NumPy computes it.
    source: "tuple[Column, Callable[[Array], Array]] | None" = None


Columns = list[Column]


class Graph(Builder):
    def __init__(self, input_names: Iterable[str]) -> None:
        super().__init__(input_names)
        self._made: dict[tuple[Any, ...], str] = {}
        self._strict: dict[str, str] = {}  # The feature of each lookup that refuses unknown keys.
        # By input column: the values at which a step's result jumps, and the keys that it knows.
        self.telling_values: dict[str, list[Array]] = defaultdict(list)
        self.unusable: dict[str, str] = {}  # Input columns of no type that fenc takes, and why.
        self.trained_with_none: set[str] = set()  # Those in which a step knows None as the null.

    def check_usable(self, columns: Columns) -> None:
        for column in columns:
            if column.label in self.unusable:
                raise ExportError(self.unusable[column.label])

    def add_input(self, name: str, dtype: np.dtype[Any], width: int) -> None:
        code = helper.np_dtype_to_tensor_dtype(dtype)
        self._inputs.append(helper.make_tensor_value_info(name, code, ["N", width]))

    def _once(self, key: tuple[Any, ...], make: Callable[[], str]) -> str:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def inline(self, model: onnx.ModelProto, given: str) -> str:
        """Adds a model of one input, in the graph's opsets, and gives its last output."""
        graph = onnx.compose.add_prefix(model, self.unique(f"step_{len(self._nodes)}/")).graph
        self._nodes.append(helper.make_node("Identity", [given], [graph.input[0].name]))
        self._nodes += graph.node
        self._constants += graph.initializer
        return str(graph.output[-1].name)

    def matrix(self, columns: Sequence[Column]) -> str:
        """The columns, which are of one type, as one tensor."""
        parts = [
            self._picked(tensor, width, tuple(column.position for column in run))
            for (tensor, width), run in groupby(columns, lambda each: (each.tensor, each.width))
        ]
        return parts[0] if len(parts) == 1 else self.add("Concat", *parts, axis=1)

    def _picked(self, tensor: str, width: int, positions: tuple[int, ...]) -> str:
        if len(positions) == width and positions == tuple(range(width)):
            return tensor
        return self._once(
            (tensor, positions),
            lambda: self.add("Gather", tensor, self.constant(positions, INT64), axis=1),
        )

    def value(self, column: Column) -> str:
        return self.matrix([column])

    def marked(self, column: Column) -> str:
        key = ("marked", column.tensor, column.position)
        return self._once(key, lambda: self.mark_nulls(self.value(column)))

    def is_null(self, column: Column) -> str:
        if column.dtype.kind == "f":
            return self.add("IsNaN", self.value(column))
        if column.dtype == TEXT:
            return self.add("Equal", self.value(column), self.constant(NULL_TEXT, TEXT))
        if not column.may_be_null:
            return self.is_null(self.as_type(column, FLOAT64))
        return self.add("Equal", self.marked(column), self.constant(NULL_INTEGER, INT64))

    def as_type(self, column: Column, dtype: npt.DTypeLike) -> Column:
        dtype = np.dtype(dtype)
        if column.dtype == dtype:
            return column
        if TEXT in (column.dtype, dtype):
            raise Refusal(f"it converts {describe(column)} between text and numbers")
        source = column.source and (column.source[0], _then_cast(column.source[1], dtype))
        if column.may_be_null and dtype.kind == "f":
            numbers = self.cast(self.marked(column), dtype)
            tensor = self.add("Where", self.is_null(column), self.constant(np.nan, dtype), numbers)
            return replace(holding(column, tensor), dtype=dtype, may_be_null=False)
        tensor = self._once((column.tensor, dtype), lambda: self.cast(column.tensor, dtype))
        return replace(column, tensor=tensor, dtype=dtype, may_be_null=False, source=source)

    def as_floats(self, column: Column) -> Column:
        return column if column.dtype.kind == "f" else self.as_type(column, FLOAT64)

    def load(
        self,
        columns: Columns,
        names: list[str] | None,
        placement: Placement = ON_CPU,
        metadata: dict[str, str] | None = None,
    ) -> Model:
        """Neighbouring columns of one type are one output. The graph is left as it was."""
        nodes_before, taken_before = len(self._nodes), set(self._taken)
        made_before = dict(self._made)
        runs = [list(run) for _, run in groupby(columns, lambda column: column.dtype)]
        outputs, metadata, first = [], dict(metadata or {}), 0
        for number, run in enumerate(runs):
            name = self.unique("features" if len(runs) == 1 else f"features_{number}")
            self._nodes.append(helper.make_node("Identity", [self.matrix(run)], [name]))
            code = helper.np_dtype_to_tensor_dtype(run[0].dtype)
            outputs.append(helper.make_tensor_value_info(name, code, ["N", len(run)]))
            if names is not None:
                metadata[f"fenc.columns.{name}"] = json.dumps(names[first : first + len(run)])
            first += len(run)
        nodes, needed = _needed(self._nodes, {output.name for output in outputs})
        del self._nodes[nodes_before:]
        self._taken, self._made = taken_before, made_before

        inputs = [port for port in self._inputs if port.name in needed]
        constants = [constant for constant in self._constants if constant.name in needed]
        model = helper.make_model(
            helper.make_graph(nodes, "sklearn", inputs, outputs, constants),
            ir_version=9,
            opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
            producer_name="fenc",
        )
        helper.set_model_props(model, metadata)
        strict = {label: "error" for tensor, label in self._strict.items() if tensor in needed}
        return load_proto(model, {"unknown_keys": strict} if strict else None, placement)

    def look_up(
        self, column: Column, keys: Array, values: Array, default: Any, strict: bool
    ) -> str:
        tensor = self.add(
            "LabelEncoder",
            self.value(column),
            domain=ML,
            keys_tensor=numpy_helper.from_array(keys),
            values_tensor=numpy_helper.from_array(values),
            default_tensor=numpy_helper.from_array(np.array([default], values.dtype)),
        )
        if strict:
            if column.label is None:
                raise Refusal("it refuses unknown keys in a column that mixes several inputs")
            self._strict[tensor] = column.label
        return tensor


def _then_cast(
    function: Callable[[Array], Array], dtype: np.dtype[Any]
) -> Callable[[Array], Array]:
    return lambda values: function(values).astype(dtype)


def _needed(nodes: list[onnx.NodeProto], needed: set[str]) -> tuple[list[onnx.NodeProto], set[str]]:
    kept = []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.output):
            kept.append(node)
            needed.update(node.input)
    return kept[::-1], needed


def holding(column: Column, tensor: str) -> Column:
    """The same column, now that it is all of this tensor."""
    return replace(column, tensor=tensor, position=0, width=1)


def columns_of(tensor: str, dtype: npt.DTypeLike, width: int, **facts: Any) -> Columns:
    return [Column(tensor, np.dtype(dtype), position, width, **facts) for position in range(width)]


def describe(column: Column) -> str:
    return "a computed column" if column.label is None else f"column {column.label!r}"
