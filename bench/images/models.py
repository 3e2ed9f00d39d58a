"""The image cases as ONNX models of NHWC input, in the shape that PyTorch's exporter gives them."""

from collections.abc import Sequence

import numpy as np
from onnx import GraphProto, ModelProto, helper, numpy_helper

from bench.common.tables import Array
from bench.images.cases import (
    CROP_COLUMNS,
    CROP_ROWS,
    DEVIATION,
    MEAN,
    RESIZE_CHAIN,
    UNSHUFFLE_CHAIN,
    Case,
)

OPSET = 18


class _Builder:
    """A graph in which each node reads the one before."""

    def __init__(self, case: Case) -> None:
        self._graph = GraphProto(name=case.operator)
        self._last = self.input("image", case.dtype, case.image)

    def input(self, name: str, dtype: str, image: Sequence[int]) -> str:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._graph.input.append(helper.make_tensor_value_info(name, element, ["N", *image]))
        return name

    def _name_of(self, operand: str | Array) -> str:
        if isinstance(operand, str):
            return operand
        name = f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(operand, name))
        return name

    def aside(self, operator: str, *operands: str | Array, **attributes: object) -> str:
        """Adds a node that the next one does not read by default."""
        name = f"{operator}_{len(self._graph.node)}"
        node = helper.make_node(operator, list(map(self._name_of, operands)), [name], name)
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        self._graph.node.append(node)
        return name

    def then(self, operator: str, *operands: str | Array, **attributes: object) -> None:
        self._last = self.aside(operator, self._last, *operands, **attributes)

    def resize(self, case: Case) -> None:
        batch_and_channels = self.aside("Shape", self._last, start=0, end=2)
        sizes = self.aside("Concat", batch_and_channels, np.array(case.resized), axis=0)
        self.then("Resize", "", "", sizes, **case.attributes)

    def model(self, dtype: str) -> ModelProto:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._graph.output.append(helper.make_tensor_value_info(self._last, element, [None] * 4))
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(self._graph, opset_imports=opsets, ir_version=10)


def _add_scaling(graph: _Builder) -> None:
    graph.then("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(np.float32)))
    graph.then("Div", np.array(255, np.float32))


def _add_normalisation(graph: _Builder) -> None:
    graph.then("Sub", np.array(MEAN, np.float32).reshape(1, 3, 1, 1))
    graph.then("Div", np.array(DEVIATION, np.float32).reshape(1, 3, 1, 1))


def _add_unshuffle_chain(graph: _Builder, case: Case) -> None:
    height, width, channels = case.image
    _add_scaling(graph)
    _add_normalisation(graph)
    graph.then("AveragePool", kernel_shape=[2, 2], strides=[2, 2], count_include_pad=1)
    graph.then("Reshape", np.array([-1, channels, height // 4, 2, width // 4, 2]))
    graph.then("Transpose", perm=[0, 1, 3, 5, 2, 4])
    graph.then("Reshape", np.array([-1, channels * 4, height // 4, width // 4]))


def _add_resize_chain(graph: _Builder, case: Case) -> None:
    _add_scaling(graph)
    graph.resize(case)
    for axis, crop in ((2, CROP_ROWS), (3, CROP_COLUMNS)):
        graph.then("Slice", *(np.array([number]) for number in (crop.start, crop.stop, axis, 1)))
    _add_normalisation(graph)


def make_model(case: Case) -> ModelProto:
    """The output is NHWC too, except the resize chain's, which is a network's NCHW input."""
    graph = _Builder(case)
    graph.then("Transpose", perm=[0, 3, 1, 2])
    if case.operator == UNSHUFFLE_CHAIN:
        _add_unshuffle_chain(graph, case)
    elif case.operator == RESIZE_CHAIN:
        _add_resize_chain(graph, case)
    elif case.operator == "Resize":
        graph.resize(case)
    elif case.operator == "GridSample":
        grid = graph.input("grid", case.dtype, [*case.image[:2], 2])
        graph.then("GridSample", grid, **case.attributes)
    else:
        weights = (each.astype(case.dtype) for each in case.weights)
        graph.then(case.operator, *weights, **case.attributes)
    if case.operator != RESIZE_CHAIN:
        graph.then("Transpose", perm=[0, 2, 3, 1])
    return graph.model(case.output_type)
