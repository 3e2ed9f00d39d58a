"""The same recipe as a model of pixels, for timing what follows the decoding."""

from pathlib import Path

import onnx

import fenc
from bench.photos.files import CROP, DEVIATION, MEAN, resized_size


def load_dense_model(folder: Path, width: int, height: int, device: str) -> fenc.Model:
    """From X, UINT8 [N, height, width, 3], to Y."""
    new_width, new_height = resized_size(width, height)
    model = onnx.parser.parse_model(f"""
    <ir_version: 10, opset_import: ["" : 20]>
    chain (uint8[N, {height}, {width}, 3] X) => (float[N, 3, {CROP}, {CROP}] Y)
    <int64[2] size = {{{new_height}, {new_width}}}, int64[2] crop = {{{CROP}, {CROP}}},
     float white = {{255}}, float[3] mean = {{{", ".join(map(str, MEAN))}}},
     float[3] deviation = {{{", ".join(map(str, DEVIATION))}}}> {{
      resized = Resize <mode = "linear", antialias = 1, exclude_outside = 1, axes = [1, 2]>
          (X, , , size)
      square = CenterCropPad <axes = [1, 2]> (resized, crop)
      levels = Cast <to = 1> (square)
      shares = Div (levels, white)
      centred = Sub (shares, mean)
      normalised = Div (centred, deviation)
      Y = Transpose <perm = [0, 3, 1, 2]> (normalised)
    }}""")
    file = folder / f"chain_{width}.onnx"
    onnx.save(model, file)
    return fenc.load(file, device, threads=1)
