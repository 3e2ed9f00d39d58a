"""Builds small ONNX models."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike
from onnx import ModelProto, NodeProto, ValueInfoProto, helper, numpy_helper

from tests.support.inference import Array

# An operator's type and its attributes.
Operator = tuple[str, Mapping[str, int | str | Sequence[int]]]


def tensor(
    name: str, dtype: DTypeLike, shape: Sequence[int | str | None] | None = None
) -> ValueInfoProto:
    """A dimension that is not a number is free. With no shape, so is the rank."""
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element_type, shape)


def make_model(
    nodes: Sequence[NodeProto],
    inputs: Sequence[ValueInfoProto],
    outputs: Sequence[ValueInfoProto],
    ml_opset: int = 4,
) -> ModelProto:
    opsets = [helper.make_opsetid("", 22), helper.make_opsetid("ai.onnx.ml", ml_opset)]
    graph = helper.make_graph(nodes, "graph", inputs, outputs)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def label_encoder(
    source: str, target: str, keys: Array, values: Array, default: float
) -> NodeProto:
    """The node, and so its table in the metrics, is named after its output."""
    return helper.make_node(
        "LabelEncoder",
        [source],
        [target],
        name=target,
        domain="ai.onnx.ml",
        keys_tensor=numpy_helper.from_array(keys),
        values_tensor=numpy_helper.from_array(values),
        default_tensor=numpy_helper.from_array(np.array([default], values.dtype)),
    )


def between_transposes(operators: Sequence[Operator], rank: int = 4) -> list[Operator]:
    """ONNX's image operators are defined on NCHW, so this is how it spells NHWC ones."""
    return [
        ("Transpose", {"perm": [0, rank - 1, *range(1, rank - 1)]}),
        *operators,
        ("Transpose", {"perm": [0, *range(2, rank), 1]}),
    ]


def chain_model(operators: Sequence[Operator], dtype: DTypeLike, rank: int = 4) -> ModelProto:
    """The operators one after another, from the input X to the output Y."""
    values = ["X", *(f"value_{i}" for i in range(1, len(operators))), "Y"]
    nodes = []
    for (op_type, attributes), (source, target) in zip(operators, pairwise(values), strict=True):
        node = helper.make_node(op_type, [source], [target])
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        nodes.append(node)
    shape = [None] * rank
    return make_model(nodes, [tensor("X", dtype, shape)], [tensor("Y", dtype, shape)])
