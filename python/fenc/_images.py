"""A model that takes image files, from the image processor that training used."""

import json
import os
import struct
import tempfile
import zlib
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fenc._installed import pillow_may_resize_the_height_first
from fenc._local import Model, load
from fenc._read_torchvision import is_torchvisions, recipe_of_timm, recipe_of_torchvision
from fenc._read_transformers import recipe_of_transformers
from fenc._recipe import TO_UNIT_RANGE, Letterbox, Recipe, checked_size
from fenc._self_test import KEY, Answer, self_test
from fenc.errors import ExportError, InvalidInputError, NotFoundError

_CONFIG_FILES = ("preprocessor_config.json", "processor_config.json", "config.json")
_DTYPE_SPELLINGS = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}


def _read_config(path: Path) -> Any:
    files = [path / name for name in _CONFIG_FILES] if path.is_dir() else [path]
    file = next((file for file in files if file.exists()), None)
    if file is None:
        raise NotFoundError(
            f"there is no config at {str(path)!r}. For a model on a hub, pass its processor, such"
            " as AutoImageProcessor.from_pretrained(name)"
        )
    try:
        return json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ExportError(f"{file} is not JSON: {error}") from None


def _recipe_of(config: Any) -> Recipe:
    if isinstance(config, Letterbox):
        if config.fill not in range(256):
            raise ExportError(f"fill is {config.fill!r}; expected a level, 0 to 255")
        return Recipe([replace(config, size=checked_size("size", config.size)), TO_UNIT_RANGE])
    if isinstance(config, str | os.PathLike):
        config = _read_config(Path(config))
    # A timm model and a processor of text and images each hold what is wanted here.
    for name in ("pretrained_cfg", "image_processor"):
        config = (
            config.get(name, config)
            if isinstance(config, Mapping)
            else getattr(config, name, config)
        )
    # So do torchvision's weights.
    maker = getattr(config, "transforms", config)
    if isinstance(maker, partial):
        config = maker()
    if is_torchvisions(config):
        return recipe_of_torchvision(config)
    is_fast = type(config).__name__.endswith("Fast")
    uses_torchvision = is_fast or getattr(config, "backend", "") == "torchvision"
    settings = config.to_dict() if hasattr(config, "to_dict") else config
    if not isinstance(settings, Mapping):
        raise ExportError(
            "expected a Hugging Face config or image processor, a timm config, a torchvision"
            f" transform or a fenc.Letterbox, not {type(config).__name__}"
        )
    if "input_size" in settings:
        return recipe_of_timm(settings)
    return recipe_of_transformers(settings, uses_torchvision)


def _chosen(name: str, given: str, choices: list[str]) -> str:
    if given not in choices:
        raise InvalidInputError(f"{name} is {given!r}; expected one of {', '.join(choices)}")
    return given


def _made_up_picture() -> bytes:
    """A PNG file, as those give the same pixels on every device."""
    height, width = 24, 32
    rows, columns, channels = np.indices((height, width, 3))
    pixels = (rows * rows + 7 * columns + 80 * channels).astype(np.uint8).reshape(height, -1)
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0),
        b"IDAT": zlib.compress(np.insert(pixels, 0, 0, axis=1).tobytes()),  # Rows are not filtered.
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        for name, data in chunks.items()
    )


def _self_test_of(on_cpu: Model) -> str:
    """A config brings no processor to ask, so the answers are those of this CPU."""
    inputs = {"image": np.array([_made_up_picture()], object)}
    answers = {}
    for name, values in on_cpu.run(inputs).items():
        # Devices may differ in a float's last bits.
        share = {"float32": 1e-5, "float16": 2**-10, "bfloat16": 2**-7}.get(values.dtype.name, 0)
        answers[name] = Answer(values, share * np.abs(values.astype(float)).max())
    return self_test(inputs, answers)


def from_image_processor(
    config: Any,
    device: str = "auto",
    *,
    layout: str = "NCHW",
    channel_order: str = "RGB",
    dtype: Any = "float32",
    exif_orientation: bool = False,
    exact_pixels: bool = False,
    threads: int | None = None,
    gpu_pool_bytes: int | None = None,
) -> Model:
    """A model from "image", a list of JPEG, PNG or WebP files' bytes, to "pixel_values".

    `config` is a Hugging Face image processor, its config or the path of that; a timm config or
    model; a torchvision Compose, preset or weights; or a `fenc.Letterbox`. Whatever in it cannot be
    honoured raises ExportError. `dtype` is float32, float16, bfloat16, or uint8, which gives the
    pixels before they are rescaled and normalised. The other arguments are as for `load`.

    >>> fenc.from_image_processor({"size": 224, "resample": 2}, dtype="float16").outputs
    [Port(name='pixel_values', datatype='FP16', shape=(-1, 3, 224, 224))]
    """
    # Importing onnx takes a while, and nothing else in the package needs it.
    from fenc._write_recipe import ELEMENT_TYPES, Form, write_recipe

    type_name = str(getattr(dtype, "__name__", dtype)).lower().removeprefix("torch.")
    form = Form(
        _chosen("layout", str(layout).upper(), ["NCHW", "NHWC"]) == "NHWC",
        _chosen("channel_order", str(channel_order).upper(), ["RGB", "BGR"]) == "BGR",
        _chosen("dtype", _DTYPE_SPELLINGS.get(type_name, type_name), list(ELEMENT_TYPES)),
    )
    for name, flag in [("exif_orientation", exif_orientation), ("exact_pixels", exact_pixels)]:
        if flag not in (True, False):
            raise ExportError(f"{name} is {flag!r}; expected True or False")
    recipe = _recipe_of(config)
    by_shape = recipe.resizes_with_pillow and pillow_may_resize_the_height_first()
    settings = {
        "exif_orientation": "apply" if exif_orientation else "ignore",
        "jpeg_decoder": "exact" if exact_pixels else "fast",
        "transparency": "white" if recipe.over_white else "drop",
        "bilinear_rounding": "opencv" if isinstance(config, Letterbox) else "nearest",
        "resize_order": "pillow_13" if by_shape else "width_first",
    }
    model = write_recipe(recipe, form, settings)
    with tempfile.TemporaryDirectory(prefix="fenc-") as folder:
        file = Path(folder, "image_processor.onnx")
        file.write_bytes(model.SerializeToString())
        model.metadata_props.add(key=KEY, value=_self_test_of(load(file, "cpu", threads=threads)))
        file.write_bytes(model.SerializeToString())
        return load(file, device, threads=threads, gpu_pool_bytes=gpu_pool_bytes)
