"""Writes a recipe as a standard ONNX model: a SequenceMap over the files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto, helper, numpy_helper

from fenc._recipe import (
    Arithmetic,
    CentreCrop,
    Exactly,
    Letterbox,
    Recipe,
    Resize,
    ShorterSide,
    Size,
    Within,
)
from fenc.errors import ExportError

_OPSET = 20  # The first with ImageDecoder.
_BOTH_AXES = [0, 1]  # Of an image whose channels are last.
ELEMENT_TYPES = {
    "float32": TensorProto.FLOAT,
    "float16": TensorProto.FLOAT16,
    "bfloat16": TensorProto.BFLOAT16,
    "uint8": TensorProto.UINT8,
}

Port = tuple[str, int, Sequence[int | str]]  # A value, its element type and its shape.


@dataclass(frozen=True)
class Form:
    """Of the output."""

    channels_last: bool
    bgr: bool
    dtype: str


class _Graph:
    """Values are names. Python's integers become INT64 constants, and its floats FP64."""

    def __init__(self, name: str, numbers: Iterator[int]) -> None:
        self.proto = GraphProto(name=name)
        self._numbers = numbers

    def name(self, stem: str) -> str:
        return f"{stem}_{next(self._numbers)}"

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        name = self.name(operator.lower())
        inputs = [self._value_of(operand) for operand in operands]
        self.proto.node.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def _value_of(self, operand: Any) -> str:
        if isinstance(operand, str):
            return operand
        constant = numpy_helper.from_array(np.asarray(operand), self.name("constant"))
        self.proto.initializer.append(constant)
        return str(constant.name)

    def size_of(self, image: str) -> str:
        return self("Shape", image, end=2)

    def floats(self, integers: str) -> str:
        return self("Cast", integers, to=TensorProto.DOUBLE)

    def integers(self, floats: str) -> str:
        """Rounded towards zero."""
        return self("Cast", floats, to=TensorProto.INT64)

    def add_output(self, port: Port, name: str | None = None) -> None:
        value, element_type, shape = port
        if name is not None:
            self.proto.node.append(helper.make_node("Identity", [value], [name], name))
        self.proto.output.append(helper.make_tensor_value_info(name or value, element_type, shape))

    def map(self, body: "_Graph", *inputs: str) -> list[str]:
        outputs = [self.name("sequence") for _ in body.proto.output]
        name = body.proto.name
        self.proto.node.append(
            helper.make_node("SequenceMap", inputs, outputs, name, body=body.proto)
        )
        return outputs

    def stack(self, sequence: str) -> str:
        return self("ConcatFromSequence", sequence, axis=0, new_axis=1)


def _size_for(graph: _Graph, image: str, target: Exactly | ShorterSide | Within) -> Any:
    """Each takes its library's own steps, as another order would round another way."""
    if isinstance(target, Exactly):
        return target.size
    size = graph.size_of(image)
    if isinstance(target, Within):
        sides = graph.floats(size)
        scale = graph("ReduceMin", graph("Div", np.array(target.size, float), sides))
        return graph.integers(graph("Mul", sides, scale))
    shorter = graph("ReduceMin", size)
    usual = graph("Div", graph("Mul", size, target.size), shorter)
    if target.longest is None:
        return usual
    if target.library == "torchvision":
        longer = graph("ReduceMax", usual)
        return graph("Min", usual, graph("Div", graph("Mul", usual, target.longest), longer))
    sides, short = graph.floats(size), graph.floats(shorter)
    long = graph("ReduceMax", sides)
    stretched = graph("Mul", graph("Div", long, short), float(target.size))
    exact_short = graph("Div", graph("Mul", short, float(target.longest)), long)
    new_short = graph("Round", exact_short)
    new_long = graph("Div", graph("Mul", exact_short, sides), short)
    held = graph("Where", graph("Equal", sides, short), new_short, new_long)
    # A picture whose shorter side is right already is left alone.
    held = graph.integers(graph("Where", graph("Equal", new_short, short), sides, held))
    return graph("Where", graph("Greater", stretched, float(target.longest)), held, usual)


class _Picture:
    """One picture on its way through a body."""

    def __init__(self, graph: _Graph, image: str, form: Form) -> None:
        self.graph, self.image, self._form = graph, image, form
        self.is_float = False  # In the recipe. An output of UINT8 leaves the arithmetic out.
        # What is known of its height and width, whatever the file.
        self.least: Size = (1, 1)
        self.most: Size | None = None
        self.by_products: dict[str, Port] = {}

    @property
    def element_type(self) -> int:
        is_cast = self.is_float and self._form.dtype != "uint8"
        return TensorProto.FLOAT if is_cast else TensorProto.UINT8

    def then(self, operator: str, *operands: Any, **attributes: Any) -> None:
        self.image = self.graph(operator, self.image, *operands, **attributes)

    def resize(self, step: Resize) -> None:
        if self.is_float and self._form.dtype == "uint8":
            raise ExportError('it resizes after it rescales, so it has no dtype="uint8" form')
        size, method = _size_for(self.graph, self.image, step.to), {}
        if step.antialias:
            method = {"antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5}
        if step.rounds_once:
            self.then("Cast", to=TensorProto.FLOAT)
        mode = "linear" if step.filter == "bilinear" else "cubic"
        self.then("Resize", "", "", size, mode=mode, axes=_BOTH_AXES, **method)
        if step.rounds_once:
            self.then("Clip", np.float32(0), np.float32(255))
            self.then("Round")
            self.then("Cast", to=TensorProto.UINT8)
        if isinstance(step.to, ShorterSide):
            side, longest = step.to.size, step.to.longest
            self.least, self.most = (
                ((1, 1), (longest, longest)) if longest else ((side, side), None)
            )
        else:
            self.most = step.to.size
            self.least = self.most if isinstance(step.to, Exactly) else (1, 1)

    def crop(self, step: CentreCrop) -> None:
        graph = self.graph
        may_pad = any(least < side for least, side in zip(self.least, step.size, strict=True))
        if step.odd_margin == "even":
            margins = graph.floats(graph("Sub", graph.size_of(self.image), step.size))
            starts = graph.integers(graph("Round", graph("Mul", margins, 0.5)))
            starts = graph("Max", starts, 0) if may_pad else starts
            self.then("Slice", starts, graph("Add", starts, step.size), _BOTH_AXES)
        elif step.odd_margin == "larger_padding" and may_pad:
            lacking = graph("Max", graph("Sub", step.size, graph.size_of(self.image)), 0)
            after = graph("Div", lacking, 2)
            self.pad(graph("Sub", lacking, after), after)
        self.then("CenterCropPad", step.size, axes=_BOTH_AXES)
        self.least = self.most = step.size

    def pad(self, before: Any, after: Any, fill: Any = "") -> None:
        self.then("Pad", self.graph("Concat", before, after, axis=0), fill, _BOTH_AXES)

    def pad_to(self, size: Any) -> None:
        self.pad([0, 0], self.graph("Sub", size, self.graph.size_of(self.image)))

    def letterbox(self, step: Letterbox) -> None:
        assert isinstance(step.size, tuple)
        graph = self.graph
        sides = graph.floats(graph.size_of(self.image))
        scale = graph("ReduceMin", graph("Div", np.array(step.size, float), sides), keepdims=0)
        scale = scale if step.scale_up else graph("Min", scale, 1.0)
        size = graph("Max", graph.integers(graph("Round", graph("Mul", sides, scale))), 1)
        self.then("Resize", "", "", size, mode="linear", axes=_BOTH_AXES)
        margins = graph("Sub", step.size, size)
        before = graph("Div", margins, 2)
        self.pad(before, graph("Sub", margins, before), np.uint8(step.fill))
        self.then("CenterCropPad", step.size, axes=_BOTH_AXES)  # It only makes the shape plain.
        self.least = self.most = step.size
        left_and_top = graph("Gather", before, [1, 0])
        self.by_products = {
            "scale": (graph("Cast", scale, to=TensorProto.FLOAT), TensorProto.FLOAT, []),
            "offsets": (left_and_top, TensorProto.INT64, [2]),
        }

    def compute(self, step: Arithmetic) -> None:
        was_float, self.is_float = self.is_float, True
        if self._form.dtype == "uint8":
            return
        if not was_float:
            self.then("Cast", to=TensorProto.FLOAT)
        constants = np.array(step.constants, np.float32)
        self.then(step.operator, constants[::-1] if self._form.bgr else constants)

    def finish(self) -> Port:
        """Gives it the output's layout and type."""
        fixed = self.most if self.least == self.most else None
        shape: list[int | str] = [*(fixed or ("height", "width")), 3]
        if not self._form.channels_last:
            self.then("Transpose", perm=[2, 0, 1])
            shape.insert(0, shape.pop())
        element_type = ELEMENT_TYPES[self._form.dtype]
        if element_type != self.element_type:
            self.then("Cast", to=element_type)
        return self.image, element_type, shape


def _mask(graph: _Graph, sizes: str, padded: Any) -> str:
    """INT64 [N, height, width]: 1 for a picture's own pixels, and 0 for its padding."""
    insides = []
    for axis in _BOTH_AXES:
        positions = graph("Range", 0, graph("Gather", padded, axis), 1)
        is_inside = graph("Less", positions, graph("Gather", sizes, [axis], axis=1))
        insides.append(graph("Unsqueeze", graph.integers(is_inside), [2 - axis]))
    return graph("Mul", *insides)


def _each_file(recipe: Recipe, form: Form, numbers: Iterator[int]) -> _Picture:
    body = _Graph("each_file", numbers)
    body.proto.input.append(helper.make_tensor_value_info("file", TensorProto.UINT8, ["bytes"]))
    picture = _Picture(
        body, body("ImageDecoder", "file", pixel_format="BGR" if form.bgr else "RGB"), form
    )
    for step in recipe.steps:
        if isinstance(step, Resize):
            picture.resize(step)
        elif isinstance(step, CentreCrop):
            picture.crop(step)
        elif isinstance(step, Letterbox):
            picture.letterbox(step)
        else:
            picture.compute(step)
    return picture


def _pad_to_largest(
    graph: _Graph, picture: _Picture, numbers: Iterator[int]
) -> tuple[Port, str, str]:
    """Gives the stacked pictures, their own sizes, and the size that they were padded to."""
    body, size = picture.graph, (picture.graph.size_of(picture.image), TensorProto.INT64, [2])
    element_type = picture.element_type
    body.add_output((picture.image, element_type, ["own_height", "own_width", 3]))
    body.add_output(size)
    pictures, sizes = graph.map(body, "image")
    sizes = graph.stack(sizes)
    largest = graph("ReduceMax", sizes, [0], keepdims=0)

    picture.graph, picture.image = _Graph("pad_each", numbers), "unpadded"
    picture.graph.proto.input.extend(
        [
            helper.make_tensor_value_info("unpadded", element_type, ["own_height", "own_width", 3]),
            helper.make_tensor_value_info("largest", TensorProto.INT64, [2]),
        ]
    )
    picture.pad_to("largest")
    _, element_type, shape = result = picture.finish()
    picture.graph.add_output(result)
    [padded] = graph.map(picture.graph, pictures, largest)
    return (graph.stack(padded), element_type, ["N", *shape]), sizes, largest


def write_recipe(recipe: Recipe, form: Form, settings: dict[str, str]) -> ModelProto:
    numbers = count()
    graph = _Graph("image_processor", numbers)
    graph.proto.input.append(
        helper.make_tensor_sequence_value_info("image", TensorProto.UINT8, ["bytes"])
    )
    picture = _each_file(recipe, form, numbers)
    outputs: dict[str, Port] = {}
    padded: str | Size
    if recipe.pad_to == "largest":
        outputs["pixel_values"], sizes, padded = _pad_to_largest(graph, picture, numbers)
    else:
        results = dict(picture.by_products)
        if recipe.pad_to is not None:
            padded = recipe.pad_to
            if picture.most is None or any(np.greater(picture.most, padded)):
                raise ExportError(f"pad_size is {padded}, and a resized picture may be larger")
            results["sizes"] = (picture.graph.size_of(picture.image), TensorProto.INT64, [2])
            picture.pad_to(padded)
            picture.crop(CentreCrop(padded, "smaller"))  # It only makes the shape plain.
        results = {"pixel_values": picture.finish(), **results}
        for result in results.values():
            picture.graph.add_output(result)
        for name, sequence in zip(results, graph.map(picture.graph, "image"), strict=True):
            _, element_type, shape = results[name]
            outputs[name] = (graph.stack(sequence), element_type, ["N", *shape])
        sizes, _, _ = outputs.pop("sizes", ("", 0, []))
    if recipe.gives_mask:
        sides = recipe.pad_to if isinstance(recipe.pad_to, tuple) else ("height", "width")
        outputs["pixel_mask"] = (_mask(graph, sizes, padded), TensorProto.INT64, ["N", *sides])
    for name, port in outputs.items():
        graph.add_output(port, name)
    opsets = [helper.make_opsetid("", _OPSET)]
    model = helper.make_model(graph.proto, opset_imports=opsets, ir_version=9, producer_name="fenc")
    helper.set_model_props(model, {f"fenc.{name}": value for name, value in settings.items()})
    return model
