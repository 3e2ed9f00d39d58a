"""Resizing UINT8 pixels gives the very values of Pillow, or if the model asks, of OpenCV."""

import re

import numpy as np
import onnx
import pytest
from PIL import Image

from examples.demo import photos
from tests.support.local_server import ROOT

from .harness import assert_same_bits, import_package
from .photo_models import parse, resize_width_first

# Height and width: landscape, portrait, an odd margin, whole factors, and smaller than the result.
SIZES = [(427, 640), (427, 300), (256, 383), (128, 512), (40, 50)]
FILTERS = {
    Image.Resampling.BILINEAR: 'mode = "linear"',
    Image.Resampling.BICUBIC: 'mode = "cubic", cubic_coeff_a = -0.5',
}
ANTIALIAS = "antialias = 1, exclude_outside = 1"


@pytest.fixture(scope="module")
def pictures():
    """Parts of a photograph, and noise, which shows any mistake at an edge."""
    photo = photos.read_photos()[0]
    noise = np.random.default_rng(4).integers(0, 256, photo.shape, np.uint8)
    return [np.stack([photo, noise])[:, :height, :width] for height, width in SIZES]


def with_pillow(batch, height, width, resampling, resize=resize_width_first):
    """A channel at a time, as Pillow would take a fourth for alpha."""
    planes = batch.transpose(0, 3, 1, 2).reshape(-1, *batch.shape[1:3])
    resized = [resize(Image.fromarray(plane), (width, height), resampling) for plane in planes]
    return np.reshape(resized, (len(batch), -1, height, width)).transpose(0, 2, 3, 1).copy()


@pytest.mark.parametrize("resampling", FILTERS)
def test_the_manuals_thumbnail(serve, pictures, tmp_path, monkeypatch, resampling):
    page = (ROOT / "docs/exporting.md").read_text()
    (code,) = [each for each in re.findall(r"(?s)```python\n(.*?)```", page) if "thumbnail" in each]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    exec(code.replace('mode = "linear"', FILTERS[resampling]), {})
    model = serve(onnx.load("models/thumbnail.onnx"))
    assert [kind for kind, _ in model.steps()] == ["window"]
    for batch in pictures:
        assert_same_bits(
            model.run({"image": batch})["small"], with_pillow(batch, 64, 64, resampling)
        )


def random_cases(count):
    random = np.random.default_rng(2)
    for _ in range(count):
        sides = random.choice([1, 2, 3, 7, 16, 31, 64, 99, 100], 4) + random.choice(
            [0, 0, 200], 4
        ) * [0, 1, 0, 1]
        shape = (random.integers(1, 3), *sides[:2], random.integers(1, 5))
        # Black and white only, which takes bicubic furthest out of range, or any levels.
        levels = random.choice([2, 256])
        yield (
            (random.integers(0, levels, shape) * (255 // (levels - 1))).astype(np.uint8),
            sides[2:],
        )


@pytest.mark.parametrize("resampling", FILTERS)
@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize(
    ("passes", "resize"), [("width_first", resize_width_first), ("pillow_13", Image.Image.resize)]
)
def test_any_sizes_and_channels(serve, resampling, layout, passes, resize):
    order, axes = ((0, 1, 2, 3), [1, 2]) if layout == "NHWC" else ((0, 3, 1, 2), [2, 3])
    model = serve(
        parse(
            f"""g (uint8[?, ?, ?, ?] X, int64[2] size) => (Y) {{
          Y = Resize <{FILTERS[resampling]}, {ANTIALIAS}, axes = {axes}> (X, , , size) }}""",
            resize_order=passes,
        )
    )
    for batch, size in random_cases(150):
        result = model.run({"X": batch.transpose(order).copy(), "size": size})["Y"]
        expected = with_pillow(batch, *size, resampling, resize)
        assert_same_bits(result, expected.transpose(order).copy())


def test_opencvs_rounding(serve, pictures):
    cv2 = import_package("cv2")
    graph = """g (uint8[?, ?, ?, 3] X, int64[2] size) => (Y) {
      Y = Resize <mode = "linear", axes = [1, 2]> (X, , , size) }"""
    model = serve(parse(graph, bilinear_rounding="opencv"))
    for batch in pictures:
        for size in [(64, 256), (213, 320), (480, 641)]:
            expected = np.stack([cv2.resize(picture, size[::-1]) for picture in batch])
            gaps = np.abs(
                model.run({"X": batch, "size": np.int64(size)})["Y"].astype(int) - expected
            )
            # Where it enlarges, OpenCV rounds the rows beyond the first and last pixels twice.
            edge = size[0] // batch.shape[1] if size[0] > batch.shape[1] else 0
            assert gaps.max() <= 1
            assert not gaps[:, edge : size[0] - edge].any()


SHORTER_SIDE = """size = Shape <start = 1, end = 3> (X) shorter = ReduceMin (size)
    scaled = Mul (size, side) new = Div (scaled, shorter)"""
CONSTANTS = (
    "int64 side = {32}, int64[2] square = {32, 32}, int64[2] axes = {1, 2}, int64[2] zeros = {0, 0}"
)
RESIZE = f'resized = Resize <mode = "linear", {ANTIALIAS}, axes = [1, 2]> (X, , , new)'


@pytest.mark.parametrize(
    "nodes",
    [
        f"{SHORTER_SIDE} {RESIZE} Y = CenterCropPad <axes = [1, 2]> (resized, square)",
        f"{SHORTER_SIDE} {RESIZE} a = Sub (new, square) Y = Slice (resized, a, new, axes)",
        f"""{SHORTER_SIDE.replace("Min", "Max")} {RESIZE} a = Sub (square, new)
            pads = Concat <axis = 0> (zeros, a) Y = Pad (resized, pads, , axes)""",
        f"""{SHORTER_SIDE} n = Shape <end = 1> (X) c = Shape <start = 3> (X)
            all = Concat <axis = 0> (n, new, c) Y = Resize (X, , , all)""",
    ],
    ids=["shortest edge", "computed crop", "letterbox", "as PyTorch lists sizes"],
)
def test_sizes_that_come_from_the_image_leave_it_row_wise(gpu_plan, nodes):
    assert gpu_plan(parse(f"g (uint8[N, H, W, 3] X) => (Y) <{CONSTANTS}> {{ {nodes} }}"))[
        "row_wise"
    ]


@pytest.mark.parametrize(
    ("nodes", "culprit"),
    [
        (
            f"{SHORTER_SIDE.replace('start = 1, end = 3', 'end = 2')} {RESIZE} Y = Neg (resized)",
            "Resize",
        ),
        (f"{SHORTER_SIDE} Y = Resize <axes = [0, 1]> (X, , , new)", "Resize"),
        (f"{SHORTER_SIDE} Y = Slice (X, zeros, new)", "Slice"),
        (f"{SHORTER_SIDE} p = Concat <axis = 0> (new, zeros, zeros, zeros) Y = Pad (X, p)", "Pad"),
        ("Y = CenterCropPad <axes = [0, 1]> (X, square)", "CenterCropPad"),
    ],
)
def test_the_node_that_mixes_rows_is_named(gpu_plan, nodes, culprit):
    plan = gpu_plan(parse(f"g (uint8[N, H, W, 3] X) => (Y) <{CONSTANTS}> {{ {nodes} }}"))
    assert not plan["row_wise"]
    assert f"({culprit})" in plan["why_not_row_wise"]
