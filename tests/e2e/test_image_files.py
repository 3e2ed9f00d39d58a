"""PNG and JPEG files through `fenc infer`. Pillow is the independent reader and writer."""

import io
import struct
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest
from onnx import helper, parser
from PIL import ExifTags, Image, ImageOps

from examples.demo.photos import read_photos
from tests.support.local_server import CLIENT
from tests.support.onnx_models import make_model, tensor

from .harness import assert_mentions, assert_same_bits, connected_server
from .models import write_model

# Odd sides, so that no row fills a byte and no JPEG block is whole.
HEIGHT, WIDTH = 37, 53

# Each model returns its input.
MODELS = {
    "rgb": (np.uint8, [None, None, None, 3]),
    "grey": (np.uint8, [None, None, 1]),
    "rgba": (np.uint8, [None, None, 4]),
    "planes": (np.uint8, [1, 3, None, None]),
    "chw": (np.uint8, [3, HEIGHT, WIDTH]),
    "sized": (np.uint8, [None, HEIGHT, WIDTH, None]),
    "free": (np.uint8, [None] * 4),
    "deep": (np.uint16, [HEIGHT, WIDTH, None]),
    "float": (np.float32, [None, 3, None, None]),
    "double": (np.float64, [None, None, 3]),
    "float_grey": (np.float32, [None, None, 1]),
    "either_end": (np.uint8, [3, 4, 4]),
    "matrix": (np.uint8, [None, None]),
    "integers": (np.int64, [None, None, 3]),
    "batch": (np.uint8, [8, None, None, 3]),
    "features": (np.uint8, [1, 64, HEIGHT, WIDTH]),
}

TO_PLANES = "planes = Transpose<perm=[0, 3, 1, 2]>(X)\n"
POOL = "Y = MaxPool<kernel_shape=[1, 1]>(planes)"
# Their shapes show no layout. Each has the input's type, the output's, and the nodes.
GRAPHS = {
    "pool": ("uint8", "uint8", POOL.replace("planes", "X")),
    "transposed": ("uint8", "uint8", TO_PLANES + "Y = Identity(planes)"),
    "transposed_pool": ("uint8", "uint8", TO_PLANES + POOL),
    "resize": (
        "uint8",
        "uint8",
        "scales = Constant<value_floats=[1.0, 2.0, 2.0, 1.0]>() Y = Resize(X, , scales)",
    ),
    "convolution": (
        "float",
        "float",
        TO_PLANES + "w = Constant<value=float[1, 3, 1, 1] {0, 1, 0}>() green = Conv(planes, w)\n"
        "Y = Transpose<perm=[0, 2, 3, 1]>(green)",
    ),
    "cast": ("uint8", "float", "Y = Cast<to=1>(X)"),
    "to_unit": (
        "uint8",
        "float",
        "r = Cast<to=1>(X) k = Constant<value_float=255.0>() Y = Div(r, k)",
    ),
    "halved": ("uint8", "float", "r = Cast<to=1>(X) k = Constant<value_float=0.5>() Y = Mul(r, k)"),
    "divided": ("float", "float", "k = Constant<value_float=255.0>() Y = Div(X, k)"),
    "centred": ("float", "float", "m = Constant<value_floats=[0.5, 0.5, 0.25]>() Y = Sub(X, m)"),
}


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    repository = tmp_path_factory.mktemp("images")
    for name, declared in MODELS.items():
        identity = helper.make_node("Identity", ["X"], ["Y"])
        model = make_model([identity], [tensor("X", *declared)], [tensor("Y", *declared)])
        write_model(repository, name, model)
    for name, (source, target, nodes) in GRAPHS.items():
        header = '<ir_version: 10, opset_import: ["" : 22]>'
        text = f"{header} g ({source}[?, ?, ?, ?] X) => ({target}[?, ?, ?, ?] Y) {{ {nodes} }}"
        write_model(repository, name, parser.parse_model(text))
    with connected_server(repository, device="cpu") as server:
        yield server.local.address


@pytest.fixture
def infer(address, tmp_path, monkeypatch):
    """Returns stderr."""
    monkeypatch.chdir(tmp_path)

    def run(model, source, target, *flags, exit_code=0):
        command = [CLIENT, "-u", address, "infer", model, "--input", source, "--output", target]
        result = subprocess.run([*command, *flags], capture_output=True, text=True, timeout=60)
        assert result.returncode == exit_code, result.stderr
        return result.stderr

    return run


@pytest.fixture
def read(infer):
    """The tensor that a model gets from a file."""

    def run(model, source, *flags, note=None):
        notes = infer(model, source, "seen.npy", *flags)
        assert note in notes if note else notes == ""
        return np.load("seen.npy")

    return run


@pytest.fixture
def refusal(infer):
    """The message of a run that must fail and leave the folder as it was."""

    def run(model, source, target="out.npy", *flags):
        Path(target).write_bytes(b"old")
        before = {path: path.read_bytes() for path in Path().iterdir()}
        message = infer(model, source, target, *flags, exit_code=1)
        assert {path: path.read_bytes() for path in Path().iterdir()} == before
        return message

    return run


@pytest.fixture(scope="module")
def photo():
    return Image.fromarray(read_photos()[1]).resize((WIDTH, HEIGHT))


def pixels(source, mode=None):
    with Image.open(source) as image:
        upright = ImageOps.exif_transpose(image)
        return np.atleast_3d(upright.convert(mode) if mode else upright)


def noise(dtype, *shape):
    return np.random.default_rng(1).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(width, height, bits, colour_type, rows, interlaced=False, last=b""):
    """For what Pillow cannot write."""
    header = struct.pack(">IIBBBBB", width, height, bits, colour_type, 0, 0, interlaced)
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    chunks = [chunk(b"IHDR", header), chunk(b"IDAT", data), last, chunk(b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


def exif_with(orientation, byte_order="<"):
    exif = Image.Exif()
    exif.endian = byte_order
    exif[ExifTags.Base.Orientation] = orientation
    return exif.tobytes()


@pytest.mark.parametrize(
    ("model", "arrange"),
    [
        ("rgb", lambda image: image[None]),
        ("sized", lambda image: image[None]),
        ("planes", lambda image: image.transpose(2, 0, 1)[None]),
        ("chw", lambda image: image.transpose(2, 0, 1)),
    ],
)
def test_the_declared_shape_gives_the_layout(infer, read, photo, model, arrange):
    photo.save("in.png")
    assert_same_bits(read(model, "in.png"), arrange(np.array(photo)))
    assert infer(model, "in.png", "out.PNG") == ""
    assert_same_bits(pixels("out.PNG"), np.array(photo))


def test_a_shape_that_shows_no_layout(infer, read, refusal, photo):
    photo.save("in.png")
    for model in "free", "either_end":
        assert_mentions(refusal(model, "in.png"), "in.png", "--layout nhwc", "--layout nchw")
    np.save("small.npy", noise(np.uint8, 1, 3, 5, 4))
    assert_mentions(refusal("free", "small.npy", "out.png"), "out.png", "--layout")
    assert_same_bits(read("free", "in.png", "--layout", "nhwc")[0], np.array(photo))
    planes = read("free", "in.png", "--layout", "NCHW")
    assert_same_bits(planes[0], np.array(photo).transpose(2, 0, 1))
    assert infer("free", "seen.npy", "out.png") == ""
    assert_same_bits(pixels("out.png"), np.array(photo))


def test_the_inputs_layout_is_not_forced_on_a_transposed_output(infer, refusal):
    image = noise(np.uint8, 50, 4, 3)
    Image.fromarray(image).save("in.png")
    message = refusal("transposed", "in.png", "out.png", "--layout=nhwc")
    assert_mentions(message, "out.png", "either end", "[1, 3, 50, 4]", ".npy")
    infer("free", "in.png", "out.png", "--layout=nchw")
    assert_same_bits(pixels("out.png"), image)


@pytest.mark.parametrize("size", [(HEIGHT, WIDTH), (2, 1)])
def test_the_operators_give_the_layout(infer, read, size):
    image = noise(np.uint8, *size, 3)
    Image.fromarray(image).save("in.png")
    doubled = image.repeat(2, 0).repeat(2, 1)
    for model, expected in [("pool", image), ("transposed_pool", image), ("resize", doubled)]:
        planar = model != "resize"
        assert_same_bits(
            read(model, "in.png")[0], expected.transpose(2, 0, 1) if planar else expected
        )
        assert infer(model, "in.png", "out.png") == ""
        assert_same_bits(pixels("out.png"), expected)
    infer("convolution", "in.png", "out.png", "--input-white=1", "--output-white=1")
    assert_same_bits(pixels("out.png"), image[..., 1:2])
    assert_same_bits(read("pool", "in.png", "--layout=nhwc", note="treats it as nchw")[0], image)


@pytest.mark.parametrize("model", ["rgb", "planes", "grey"])
def test_an_image_as_small_as_its_channels(infer, model):
    Image.fromarray(noise(np.uint8, 3, 3)).save("in.png")
    infer(model, "in.png", "out.png")
    assert_same_bits(pixels("out.png", "RGB"), pixels("in.png", "RGB"))


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        *((mode, {}) for mode in ["1", "L", "LA", "P", "RGB", "RGBA"]),
        ("P", {"bits": 4}),
        ("P", {"transparency": bytes(range(16))}),
        ("L", {"transparency": 40}),
        ("RGBA", {"save_all": True, "append_images": [Image.new("RGBA", (WIDTH, HEIGHT))]}),
        ("RGB", {"icc_profile": b"not a profile"}),
    ],
)
def test_kinds_of_png(infer, mode, options):
    image = Image.fromarray(noise(np.uint8, HEIGHT, WIDTH, 4))
    image = image.convert("RGB").quantize(16) if mode == "P" else image.convert(mode)
    image.save("in.png", **options)
    rgba = pixels("in.png", "RGBA")
    grey = np.atleast_3d(Image.fromarray(rgba).convert("L"))
    for model, expected in [("rgba", rgba), ("rgb", rgba[None, ..., :3]), ("grey", grey)]:
        notes = infer(model, "in.png", "seen.npy", "--palette=colours")
        assert_same_bits(np.load("seen.npy"), expected)
        assert ("transparency" in notes) == (model != "rgba" and rgba[..., 3].min() < 255)
        assert ("to grey" in notes) == (model == "grey" and mode in ("P", "RGB", "RGBA"))


@pytest.mark.parametrize("options", [{}, {"bits": 2}, {"transparency": 0}])
def test_a_mask_keeps_its_palette_indices(read, refusal, options):
    classes = noise(np.uint8, HEIGHT, WIDTH, 1) % 4
    mask = Image.fromarray(classes[..., 0])
    mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, 224, 224, 192])
    mask.save("in.png", **options)
    assert_same_bits(read("grey", "in.png", note="indices"), classes)
    assert_same_bits(read("deep", "in.png", "--palette=indices"), classes.astype(np.uint16))
    assert_same_bits(read("float_grey", "in.png", "--palette=indices"), classes.astype(np.float32))
    colours = read("sized", "in.png", note="--palette indices")
    assert_same_bits(colours[0, ..., :3], pixels("in.png", "RGB"))
    assert_mentions(refusal("float_grey", "in.png"), "--palette indices", "--palette colours")
    assert_mentions(refusal("rgb", "in.png", "out.npy", "--palette=indices"), "one channel")


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_free_channels_are_the_files_own(infer, channels):
    image = noise(np.uint8, HEIGHT, WIDTH, channels)
    Image.fromarray(image.squeeze()).save("in.png")
    assert infer("sized", "in.png", "out.png") == ""
    assert_same_bits(pixels("out.png"), image)


def test_an_interlaced_png(read):
    image = noise(np.uint8, HEIGHT, WIDTH, 3)
    adam7 = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2)]
    rows = [row for y, dy, x, dx in [*adam7, (1, 2, 0, 1)] for row in image[y::dy, x::dx]]
    Path("in.png").write_bytes(png(WIDTH, HEIGHT, 8, 2, rows, interlaced=True))
    assert_same_bits(read("rgb", "in.png")[0], image)


def test_16_bit_input(read, photo):
    image = noise(np.uint16, HEIGHT, WIDTH, 3)
    Path("in.png").write_bytes(png(WIDTH, HEIGHT, 16, 2, image.astype(">u2")))
    assert_same_bits(read("deep", "in.png"), image)
    cut = read("rgb", "in.png", note="16 bits to 8")
    assert_same_bits(cut[0], np.rint(image / 257).astype(np.uint8))
    assert_same_bits(read("double", "in.png", "--input-white=1"), image / 65535)
    photo.save("shallow.png")
    assert_same_bits(read("deep", "shallow.png", note="by 257"), np.array(photo, np.uint16) * 257)


def test_16_bit_output(infer):
    image = noise(np.uint16, HEIGHT, WIDTH, 1)
    np.save("in.npy", image)
    infer("deep", "in.npy", "out.png")
    assert_same_bits(pixels("out.png"), image)
    assert "16 bits to 8" in infer("deep", "in.npy", "out.jpg")
    assert np.abs(pixels("out.jpg") - image / 257).mean() < 2


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("L", {}),
        ("RGB", {}),
        ("RGB", {"subsampling": "4:2:2", "restart_marker_rows": 1}),
        ("RGB", {"progressive": True}),
        ("RGB", {"keep_rgb": True}),
        ("RGB", {"xmp": b"<x:xmpmeta/>"}),
        ("RGB", {"exif": b"Exif\0\0II*\0\xff\xff\xff\xff"}),
        ("RGB", {"exif": exif_with(9)}),
    ],
)
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_kinds_of_jpeg(read, photo, mode, options):
    photo.convert(mode).save("in.jpeg", **options)
    assert_same_bits(read("rgb", "in.jpeg")[0], pixels("in.jpeg", "RGB"))


def test_a_cmyk_jpeg(read):
    Image.frombytes("CMYK", (WIDTH, HEIGHT), noise(np.uint8, HEIGHT, WIDTH, 4)).save("in.jpg")
    assert_same_bits(read("rgb", "in.jpg", note="CMYK")[0], pixels("in.jpg", "RGB"))


def test_harmless_oddities_of_phone_files(read, photo):
    jpeg = encoded(photo, "JPEG")
    expected = pixels(io.BytesIO(jpeg))[None]
    scan_range = jpeg.index(b"\xff\xda") + 11
    for name, contents, note in [
        ("motion_photo.jpg", jpeg + b"\0\0\0\x18ftypmp42" * 100, None),
        (
            "gain_map.jpg",
            encoded(photo, "MPO", save_all=True, append_images=[photo.rotate(9)]),
            None,
        ),
        ("no_scan_range.jpg", jpeg[:scan_range] + bytes(3) + jpeg[scan_range + 3 :], None),
        ("misnamed.png", jpeg, None),
        ("padded.jpg", jpeg[:-2] + bytes(64) + jpeg[-2:], "stray bytes"),
    ]:
        Path(name).write_bytes(contents)
        assert_same_bits(read("rgb", name, note=note), expected)


@pytest.mark.parametrize(("name", "byte_order"), [("a.jpg", "<"), ("a.jpg", ">"), ("a.png", ">")])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(read, photo, name, byte_order, orientation):
    stored = photo.transpose(Image.Transpose.TRANSPOSE) if orientation > 4 else photo
    stored.save(name, exif=exif_with(orientation, byte_order))
    note = "EXIF" if orientation > 1 else None
    assert_same_bits(read("chw", name, note=note), pixels(name).transpose(2, 0, 1))


def test_exif_after_the_pixels_of_a_png(read, photo):
    exif = chunk(b"eXIf", exif_with(6).removeprefix(b"Exif\0\0"))
    Path("in.png").write_bytes(png(HEIGHT, WIDTH, 8, 2, np.rot90(photo), last=exif))
    assert_same_bits(read("sized", "in.png", note="EXIF")[0], np.array(photo))


def test_floats_run_from_zero_to_white(infer, read, photo):
    photo.save("in.png")
    planes = np.array(photo, np.float32).transpose(2, 0, 1)[None]
    assert_same_bits(read("float", "in.png", "--input-white", "1"), planes / 255)
    assert_same_bits(read("float", "in.png", "--input-white", "255"), planes)
    for flags in (
        ["--input-white=1"],
        ["--input-white=255"],
        ["--input-white=9", "--output-white=9"],
    ):
        assert infer("float", "in.png", "out.png", *flags) == ""
        assert_same_bits(pixels("out.png"), np.array(photo))
    for white in ["0", "-1", "nan", "inf"]:
        assert "above 0" in infer("float", "a", "b", f"--input-white={white}", exit_code=2)


def test_a_range_is_taken_from_the_model_or_asked_for(infer, read, refusal, photo):
    photo.save("in.png")
    unit = np.array(photo, np.float32)[None] / 255
    for model in "cast", "to_unit", "divided":
        assert infer(model, "in.png", "out.png", "--layout=nhwc") == ""
        assert_same_bits(pixels("out.png"), np.array(photo))
    np.testing.assert_allclose(read("divided", "in.png", "--layout=nhwc"), unit, atol=1e-6)
    np.testing.assert_allclose(read("centred", "in.png"), unit - [0.5, 0.5, 0.25], atol=1e-6)

    assert_mentions(refusal("float", "in.png"), "in.png", '"X"', "--input-white")
    np.save("in.npy", unit[0].astype(np.float64))
    for model, source in [("halved", "in.png"), ("centred", "in.png"), ("double", "in.npy")]:
        message = refusal(model, source, "out.png", "--layout=nhwc")
        assert_mentions(message, "out.png", '"Y"', "--output-white")


def test_float_outputs_are_rounded_and_clipped(infer):
    np.save("in.npy", [[[-2, 0.2, 0.499], [1.001, 3, np.inf]]])
    notes = infer("double", "in.npy", "out.png", "--output-white=1")
    assert_mentions(notes, "clipped 3 of 6", "from -2 to inf")
    assert pixels("out.png").tolist() == [[[0, 51, 127], [255, 255, 255]]]


@pytest.mark.parametrize(("model", "mode"), [("planes", "RGB"), ("grey", "L")])
def test_jpeg_output(infer, photo, model, mode):
    photo.convert(mode).save("in.png")
    infer(model, "in.png", "out.jpg")
    expected = encoded(photo.convert(mode), "JPEG", quality=95, subsampling="4:4:4")
    assert_same_bits(pixels("out.jpg"), pixels(io.BytesIO(expected)))


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("matrix", ["UINT8 [-1, -1]", "3 or 4 dimensions"]),
        ("integers", ["INT64", "UINT8"]),
        ("batch", ["[8, -1, -1, 3]", "batch of 1"]),
        ("features", ["1 to 4 channels"]),
    ],
)
def test_tensors_that_are_not_images(refusal, photo, model, words):
    photo.save("in.png")
    assert_mentions(refusal(model, "in.png"), "in.png", '"X"', *words)
    assert_mentions(refusal(model, "never_read.npy", "out.png"), "out.png", '"Y"', *words)


@pytest.mark.parametrize(
    ("model", "value", "target", "cause"),
    [
        ("rgb", np.zeros((2, 5, 5, 3), np.uint8), "out.png", "batch of 1"),
        ("rgb", np.zeros((1, 0, 5, 3), np.uint8), "out.png", "empty"),
        ("free", np.zeros((1, 5, 5, 12), np.uint8), "out.png", "1 to 4 channels"),
        ("rgba", np.zeros((5, 5, 4), np.uint8), "out.jpg", "JPEG has no alpha"),
        ("grey", np.zeros((1, 70_000, 1), np.uint8), "out.jpg", "65500"),
        ("double", np.array([[[0, 0, 0], [0, np.nan, 0]]]), "out.png", "column 1 is NaN"),
    ],
)
def test_outputs_that_no_file_can_hold(refusal, model, value, target, cause):
    np.save("in.npy", value)
    assert_mentions(refusal(model, "in.npy", target, "--output-white=1"), target, cause)


def test_a_size_that_the_model_does_not_take(refusal, photo):
    takes = f"takes width {WIDTH} and height {HEIGHT}"
    # Cut short, to show that the header is enough.
    Path("a.png").write_bytes(encoded(photo.resize((90, 80)), "PNG")[:200])
    assert_mentions(refusal("chw", "a.png"), "a.png", "width 90 and height 80", takes)
    photo.save("b.jpg", exif=exif_with(6))
    assert_mentions(refusal("chw", "b.jpg"), f"width {HEIGHT}", "EXIF rotation", takes)


@pytest.mark.parametrize(
    ("kind", "options"), [("PNG", {}), ("JPEG", {}), ("JPEG", {"progressive": True})]
)
def test_truncated_files(refusal, photo, kind, options):
    whole = encoded(photo, kind, **options)
    for size in [5, 30, len(whole) // 2, len(whole) - 20, len(whole) - 2]:
        Path(f"in.{kind}").write_bytes(whole[:size])
        assert "truncated" in refusal("rgb", f"in.{kind}")


def test_damaged_and_foreign_files(refusal, photo):
    whole_png, whole_jpeg = encoded(photo, "PNG"), encoded(photo, "JPEG")
    for contents, cause in [
        (whole_png[:500] + bytes(8) + whole_png[508:], "damaged PNG"),
        (whole_jpeg[:-200] + whole_jpeg[-2:], "premature end"),
        (b"", "empty file"),
        (encoded(photo, "WEBP"), "is WebP"),
        (encoded(photo, "GIF"), "is GIF"),
        (b"\0\0\0\x18ftypheic", "is HEIC"),
        (b"<html>", "not PNG or JPEG"),
    ]:
        Path("in.jpg").write_bytes(contents)
        assert_mentions(refusal("rgb", "in.jpg"), "in.jpg", cause)


@pytest.mark.parametrize(
    ("model", "side", "cause"),
    [
        ("rgb", 2**31 - 1, "too large"),
        ("rgb", 65_000, "too large"),
        ("float", 15_000, "2 GiB"),
        ("rgb", 15_000, "damaged"),
    ],
)
def test_absurd_declared_sizes(refusal, photo, model, side, cause):
    Path("in.png").write_bytes(png(side, side, 8, 2, np.array(photo)))
    assert cause in refusal(model, "in.png")
    jpeg = bytearray(encoded(photo, "JPEG"))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, *[min(side, 65_500)] * 2)
    Path("in.jpg").write_bytes(jpeg)
    assert cause in refusal(model, "in.jpg")
