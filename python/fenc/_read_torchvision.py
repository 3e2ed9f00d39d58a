"""The recipes of torchvision's transforms and presets, and of timm's configs."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from fenc._recipe import (
    TO_UNIT_RANGE,
    Arithmetic,
    CentreCrop,
    Exactly,
    Filter,
    Recipe,
    Resize,
    ShorterSide,
    checked_side,
    checked_size,
    normalising,
)
from fenc.errors import ExportError

_FILTERS: dict[object, Filter] = {
    **dict.fromkeys(("bilinear", 2), "bilinear"),
    **dict.fromkeys(("bicubic", 3), "bicubic"),
}


def _filter_of(interpolation: Any) -> Filter:
    name = getattr(interpolation, "value", interpolation)
    if not isinstance(name, str | int) or name not in _FILTERS:
        raise ExportError(f"the interpolation is {name!r}; fenc has bilinear and bicubic")
    return _FILTERS[name]


def _target_of(size: Any, longest: Any = None) -> Exactly | ShorterSide:
    if isinstance(size, list | tuple) and len(size) == 2:
        return Exactly(checked_size("Resize", size))
    shorter = checked_size("Resize", size)[0]
    if longest is not None and checked_side("max_size", longest) <= shorter:
        raise ExportError(f"max_size is {longest}, and must be above the size of {shorter}")
    return ShorterSide(shorter, longest)


def is_torchvisions(transform: object) -> bool:
    """A subclass from elsewhere might do anything, and is not."""
    return type(transform).__module__.startswith(("torchvision.", "torch.nn.", "timm.data."))


class _Reader:
    """Follows a picture from Pillow through the transforms."""

    def __init__(self) -> None:
        self.recipe = Recipe()
        self._held_as = "image"  # Then "levels", in a tensor; then "floats".

    def add(self, transform: Any) -> None:
        name = type(transform).__name__
        readers: dict[str, Callable[[Any], None]] = {
            "Compose": lambda compose: self._add_all(compose.transforms),
            "Sequential": self._add_all,
            "Resize": self._resize,
            "CenterCrop": self._crop,
            "Normalize": self._normalise,
            **dict.fromkeys(("ToTensor", "MaybeToTensor", "ObjectDetection"), self._to_unit_range),
            **dict.fromkeys(("PILToTensor", "MaybePILToTensor", "ToImage"), self._to_levels),
            **dict.fromkeys(("ConvertImageDtype", "ToDtype"), self._convert),
            **dict.fromkeys(("ImageClassification", "SemanticSegmentation"), self._preset),
            **dict.fromkeys(("RGB", "ToPureTensor", "Identity"), lambda _: None),
        }
        if name not in readers or not is_torchvisions(transform):
            raise ExportError(
                f"fenc cannot honour the transform {transform!r}; it has Resize, CenterCrop,"
                " Normalize and the conversions to a tensor"
            )
        readers[name](transform)

    def _add_all(self, transforms: Iterable[object]) -> None:
        for transform in transforms:
            self.add(transform)

    def _to_floats(self, scales: bool) -> None:
        if self._held_as != "floats":
            self.recipe.steps.append(TO_UNIT_RANGE if scales else Arithmetic("Mul", (1,)))
        self._held_as = "floats"

    def _resize(self, resize: Any) -> None:
        is_tensor = self._held_as != "image"
        self.recipe.resizes_with_pillow = not is_tensor
        antialias = not is_tensor or bool(resize.antialias)
        # The first version of the transforms resizes a tensor of levels as floats.
        rounds_once = self._held_as == "levels" and ".v2." not in type(resize).__module__
        if self._held_as == "levels" and not antialias and not rounds_once:
            raise ExportError("fenc cannot honour antialias=False for a tensor of uint8")
        target = _target_of(resize.size, resize.max_size)
        self.recipe.steps.append(
            Resize(target, _filter_of(resize.interpolation), antialias, rounds_once)
        )

    def _crop(self, crop: Any) -> None:
        self.recipe.steps.append(CentreCrop(checked_size("CenterCrop", crop.size), "even"))

    def _to_unit_range(self, _: Any) -> None:
        self._to_floats(scales=True)

    def _to_levels(self, _: Any) -> None:
        self._held_as = "levels" if self._held_as == "image" else self._held_as

    def _convert(self, convert: Any) -> None:
        if str(convert.dtype) != "torch.float32" or self._held_as == "image":
            raise ExportError(
                f"fenc cannot honour {convert!r}; it must make a tensor float32. For another"
                " type of output, pass dtype"
            )
        self._to_floats(scales=getattr(convert, "scale", True))

    def _normalise(self, normalize: Any) -> None:
        if self._held_as != "floats":
            raise ExportError("Normalize must come after the conversion to a tensor of floats")
        self.recipe.steps += normalising(normalize.mean, normalize.std)

    def _preset(self, preset: Any) -> None:
        if preset.resize_size is not None:
            target = _target_of(preset.resize_size)
            self.recipe.steps.append(Resize(target, _filter_of(preset.interpolation)))
        if hasattr(preset, "crop_size"):
            self.recipe.steps.append(
                CentreCrop(checked_size("crop_size", preset.crop_size), "even")
            )
        self._to_floats(scales=True)
        self._normalise(preset)


def recipe_of_torchvision(transform: object) -> Recipe:
    reader = _Reader()
    reader.add(transform)
    return reader.recipe


def recipe_of_timm(config: Mapping[str, Any]) -> Recipe:
    """What timm's create_transform does with the config, for inference."""
    shape = config["input_size"]
    if not isinstance(shape, list | tuple) or len(shape) != 3 or shape[0] != 3:
        raise ExportError(f"input_size is {shape!r}; expected 3 channels, a height and a width")
    crop = checked_size("input_size", shape[1:])
    share, mode = config.get("crop_pct") or 0.875, config.get("crop_mode") or "center"
    resized = checked_size("input_size / crop_pct", [math.floor(side / share) for side in crop])
    if mode != "squash" and (mode != "center" or resized[0] != resized[1]):
        raise ExportError(f"fenc cannot honour crop_mode {mode!r} for an input_size of {shape}")
    for key in ("crop_border_pixels", "naflex", "patchify", "is_training", "use_prefetcher"):
        if config.get(key):
            raise ExportError(f"fenc cannot honour {key!r}")
    target = Exactly(resized) if mode == "squash" else ShorterSide(resized[0])
    # These are resolve_data_config's defaults.
    resize = Resize(target, _filter_of(config.get("interpolation") or "bicubic"))
    mean, deviation = (
        config.get("mean", (0.485, 0.456, 0.406)),
        config.get("std", (0.229, 0.224, 0.225)),
    )
    return Recipe([resize, CentreCrop(crop, "even"), TO_UNIT_RANGE, *normalising(mean, deviation)])
