"""The image graphs of the manual and the examples give Pillow's values, at any aspect ratio."""

import re

import numpy as np
import onnx
import pytest
from PIL import Image

from examples.demo import classifier_input, photos
from tests.support.local_server import ROOT

# Height and width: landscape, portrait, an odd margin, whole factors, and smaller than the result.
SIZES = [(427, 640), (427, 300), (256, 383), (128, 512), (40, 50)]


@pytest.fixture(scope="module")
def pictures():
    """Parts of a photograph, and noise, which shows any mistake at an edge."""
    photo = photos.read_photos()[0]
    noise = np.random.default_rng(4).integers(0, 256, photo.shape, np.uint8)
    return [np.stack([photo, noise])[:, :height, :width] for height, width in SIZES]


def assert_like_pillow(actual, expected):
    assert actual.shape == expected.shape
    difference = np.abs(actual.astype(int) - expected)
    assert difference.max() <= 1
    assert (difference == 0).mean() >= 0.99


def as_bicubic(code):
    """Makes the changes that the page lists."""
    code = code.replace('"linear"', '"cubic", cubic_coeff_a = -0.5')
    code = code.replace("float half", "float low = {{0}}, float high = {{255}}, float half")
    return re.sub(r"(\w+) = (Resize .*)", r"\1_raw = \2 \1 = Clip (\1_raw, low, high)", code)


@pytest.mark.parametrize("resampling", ["BILINEAR", "BICUBIC"])
def test_the_manuals_thumbnail(serve, pictures, tmp_path, monkeypatch, resampling):
    page = (ROOT / "docs/exporting.md").read_text()
    (code,) = [each for each in re.findall(r"(?s)```python\n(.*?)```", page) if "thumbnail" in each]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    exec(as_bicubic(code) if resampling == "BICUBIC" else code, {})
    model = serve(onnx.load("models/thumbnail.onnx"))
    assert [kind for kind, _ in model.steps()] == ["window", "window"]
    for batch in pictures:
        small = [Image.fromarray(x).resize((64, 64), Image.Resampling[resampling]) for x in batch]
        assert_like_pillow(model.run({"image": batch})["small"], np.stack(small))


def test_the_examples_classifier_input(serve, pictures):
    model = serve(classifier_input.model())
    assert [kind for kind, _ in model.steps()] == ["window", "window"]
    for batch in pictures:
        cropped = np.stack([classifier_input.crop_with_pillow(x) for x in batch])
        assert_like_pillow(classifier_input.to_photos(model(batch)), cropped)
