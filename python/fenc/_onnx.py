"""Writes an ONNX graph node by node, and loads the result."""

import json
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx import helper, numpy_helper

from fenc._local import Model, Placement, open_model
from fenc.errors import Error

Array = npt.NDArray[Any]
TEXT, INT64, FLOAT64 = np.dtype(object), np.dtype(np.int64), np.dtype(np.float64)
ML = "ai.onnx.ml"
OPSETS = {"": 20, ML: 4}
ON_CPU = Placement("cpu", None, None)

# What fenc sends for a null integer, once it sees that the model tests for this.
NULL_INTEGER = np.iinfo(np.int64).min

# Up to this many edges are compared one by one, which column fusion takes in. More are searched.
_MOST_TO_SCAN = 128


class Builder:
    def __init__(self, taken_names: Iterable[str]) -> None:
        self._taken = set(taken_names)
        self._inputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def unique(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def constant(self, value: Any, dtype: npt.DTypeLike | None = None) -> str:
        name = self.unique(f"constant_{len(self._constants)}")
        self._constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def add(self, op_type: str, *operands: str | float, domain: str = "", **attributes: Any) -> str:
        """An operand that is a number becomes an FP64 constant."""
        inputs = [x if isinstance(x, str) else self.constant(x, FLOAT64) for x in operands]
        name = self.unique(f"{op_type}_{len(self._nodes)}")
        self._nodes.append(
            helper.make_node(op_type, inputs, [name], name, domain=domain, **attributes)
        )
        return name

    def cast(self, tensor: str, dtype: npt.DTypeLike) -> str:
        return self.add("Cast", tensor, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def mark_nulls(self, integers: str) -> str:
        """An Imputer that changes nothing, but tells fenc what stands for null."""
        return self.add(
            "Imputer",
            integers,
            domain=ML,
            replaced_value_int64=NULL_INTEGER,
            imputed_value_int64s=[NULL_INTEGER],
        )

    def edges_reached(self, x: str, edges: Array) -> str:
        """How many rising edges each of `x`, of shape [N, 1], has reached. NaN reaches them all."""
        listed = self.constant(np.append(-np.inf, edges), edges.dtype)
        if len(edges) <= _MOST_TO_SCAN:
            reached = self.cast(self.add("Not", self.add("Less", x, listed)), INT64)
            return self.add("ArgMax", reached, axis=1, select_last_index=1)
        place, last = self.constant(0), self.constant(len(edges))
        for bit in reversed(range(len(edges).bit_length())):
            further = self.add("Min", self.add("Add", place, self.constant(1 << bit)), last)
            is_below = self.add("Less", x, self.add("Gather", listed, further))
            place = self.add("Where", is_below, place, further)
        return place


def load_proto(
    model: onnx.ModelProto,
    settings: dict[str, Any] | None = None,
    placement: Placement = ON_CPU,
    external_data: Mapping[str, Array] | None = None,
) -> Model:
    """The model takes its graph's name."""
    with tempfile.TemporaryDirectory(prefix="fenc-") as scratch:
        folder = Path(scratch, model.graph.name)
        folder.mkdir()
        for name, array in (external_data or {}).items():
            array.tofile(folder / name)
        (folder / "model.onnx").write_bytes(model.SerializeToString())
        if settings:  # JSON is YAML too.
            (folder / "fenc.yaml").write_text(json.dumps(settings, ensure_ascii=False), "utf-8")
        try:
            return open_model(folder, placement, is_scratch=True)
        except Error as error:
            raise type(error)(str(error).removeprefix(f"{folder}: ")) from None
