"""JPEG files of any sizes, decoded, resized, cropped and normalised for an ImageNet classifier."""

from io import BytesIO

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
    """What a Hugging Face processor does to each picture. fenc.from_image_processor writes such."""
    return parser.parse_model(f"""
    <ir_version: 10, opset_import: ["" : 22]>
    classifier_input (seq(uint8[bytes]) X) => (float[N, 3, {CROP}, {CROP}] Y)
    <int64 side = {{{SHORTER_SIDE}}}, int64[2] crop = {{{CROP}, {CROP}}},
     float[3] mean = {{{", ".join(map(str, MEAN.flat))}}},
     float[3] deviation = {{{", ".join(map(str, DEVIATION.flat))}}}>
    {{
      each = SequenceMap <body = one (uint8[bytes] file) => (float[3, {CROP}, {CROP}] planes) {{
        image = ImageDecoder (file)
        size = Shape <end = 2> (image)
        shorter = ReduceMin (size)
        scaled = Mul (size, side)
        new_size = Div (scaled, shorter)
        resized = Resize <mode = "linear", antialias = 1, exclude_outside = 1, axes = [0, 1]>
            (image, , , new_size)
        square = CenterCropPad <axes = [0, 1]> (resized, crop)
        levels = Cast <to = 1> (square)
        centred = Sub (levels, mean)
        normalised = Div (centred, deviation)
        planes = Transpose <perm = [2, 0, 1]> (normalised)
      }}> (X)
      Y = ConcatFromSequence <axis = 0, new_axis = 1> (each)
    }}""")


def as_jpeg(photo: Array) -> bytes:
    file = BytesIO()
    Image.fromarray(photo).save(file, "JPEG", quality=90)
    return file.getvalue()


def crop_with_pillow(file: bytes) -> Array:
    image = Image.open(BytesIO(file)).convert("RGB")
    width, height = (length * SHORTER_SIDE // min(image.size) for length in image.size)
    left, top = (width - CROP) // 2, (height - CROP) // 2
    resized = image.resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(resized.crop((left, top, left + CROP, top + CROP)))


def to_photos(normalised: Array) -> Array:
    """Undoes the normalising, for display."""
    photos: Array = np.rint(normalised * DEVIATION + MEAN).astype(np.uint8)
    return photos.transpose(0, 2, 3, 1)


def workload(photos: Array) -> Workload:
    # The second becomes a portrait, so that one request has two sizes.
    files = [as_jpeg(photos[0]), as_jpeg(photos[1][:, 170:470])]
    planes = np.stack([crop_with_pillow(file) for file in files]).transpose(0, 3, 1, 2)
    result = (planes - MEAN) / DEVIATION
    return Workload(
        "classifier_input",
        f"Decode, resize, crop and normalise JPEG files of {len(files)} sizes and"
        f" {sum(map(len, files)) // 1000} kB, giving float32 {list(result.shape)}",
        model(),
        [Call({"X": np.array(files, object)}, {"Y": result})],
        rounds=50,
        unit="photos",
        # The CPU gives Pillow's values, and a GPU's decoders are within three levels of them.
        absolute_tolerance=3.001 / float(DEVIATION.min()),
    )
