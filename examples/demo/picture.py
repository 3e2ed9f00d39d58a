"""Draws batches of images side by side."""

from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from tests.support.inference import Array

WIDTH, HEIGHT = 480, 320
MARGIN = 12
CAPTION = 32


def to_rgb(image: Array) -> Image.Image:
    """Floats run from 0 to 1. Twelve channels are drawn as four RGB tiles."""
    if image.dtype.kind == "f":
        image = np.rint(image * 255).astype(np.uint8)
    if image.shape[-1] == 12:
        tiles = np.split(image, 4, axis=-1)
        image = np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])])
    return Image.fromarray(image)


def side_by_side(columns: Mapping[str, Array], credit: str) -> Image.Image:
    """Each NHWC batch is a column. Images are scaled to fit, with their pixels left visible."""
    rows = max(len(batch) for batch in columns.values())
    size = (MARGIN + len(columns) * (WIDTH + MARGIN), 2 * CAPTION + rows * (HEIGHT + MARGIN))
    picture = Image.new("RGB", size, "white")
    draw = ImageDraw.Draw(picture)
    font = ImageFont.load_default(size=16)
    for column, (title, batch) in enumerate(columns.items()):
        left = MARGIN + column * (WIDTH + MARGIN)
        draw.text((left, 8), f"{title}: {batch.dtype} {list(batch.shape)}", "black", font)
        for row, image in enumerate(batch):
            cell = ImageOps.contain(to_rgb(image), (WIDTH, HEIGHT), Image.Resampling.NEAREST)
            picture.paste(cell, (left, CAPTION + row * (HEIGHT + MARGIN)))
    draw.text((MARGIN, picture.height - CAPTION), credit, "dimgray", font)
    return picture
