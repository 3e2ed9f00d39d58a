"""What a processor does in this environment, where its libraries have changed between versions."""

import re
from importlib.metadata import distributions


def _is_installed(name: str, since: tuple[int, int]) -> bool:
    found = next(iter(distributions(name=name)), None)
    return found is not None and tuple(map(int, re.findall(r"\d+", found.version))) >= since


def pillow_may_resize_the_height_first() -> bool:
    return _is_installed("pillow", since=(13, 0))


def transformers_blends_over_white() -> bool:
    """Under do_convert_rgb. Earlier versions drop alpha."""
    return _is_installed("transformers", since=(5, 21))
