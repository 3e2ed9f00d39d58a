"""Image models whose operators take constants, and inputs besides the image."""

from dataclasses import dataclass, field

import numpy as np
from onnx import helper, numpy_helper

from tests.support.onnx_models import tensor


@dataclass
class Sent:
    """An operand that comes with the request."""

    name: str
    value: np.ndarray


@dataclass
class Op:
    """A node without its first input. An operand is an array, a Sent, a value's name or None."""

    type: str
    operands: tuple = ()
    attributes: dict = field(default_factory=dict)
    domain: str = ""

    def __repr__(self):
        brief = [each.shape if np.size(each) > 12 else each for each in self.values()]
        return f"{self.type}({brief}, {self.attributes})"

    def values(self):
        return [each.value if isinstance(each, Sent) else each for each in self.operands]

    def sent(self):
        return {each.name: each.value for each in self.operands if isinstance(each, Sent)}


def op(op_type, *operands, domain="", **attributes):
    return Op(op_type, operands, attributes, domain)


def cast(dtype):
    return op("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def transpose(*perm):
    return op("Transpose", perm=list(perm))


def reshape(*sizes):
    return op("Reshape", np.int64(sizes))


def crop(starts, ends, axes, steps=None):
    return op("Slice", *np.int64([starts, ends, axes, steps or [1] * len(axes)]))


def resize_to(*sizes, **attributes):
    return op("Resize", None, None, np.int64(sizes), **attributes)


def resize_by(*scales, **attributes):
    return op("Resize", None, np.float32(scales), **attributes)


def to_nchw(rank=4):
    return transpose(0, rank - 1, *range(1, rank - 1))


def to_nhwc(rank=4):
    return transpose(0, *range(2, rank), 1)


def channels_last(x):
    return np.moveaxis(x, 1, -1)


def channels_first(x):
    return np.moveaxis(x, -1, 1)


class Graph:
    """Grows from the input X. A node is named after its type and position, as in Conv_1."""

    def __init__(self, dtype, shape):
        self.inputs = [tensor("X", dtype, shape)]
        self.types = {"X": np.dtype(dtype)}
        self.nodes = []
        self.constants = []

    def add(self, operator, source, target=None):
        name = f"{operator.type}_{len(self.nodes)}"
        target = target or f"after_{name}"
        inputs = [source, *map(self.operand_name, operator.operands)]
        self.nodes.append(
            helper.make_node(
                operator.type, inputs, [target], name, domain=operator.domain, **operator.attributes
            )
        )
        to = operator.attributes.get("to")
        self.types[target] = helper.tensor_dtype_to_np_dtype(to) if to else self.types[source]
        return target

    def extend(self, operators, source, target=None):
        for operator in operators[:-1]:
            source = self.add(operator, source)
        return self.add(operators[-1], source, target)

    def operand_name(self, operand):
        if operand is None or isinstance(operand, str):
            return operand or ""
        if isinstance(operand, Sent):
            self.inputs.append(
                tensor(operand.name, operand.value.dtype, [None] * operand.value.ndim)
            )
            return operand.name
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(operand), name))
        return name

    def model(self, outputs=("Y",), opset=22):
        ports = [tensor(name, self.types[name]) for name in outputs]
        graph = helper.make_graph(self.nodes, "graph", self.inputs, ports, self.constants)
        # com.ms.internal.nhwc shares its version numbers with the standard.
        domains = sorted({"", *(node.domain for node in self.nodes)})
        opsets = [helper.make_opsetid(d, 1 if d == "com.microsoft" else opset) for d in domains]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def model_of(operators, dtype, shape, opset=22):
    """The operators one after another, from X to Y."""
    graph = Graph(dtype, shape)
    graph.extend(operators, "X", "Y")
    return graph.model(opset=opset)


def load_operator(serve, layout, operator, like, opset=22, fixed_axes=()):
    """Serves the operator in that layout. The result takes and gives NCHW."""
    shape = [size if axis in fixed_axes else None for axis, size in enumerate(like.shape)]
    if layout == "NCHW":
        model = serve(model_of([operator], like.dtype, shape, opset))
        return lambda x, **sent: model.run({"X": x, **operator.sent(), **sent})["Y"]
    wrapped = [to_nchw(like.ndim), operator, to_nhwc(like.ndim)]
    model = serve(model_of(wrapped, like.dtype, [shape[0], *shape[2:], shape[1]], opset))
    return lambda x, **sent: channels_first(
        model.run({"X": channels_last(x), **operator.sent(), **sent})["Y"]
    )
