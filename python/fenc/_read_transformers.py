"""The recipe of a Hugging Face image processor, from its settings."""

import re
from collections.abc import Mapping
from typing import Any

from fenc._installed import transformers_blends_over_white
from fenc._recipe import (
    TO_UNIT_RANGE,
    Arithmetic,
    CentreCrop,
    Exactly,
    Filter,
    OddMargin,
    Recipe,
    Resize,
    ShorterSide,
    Step,
    Within,
    checked_constants,
    checked_side,
    checked_size,
    normalising,
)
from fenc.errors import ExportError

_FILTERS: dict[int, Filter] = {2: "bilinear", 3: "bicubic"}  # By Pillow's numbers.

# A config leaves out whatever is its class's default.
_USUAL = {
    "do_resize": True,
    "resample": 3,
    "default_to_square": False,
    "do_center_crop": False,
    "crop_size": None,
    "do_rescale": True,
    "rescale_factor": 1 / 255,
    "do_normalize": True,
    "image_mean": 0.5,
    "image_std": 0.5,
    "do_convert_rgb": False,
    "do_pad": False,
    "pad_size": None,
    "data_format": "channels_first",
}
_CLIP = _USUAL | {
    "size": 224,
    "do_center_crop": True,
    "crop_size": 224,
    "image_mean": (0.48145466, 0.4578275, 0.40821073),
    "image_std": (0.26862954, 0.26130258, 0.27577711),
    "do_convert_rgb": True,
}
_FAMILIES: dict[str, dict[str, Any]] = {
    "Bit": _CLIP,
    "CLIP": _CLIP,
    "ConvNext": _USUAL | {"size": 384, "crop_pct": 0.875},
    "DeiT": _USUAL
    | {"size": 256, "default_to_square": True, "do_center_crop": True, "crop_size": 224},
    "Detr": _USUAL
    | {
        "size": 800,
        "max_size": 1333,
        "resample": 2,
        "image_mean": (0.485, 0.456, 0.406),
        "image_std": (0.229, 0.224, 0.225),
        "do_pad": True,
        # These three concern only annotations.
        "format": None,
        "do_convert_annotations": None,
        "return_segmentation_masks": None,
    },
    "Siglip": _USUAL | {"size": {"height": 224, "width": 224}, "do_convert_rgb": True},
    "ViT": _USUAL | {"size": 224, "default_to_square": True, "resample": 2},
}
_TYPE_KEYS = ("image_processor_type", "feature_extractor_type")
# None of these changes a value.
_IGNORED = {
    *_TYPE_KEYS,
    *("processor_class", "_processor_class", "_valid_processor_keys", "transformers_version"),
    *("device", "disable_grouping", "input_data_format", "return_tensors", "model_input_names"),
}


def _family_of(config: Mapping[str, Any]) -> str:
    named = next((str(config[key]) for key in _TYPE_KEYS if config.get(key)), None)
    if named is None:
        # Only the oldest configs have no type, and those are ViT's. Other classes read a lone
        # number for the size in another way, and have other defaults.
        is_vits = set(config) - _IGNORED <= set(_FAMILIES["ViT"]) - {"crop_size", "do_center_crop"}
        is_explicit = isinstance(config.get("size"), Mapping) and "resample" in config
        if "size" in config and (is_vits or is_explicit) and "crop_pct" not in config:
            return "ViT"
        raise ExportError(
            'the config does not say which processor it is for; add "image_processor_type", or'
            " pass the processor itself"
        )
    family = re.sub(r"(ImageProcessor(Fast|Pil)?|FeatureExtractor)$", "", named)
    if family not in _FAMILIES:
        raise ExportError(f"the processor {named!r} is not one of those of {', '.join(_FAMILIES)}")
    return family


def _sides_of(name: str, size: Any, as_square: bool, longest: Any = None) -> dict[str, int]:
    if isinstance(size, Mapping):
        sides = size
    elif as_square or isinstance(size, list | tuple):
        sides = dict(zip(("height", "width"), checked_size(name, size), strict=True))
    else:
        sides = {"shortest_edge": size, "longest_edge": longest}
    return {key: checked_side(name, side) for key, side in sides.items() if side is not None}


def _height_and_width(name: str, size: Any) -> tuple[int, int]:
    sides = _sides_of(name, size, as_square=True)
    if set(sides) != {"height", "width"}:
        raise ExportError(f"{name} is {size!r}; expected a height and a width")
    return sides["height"], sides["width"]


def _target_of(sides: dict[str, int]) -> Exactly | ShorterSide | Within:
    if set(sides) == {"height", "width"}:
        return Exactly((sides["height"], sides["width"]))
    if set(sides) == {"max_height", "max_width"}:
        return Within((sides["max_height"], sides["max_width"]))
    if set(sides) - {"longest_edge"} == {"shortest_edge"}:
        return ShorterSide(sides["shortest_edge"], sides.get("longest_edge"), "transformers")
    raise ExportError(f"size is {sides!r}, from which a processor cannot resize")


def _resizing(settings: dict[str, Any], odd_margin: OddMargin) -> list[Step]:
    resample = settings["resample"]
    if not isinstance(resample, int) or resample not in _FILTERS:
        raise ExportError(f"resample is {resample!r}; fenc has 2, bilinear, and 3, bicubic")
    as_square, longest = settings["default_to_square"], settings.get("max_size")
    target = _target_of(_sides_of("size", settings["size"], as_square, longest))
    if "crop_pct" not in settings:
        return [Resize(target, _FILTERS[resample])]
    share = settings["crop_pct"]
    if not isinstance(target, ShorterSide) or not isinstance(share, int | float) or share <= 0:
        raise ExportError("ConvNext needs a size with a shortest_edge, and a crop_pct above 0")
    side = target.size
    if side >= 384:  # From this size on, ConvNeXt stretches the picture and crops nothing.
        return [Resize(Exactly((side, side)), _FILTERS[resample])]
    shorter = ShorterSide(checked_side("size / crop_pct", int(side / share)))
    return [Resize(shorter, _FILTERS[resample]), CentreCrop((side, side), odd_margin)]


def recipe_of_transformers(config: Mapping[str, Any], uses_torchvision: bool) -> Recipe:
    family = _family_of(config)
    given = {key: value for key, value in config.items() if value is not None}
    if family == "Detr" and "pad_and_return_pixel_mask" in given:  # The older name.
        given.setdefault("do_pad", given.pop("pad_and_return_pixel_mask"))
    if unknown := sorted(set(given) - set(_FAMILIES[family]) - _IGNORED):
        raise ExportError(f"fenc cannot honour {', '.join(map(repr, unknown))} for {family}")
    settings = _FAMILIES[family] | given
    if "max_size" in config:
        settings["max_size"] = config["max_size"]  # Its None means that there is no limit.
    if settings["data_format"] != "channels_first":
        raise ExportError('leave data_format out, and pass layout="NHWC"')
    uses_torchvision |= str(config.get("image_processor_type")).endswith("Fast")
    odd_margin: OddMargin = "smaller" if uses_torchvision else "larger_padding"

    recipe = Recipe(
        over_white=bool(settings["do_convert_rgb"]) and transformers_blends_over_white(),
        resizes_with_pillow=not uses_torchvision,
    )
    if settings["do_resize"]:
        recipe.steps += _resizing(settings, odd_margin)
    if settings["do_center_crop"] and family != "Detr":
        recipe.steps.append(
            CentreCrop(_height_and_width("crop_size", settings["crop_size"]), odd_margin)
        )
    if settings["do_rescale"]:
        factor = checked_constants("rescale_factor", settings["rescale_factor"])
        recipe.steps.append(TO_UNIT_RANGE if factor == (1 / 255,) else Arithmetic("Mul", factor))
    if settings["do_normalize"]:
        recipe.steps += normalising(settings["image_mean"], settings["image_std"])
    if settings["do_pad"] and family != "ConvNext":
        size = settings["pad_size"]
        recipe.pad_to = _height_and_width("pad_size", size) if size else "largest"
        recipe.gives_mask = family == "Detr"
    return recipe
