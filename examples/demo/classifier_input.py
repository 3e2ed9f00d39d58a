"""Photographs resized, cropped and normalised, as an ImageNet classifier takes them."""

import numpy as np
from onnx import ModelProto, parser
from PIL import Image

from examples.demo.workload import Call, Workload
from tests.support.inference import Array

SHORTER_SIDE = 256
CROP = 224
# ImageNet's red, green and blue, on the scale of uint8.
MEAN = np.array([123.675, 116.28, 103.53], np.float32).reshape(3, 1, 1)
DEVIATION = np.array([58.395, 57.12, 57.375], np.float32).reshape(3, 1, 1)


def model() -> ModelProto:
    """torchvision's Resize(256) and CenterCrop(224) on a Pillow image, for any aspect ratio.

    Pillow resizes the width and then the height, and rounds to whole levels after each.
    """
    bilinear = 'mode = "linear", antialias = 1, exclude_outside = 1'
    return parser.parse_model(f"""
    <ir_version: 10, opset_import: ["" : 22]>
    classifier_input (uint8[N, H, W, 3] X) => (float[N, 3, {CROP}, {CROP}] Y)
    <int64 side = {{{SHORTER_SIDE}}}, int64 crop = {{{CROP}}}, float half = {{0.5}},
     int64[1] down = {{1}}, int64[1] across = {{2}},
     float[3] mean = {{{", ".join(map(str, MEAN.flat))}}},
     float[3] deviation = {{{", ".join(map(str, DEVIATION.flat))}}}>
    {{
      size = Shape <start = 1, end = 3> (X)
      shorter = ReduceMin (size)
      scaled = Mul (size, side)
      new_size = Div (scaled, shorter)
      height, width = Split <num_outputs = 2> (new_size)

      spare = Sub (new_size, crop)
      spare_floats = Cast <to = 1> (spare)
      margins = Mul (spare_floats, half)
      whole_margins = Round (margins)
      starts = Cast <to = 7> (whole_margins)
      ends = Add (starts, crop)
      top, left = Split <num_outputs = 2> (starts)
      bottom, right = Split <num_outputs = 2> (ends)

      floats = Cast <to = 1> (X)
      narrow = Resize <{bilinear}, axes = [2]> (floats, , , width)
      columns = Slice (narrow, left, right, across)
      columns_raised = Add (columns, half)
      columns_rounded = Floor (columns_raised)
      short = Resize <{bilinear}, axes = [1]> (columns_rounded, , , height)
      square = Slice (short, top, bottom, down)
      square_raised = Add (square, half)
      levels = Floor (square_raised)

      centred = Sub (levels, mean)
      normalised = Div (centred, deviation)
      Y = Transpose <perm = [0, 3, 1, 2]> (normalised)
    }}""")


def crop_with_pillow(photo: Array) -> Array:
    image = Image.fromarray(photo)
    width, height = (length * SHORTER_SIDE // min(image.size) for length in image.size)
    left, top = round((width - CROP) / 2), round((height - CROP) / 2)
    resized = image.resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(resized.crop((left, top, left + CROP, top + CROP)))


def expected(photos: Array) -> Array:
    planes = np.stack([crop_with_pillow(photo) for photo in photos]).transpose(0, 3, 1, 2)
    normalised: Array = (planes - MEAN) / DEVIATION
    return normalised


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
        # One level of uint8: Pillow sums in fixed point, so a near tie may round the other way.
        absolute_tolerance=1.001 / float(DEVIATION.min()),
    )
