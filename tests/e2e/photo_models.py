"""Image files for the tests, and models that decode them, in ONNX's text form."""

from functools import cache
from io import BytesIO

import numpy as np
import onnx
from PIL import Image

PILLOW = "antialias = 1, exclude_outside = 1, cubic_coeff_a = -0.5, axes = [0, 1]"
OPSETS = '"" : 20, "local" : 1, "com.microsoft.extensions" : 1'


@cache
def photograph(number=0):
    from sklearn.datasets import load_sample_images

    return Image.fromarray(load_sample_images().images[number % 2])


def picture(width, height, number=0):
    """A part of a photograph that has edges and strong colours, enlarged if it must be."""
    if width > 400 or height > 300:
        return photograph(number).resize((width, height), Image.Resampling.BICUBIC)
    return photograph(number).crop((200, 100, 200 + width, 100 + height))


def encode(image, codec="JPEG", **options):
    file = BytesIO()
    image.save(file, codec, **options)
    return file.getvalue()


def decode(file, mode="RGB"):
    return np.asarray(Image.open(BytesIO(file)).convert(mode))


def resize_width_first(image, size, resampling):
    """Pillow 13 would choose the order."""
    return image.resize((size[0], image.height), resampling).resize(size, resampling)


def as_input(*files):
    return np.array(files, object)


def parse(graph, **metadata):
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{OPSETS}]> {graph}")
    onnx.helper.set_model_props(model, {f"fenc.{key}": value for key, value in metadata.items()})
    return model


def for_each_file(nodes, constants="", decoder="ImageDecoder", **metadata):
    """From the files X to Y. `nodes` make `result` from the decoded `image`."""
    return parse(
        f"""g (seq(uint8[?]) X) => (Y) {constants and f"<{constants}>"} {{
          each = SequenceMap <body = one (file) => (result) {{
            image = {decoder} (file)
            {nodes}
          }}> (X)
          Y = ConcatFromSequence <axis = 0, new_axis = 1> (each)
        }}""",
        **metadata,
    )


def decoding(decoder="ImageDecoder", **metadata):
    return for_each_file("result = Identity (image)", decoder=decoder, **metadata)


def thumbnails(height=24, width=32, **metadata):
    resize = f'result = Resize <mode = "linear", {PILLOW}> (image, , , size)'
    return for_each_file(resize, f"int64[2] size = {{{height}, {width}}}", **metadata)


def one_file(decoder="ImageDecoder"):
    return parse(f"g (uint8[?] X) => (Y) {{ Y = {decoder} (X) }}")


def zoo_model(side=32, crop=28):
    """As ONNX's model zoo spells ResNet's preprocessing: its input is a sequence of pixels."""
    return parse(f"""
    g (seq(uint8[?, ?, 3]) X) => (float[N, 3, {crop}, {crop}] Y) {{
      each = SequenceMap <body = one (uint8[?, ?, 3] sample) => (float[3, {crop}, {crop}] out) {{
        out = local.preprocess <mean = [123.675, 116.28, 103.53]> (sample)
      }}> (X)
      Y = ConcatFromSequence <axis = 0, new_axis = 1> (each)
    }}
    <domain: "local", opset_import: ["" : 20]>
    preprocess <mean> (image) => (out) {{
      target = Constant <value_ints = [{side}, {side}]> ()
      resized = Resize <mode = "linear", antialias = 1, exclude_outside = 1, axes = [0, 1],
                        keep_aspect_ratio_policy = "not_smaller"> (image, , , target)
      crop = Constant <value_ints = [{crop}, {crop}]> ()
      cropped = CenterCropPad <axes = [0, 1]> (resized, crop)
      means = Constant <value_floats: floats = @mean> ()
      levels = Cast <to = 1> (cropped)
      centred = Sub (levels, means)
      out = Transpose <perm = [2, 0, 1]> (centred)
    }}""")


def padded_to_the_largest():
    return parse("""
    g (seq(uint8[?]) X) => (Y) <int64[1] rows = {0}> {
      images, sizes = SequenceMap <body = one (file) => (image, size) {
        image = ImageDecoder (file)
        size = Shape <end = 2> (image)
      }> (X)
      all_sizes = ConcatFromSequence <axis = 0, new_axis = 1> (sizes)
      largest = ReduceMax <keepdims = 0> (all_sizes, rows)
      padded = SequenceMap <body = pad (each, to) => (result) {
        result = CenterCropPad <axes = [0, 1]> (each, to)
      }> (images, largest)
      Y = ConcatFromSequence <axis = 0, new_axis = 1> (padded)
    }""")


def small_models():
    """For the fuzzer."""
    yield from (decoding(), thumbnails(3, 5), zoo_model(6, 4), padded_to_the_largest())
    yield one_file("com.microsoft.extensions.DecodeImage")
    resize = 'result = Resize <mode = "linear", axes = [0, 1]> (image, , , size)'
    yield for_each_file(resize, "int64[2] size = {4, 5}", bilinear_rounding="opencv")
    floats = f'a = Cast <to = 1> (image) b = Resize <mode = "cubic", {PILLOW}> (a, , , size)'
    yield for_each_file(f"{floats} result = Cast <to = 16> (b)", "int64[2] size = {4, 5}")
