"""Photographs resized, cropped and normalised, as an ImageNet classifier takes them."""

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from examples.inference import Array
from examples.onnx_models import make_model, tensor
from examples.workload import Call, Workload

HEIGHT, WIDTH = 256, 384
CROP = 224
TOP, LEFT = (HEIGHT - CROP) // 2, (WIDTH - CROP) // 2
# ImageNet's red, green and blue, on the scale of uint8.
MEAN = np.array([123.675, 116.28, 103.53], np.float32).reshape(3, 1, 1)
DEVIATION = np.array([58.395, 57.12, 57.375], np.float32).reshape(3, 1, 1)


def model() -> ModelProto:
    """uint8 NHWC of any size in, float32 NCHW out."""
    constants: dict[str, Array] = {
        "size": np.array([HEIGHT, WIDTH], np.int64),
        "starts": np.array([TOP, LEFT], np.int64),
        "ends": np.array([TOP + CROP, LEFT + CROP], np.int64),
        "axes": np.array([2, 3], np.int64),
        "mean": MEAN,
        "deviation": DEVIATION,
    }
    source = tensor("X", np.uint8, ["N", "H", "W", 3])
    target = tensor("Y", np.float32, ["N", 3, CROP, CROP])
    nodes = [
        helper.make_node("Transpose", ["X"], ["planes"], perm=[0, 3, 1, 2]),
        helper.make_node("Cast", ["planes"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node(
            "Resize", ["floats", "", "", "size"], ["resized"], mode="linear", axes=[2, 3]
        ),
        helper.make_node("Slice", ["resized", "starts", "ends", "axes"], ["cropped"]),
        helper.make_node("Sub", ["cropped", "mean"], ["centred"]),
        helper.make_node("Div", ["centred", "deviation"], ["Y"]),
    ]
    result = make_model(nodes, [source], [target])
    result.graph.initializer.extend(
        numpy_helper.from_array(value, name) for name, value in constants.items()
    )
    return result


def linear_weights(old: int, new: int) -> Array:
    """[new, old]: what each old pixel adds to each new one, with centres at half pixels."""
    centres = np.clip((np.arange(new) + 0.5) * old / new - 0.5, 0, old - 1)
    weights: Array = np.maximum(0, 1 - np.abs(centres[:, None] - np.arange(old)))
    return weights


def expected(photos: Array) -> Array:
    _, height, width, _ = photos.shape
    planes = photos.transpose(0, 3, 1, 2).astype(np.float64)
    resized = linear_weights(height, HEIGHT) @ planes @ linear_weights(width, WIDTH).T
    cropped = resized[..., TOP : TOP + CROP, LEFT : LEFT + CROP]
    normalised: Array = (cropped - MEAN) / DEVIATION
    return normalised.astype(np.float32)


def to_photos(normalised: Array) -> Array:
    """Undoes the normalising, for display."""
    photos: Array = np.rint(normalised * DEVIATION + MEAN).astype(np.uint8)
    return photos.transpose(0, 2, 3, 1)


def workload(photos: Array) -> Workload:
    result = expected(photos)
    return Workload(
        "classifier_input",
        f"Resize, crop and normalise on uint8 {list(photos.shape)},"
        f" giving float32 {list(result.shape)}",
        model(),
        [Call({"X": photos}, {"Y": result})],
        rounds=50,
        unit="photos",
        # Sampling positions may be rounded to float32. One level of uint8 is 0.017.
        absolute_tolerance=2e-4,
    )
