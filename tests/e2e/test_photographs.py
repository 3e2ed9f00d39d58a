"""Models that take image files: their pixels, their sizes, and what a bad file does."""

import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from io import BytesIO

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from PIL.PngImagePlugin import PngInfo
from tritonclient.utils import InferenceServerException

from tests.soak.watch import host_mib

from . import photo_models as models
from .harness import Served, assert_same_bits, import_package, refused
from .models import write_model
from .photo_models import PILLOW, as_input, decode, encode, picture

SIZES = [(320, 240), (97, 211), (64, 64), (401, 37), (17, 16), (5, 3), (1, 1)]


def with_alpha(image):
    image = image.convert("RGBA")
    image.putalpha(Image.linear_gradient("L").resize(image.size))
    return image


# A GPU decodes the first six itself.
KINDS = {
    "4:2:0": encode,
    "4:2:2": lambda image: encode(image, subsampling=1),
    "4:4:4": lambda image: encode(image, subsampling=0, quality=95),
    "grey": lambda image: encode(image.convert("L")),
    "restarts": lambda image: encode(image, restart_marker_rows=1, optimize=True),
    "a picture after its end": lambda image: encode(image) + b"\0" + encode(picture(399, 299, 1)),
    "progressive": lambda image: encode(image, progressive=True),
    "CMYK": lambda image: encode(image.convert("CMYK")),
    "RGB JPEG": lambda image: encode(image, keep_rgb=True),
    "PNG": lambda image: encode(image, "PNG"),
    "palette PNG": lambda image: encode(image.convert("P"), "PNG"),
    "1-bit PNG": lambda image: encode(image.convert("1"), "PNG"),
    "PNG with alpha": lambda image: encode(with_alpha(image), "PNG"),
    "grey PNG with alpha": lambda image: encode(with_alpha(image).convert("LA"), "PNG"),
    "WebP": lambda image: encode(image, "WEBP"),
    "lossless WebP with alpha": lambda image: encode(with_alpha(image), "WEBP", lossless=True),
}
ON_GPU = list(KINDS)[:6]


def assert_close(actual, expected, levels):
    assert actual.shape == expected.shape
    assert np.abs(actual.astype(float) - expected).max() <= levels


@pytest.fixture
def levels(device):
    """How far a plain JPEG may be from Pillow's pixels."""
    return 3 if device == "cuda" else 0


def resized(file, height=24, width=32):
    image = Image.fromarray(decode(file))
    return np.asarray(models.resize_width_first(image, (width, height), Image.Resampling.BILINEAR))


@pytest.mark.parametrize("kind", KINDS)
def test_files_decode_to_pillows_pixels(serve, levels, kind):
    fast, exact = serve(models.decoding()), serve(models.decoding(), jpeg_decoder="exact")
    for size in SIZES:
        file = KINDS[kind](picture(*size))
        assert_close(fast(as_input(file))[0], decode(file), levels if kind in ON_GPU else 0)
        assert_same_bits(exact(as_input(file))[0], decode(file))


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_16_bit_pngs_decode_as_in_pillow(serve, channels):
    values = np.uint16([[0, 7, 255, 256, 4095, 65535]])[..., None].repeat(channels, 2)
    file = import_package("cv2").imencode(".png", values)[1].tobytes()
    assert_same_bits(serve(models.decoding())(as_input(file))[0], decode(file))


@pytest.mark.parametrize("codec", ["PNG", "WEBP"])
def test_transparency_over_white(serve, codec):
    file = encode(with_alpha(picture(50, 256)), codec)
    white = Image.new("RGBA", (50, 256), "white")
    expected = Image.alpha_composite(white, Image.open(BytesIO(file))).convert("RGB")
    assert_same_bits(
        serve(models.decoding(transparency="white"))(as_input(file))[0], np.array(expected)
    )


@pytest.mark.parametrize(
    ("decoder", "expected"),
    [
        ('ImageDecoder <pixel_format = "BGR">', lambda file: decode(file)[..., ::-1]),
        ('ImageDecoder <pixel_format = "Grayscale">', lambda file: decode(file, "L")[..., None]),
        ("com.microsoft.extensions.DecodeImage", lambda file: decode(file)[..., ::-1]),
        ('com.microsoft.extensions.DecodeImage <color_space = "RGB">', decode),
    ],
    ids=["BGR", "grey", "DecodeImage", "DecodeImage as RGB"],
)
def test_decoders_alone_and_in_a_sequence(serve, levels, decoder, expected):
    alone, mapped = serve(models.one_file(decoder)), serve(models.decoding(decoder))
    for file in (encode(picture(640, 427)), encode(picture(33, 20), "PNG")):
        assert_close(alone(np.frombuffer(file, np.uint8)), expected(file), levels)
        assert_close(mapped(as_input(file, file)), np.stack([expected(file)] * 2), levels)


@pytest.mark.parametrize("codec", ["JPEG", "PNG", "WEBP"])
def test_orientation_is_a_setting(serve, levels, codec):
    files = []
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        files.append(encode(picture(90, 50), codec, exif=exif))
    upright = [encode(ImageOps.exif_transpose(Image.open(BytesIO(file))), "PNG") for file in files]
    applying = models.thumbnails(exif_orientation="apply")
    for model, expected in [
        (serve(models.thumbnails()), files),
        (serve(applying), upright),
        (serve(applying, exif_orientation="ignore"), files),
    ]:
        assert_close(model(as_input(*files)), np.stack(list(map(resized, expected))), levels)
    assert model.plan()["images"]["exif_orientation"] == "ignore"


def test_mixed_sizes_and_kinds_in_one_request(serve, device):
    model = serve(models.thumbnails(), jpeg_decoder="exact")
    files = [make(picture(*size)) for make in KINDS.values() for size in SIZES]
    assert_same_bits(model(as_input(*files)), np.stack(list(map(resized, files))))
    assert model(as_input()).shape == (0, 24, 32, 3)
    assert model.steps() == [("decode", device), ("window", device)]
    assert model.plan()["fallbacks"] == []


def test_both_orders_of_pillow_13_in_one_request(serve):
    files = [encode(picture(*size), "PNG") for size in SIZES]
    expected = [
        Image.open(BytesIO(file)).resize((32, 24), Image.Resampling.BILINEAR) for file in files
    ]
    pixels = serve(models.thumbnails(), resize_order="pillow_13")(as_input(*files))
    assert_same_bits(pixels, np.stack(expected))


@pytest.mark.parametrize("kind", ON_GPU)
def test_decoding_only_the_crop_changes_no_value(serve, kind):
    """The Resize keeps the crop's size, so any change at its edges would show in full."""
    random = np.random.default_rng(1)
    noise = Image.fromarray(random.integers(0, 256, (75, 90, 3), np.uint8))
    file = KINDS[kind](noise)
    model = serve(
        models.parse(f"""g (seq(uint8[?]) X, int64[2] starts, int64[2] ends) => (Y)
        <int64[2] axes = {{0, 1}}, float[2] same = {{1, 1}}> {{
          each = SequenceMap <body = one (file) => (result) {{
            image = ImageDecoder (file)
            part = Slice (image, starts, ends, axes)
            result = Resize <mode = "linear", {PILLOW}> (part, , same)
          }}> (X)
          Y = ConcatFromSequence <axis = 0, new_axis = 1> (each)
        }}"""),
        jpeg_decoder="exact",
    )
    for _ in range(60):
        starts = random.integers(0, (75, 90))
        ends = starts + random.choice([1, 2, 16, 90], 2)
        [crop] = model.run({"X": as_input(file), "starts": starts, "ends": ends})["Y"]
        assert_same_bits(crop, decode(file)[starts[0] : ends[0], starts[1] : ends[1]])


FLOATS = "floats = Cast <to = 1> (image)"
# None of these is the one step that equals Pillow, and the last three are several steps.
BODIES = {
    "resized as floats": f'{FLOATS} result = Resize <mode = "cubic", {PILLOW}> (floats, , , size)',
    "only cropped": "result = CenterCropPad <axes = [0, 1]> (image, size)",
    "nearest": "result = Resize <axes = [0, 1]> (image, , , size)",
    "colours picked": """a = CenterCropPad <axes = [0, 1]> (image, size)
        result = Gather <axis = 2> (a, order)""",
    "less its mean": f"""{FLOATS} mean = ReduceMean (floats) a = Sub (floats, mean)
        result = CenterCropPad <axes = [0, 1]> (a, size)""",
    "from its size": "a = Shape (image) result = Mul (a, order)",
}
BODY_CONSTANTS = "int64[2] size = {20, 31}, int64[3] order = {2, 0, 1}"


@pytest.mark.parametrize("body", BODIES)
def test_any_body_gives_what_it_gives_alone(serve, body):
    mapped = serve(models.for_each_file(BODIES[body], BODY_CONSTANTS))
    graph = f"g (uint8[?, ?, 3] image) => (result) <{BODY_CONSTANTS}> {{ {BODIES[body]} }}"
    alone = serve(models.parse(graph))
    files = [encode(picture(*size), "PNG") for size in SIZES]
    expected = [alone.run({"image": decode(file)})["result"] for file in files]
    assert_same_bits(mapped(as_input(*files)), np.stack(expected))
    assert mapped.plan()["row_wise"]


def test_a_body_that_fails_names_the_file(serve):
    model = serve(
        models.for_each_file("a = Gather (image, row) result = ReduceMax (a)", "int64 row = {9}")
    )
    files = [encode(picture(20, height), "PNG") for height in (10, 9)]
    with refused("INVALID_ARGUMENT", "file at position 1", "index 9"):
        model(as_input(*files))


def test_the_model_zoos_form_takes_files(serve, levels):
    """ONNX gives both axes one scale, and Pillow each its own, so here no side is rounded."""
    files = [encode(picture(*size)) for size in [(320, 160), (96, 219), (64, 64), (400, 40)]]
    expected = []
    for file in files:
        image = Image.open(BytesIO(file))
        size = [side * 32 // min(image.size) for side in image.size]
        left, top = ((side - 28) // 2 for side in size)
        square = resized(file, size[1], size[0])[top : top + 28, left : left + 28]
        expected.append((square - np.float32([123.675, 116.28, 103.53])).transpose(2, 0, 1))
    assert_close(serve(models.zoo_model())(as_input(*files)), np.stack(expected), levels + 1e-4)


def test_a_shape_may_depend_on_all_the_sizes(serve):
    model = serve(models.padded_to_the_largest())
    wide, tall = encode(picture(6, 2), "PNG"), encode(picture(2, 4), "PNG")
    expected = np.zeros((2, 4, 6, 3), np.uint8)
    expected[0, 1:3], expected[1, :, 2:4] = decode(wide), decode(tall)
    assert_same_bits(model(as_input(wide, tall)), expected)
    assert_same_bits(model(as_input(tall))[0], decode(tall))
    assert "ConcatFromSequence" in model.plan()["why_not_row_wise"]


def test_results_of_two_shapes_cannot_be_joined(serve):
    with refused("INVALID_ARGUMENT", "position 1, of 9 x 8", "[8, 9, 3]", "[8, 8, 3]"):
        serve(models.decoding())(as_input(encode(picture(8, 8)), encode(picture(9, 8))))


def png_claiming(width, height):
    header = b"IHDR" + struct.pack(">II5B", width, height, 8, 2, 0, 0, 0)
    return (
        (file := encode(picture(4, 4), "PNG"))[:12]
        + header
        + struct.pack(">I", zlib.crc32(header))
        + file[33:]
    )


def jpeg_claiming(width, height):
    file = encode(picture(16, 16))
    at = file.index(b"\xff\xc0") + 5
    return file[:at] + struct.pack(">HH", height, width) + file[at + 4 :]


def with_many_scans():
    file = encode(picture(16, 16), progressive=True)
    return file[:-2] + file[file.rindex(b"\xff\xda") : -2] * 100 + file[-2:]


def halved(file):
    return file[: len(file) // 2]


def with_a_hole(file):
    return file[: len(file) // 2] + file[-200:]


def with_zeros_inside(file):
    return file[: len(file) // 2] + bytes(40) + file[len(file) // 2 + 40 :]


BAD_FILES = {
    "empty": (lambda: b"", "empty"),
    "a path": (lambda: b"photos/cat.jpg", "not the bytes of a JPEG, PNG or WebP"),
    "base64": (lambda: b"/9j/4AAQSkZJRg", "base64"),
    "GIF": (lambda: encode(picture(9, 9), "GIF"), "GIF"),
    "cut JPEG": (lambda: halved(encode(picture(200, 200))), "truncated"),
    "cut JPEG with an end": (lambda: halved(encode(picture(200, 200))) + b"\xff\xd9", "damaged"),
    "JPEG with a hole": (lambda: with_a_hole(encode(picture(200, 200))), "damaged"),
    "JPEG short of restarts": (
        lambda: halved(encode(picture(200, 200), restart_marker_rows=1)) + b"\xff\xd9",
        "damaged",
    ),
    "JPEG that claims more": (lambda: jpeg_claiming(640, 480), "damaged"),
    "cut PNG": (lambda: halved(encode(picture(99, 99), "PNG")), "truncated"),
    "cut WebP": (lambda: halved(encode(picture(99, 99), "WEBP")), "truncated"),
    "damaged PNG": (lambda: with_zeros_inside(encode(picture(99, 99), "PNG")), "damaged PNG"),
    "JPEG of no height": (lambda: jpeg_claiming(16, 0), "no pixels"),
    "JPEG bomb": (lambda: jpeg_claiming(65535, 65535), "65535 x 65535; the limit is"),
    "PNG bomb": (lambda: png_claiming(2**31 - 1, 2**31 - 1), "the limit is"),
    "PNG strip": (lambda: png_claiming(1, 65536), "65535 on a side"),
    "many scans": (with_many_scans, "more than 100 scans"),
    "animation": (
        lambda: encode(picture(9, 9), "WEBP", save_all=True, append_images=[picture(9, 9, 1)]),
        "animated",
    ),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_file_is_named(serve, levels, kind):
    make, cause = BAD_FILES[kind]
    model, good = serve(models.thumbnails()), encode(picture(64, 48))
    with refused("INVALID_ARGUMENT", 'input "X": the file at position 2', cause):
        model(as_input(good, good, make(), good))
    assert_close(model(as_input(good))[0], resized(good), levels)


def test_a_damaged_jpeg_never_shows_an_earlier_picture(serve, levels):
    """Where its data ends early, a GPU's hardware decoder leaves what it last decoded."""
    model, random = serve(models.decoding()), np.random.default_rng(2)
    red, whole = encode(Image.new("RGB", (200, 200), "red")), encode(picture(200, 200).convert("L"))
    for file in (whole, encode(Image.open(BytesIO(whole)).convert("RGB"))):
        for start in random.integers(700, len(file) - 300, 20):
            damaged = file[:start] + file[start + random.choice([1, 9, 250]) :]
            model(as_input(red))
            with suppress(InferenceServerException):
                assert_close(model(as_input(damaged))[0], decode(damaged), 2 * levels)


def test_a_large_batch_is_shared_with_the_host_and_repeats_its_values(gpu, serve):
    model = serve(models.thumbnails())
    files = [encode(picture(200 + i, 300 - i, i)) for i in range(200)]
    pixels = model(as_input(*files))
    assert_close(pixels, np.stack(list(map(resized, files))), 3)
    assert_same_bits(model(as_input(*files)), pixels)


def test_a_pngs_text_is_not_inflated(start_server, tmp_path):
    write_model(tmp_path, "m", models.decoding())
    model, text = Served(start_server(tmp_path, device="cpu"), "m"), PngInfo()
    text.add_text("note", "a" * 7_000_000, zip=True)
    text.chunks *= 100
    file = encode(picture(4, 4), "PNG", pnginfo=text)
    assert_same_bits(model(as_input(file))[0], np.array(picture(4, 4)))
    assert host_mib(model.server.local, "VmHWM") < 400


def test_single_photographs_merge_and_a_bad_one_fails_alone(serve):
    model = serve(models.thumbnails(), max_queue_delay="300ms")
    files = [encode(picture(40 + 9 * i, 90 - 7 * i)) for i in range(8)]
    alone = model(as_input(*files))
    before = model.metric("fenc_batch_rows_count")
    with ThreadPoolExecutor(len(files) + 1) as clients:
        assert_same_bits(np.concatenate(list(clients.map(model, map(as_input, files)))), alone)
        assert model.metric("fenc_batch_rows_count") - before < len(files) / 2

        bad = clients.submit(model, as_input(BAD_FILES["damaged PNG"][0]()))
        assert_same_bits(np.concatenate(list(clients.map(model, map(as_input, files)))), alone)
        with refused("INVALID_ARGUMENT", "position 0", "damaged PNG"):
            bad.result()


def test_requests_whose_results_differ_in_shape_do_not_merge(serve):
    model = serve(models.decoding(), max_queue_delay="100ms")
    files = [encode(picture(*size), "PNG") for size in [(6, 4), (4, 6), (6, 4), (4, 6)]]
    with ThreadPoolExecutor(len(files)) as clients:
        for file, [pixels] in zip(files, clients.map(model, map(as_input, files)), strict=True):
            assert_same_bits(pixels, decode(file))


def test_pixels_are_limited_for_the_whole_request_by_its_headers(start_server, tmp_path):
    write_model(tmp_path, "m", models.thumbnails())
    limited = Served(start_server(tmp_path, max_request_pixels=10_000), "m")
    file = encode(picture(50, 50))
    assert len(limited(as_input(*[file] * 4))) == 4
    with refused("RESOURCE_EXHAUSTED", "12500 pixels", "--max-request-pixels is 10000"):
        limited(as_input(*[file] * 5))

    usual = Served(start_server(tmp_path), "m")
    with refused("RESOURCE_EXHAUSTED", "--max-request-pixels"):
        usual(as_input(*[png_claiming(13_000, 13_000)] * 7))
    with refused("RESOURCE_EXHAUSTED", "16385 files; the limit is 16384"):
        usual(as_input(*[b"x"] * 16_385))
    assert usual.metric("fenc_batch_rows_count") == 0


def test_a_batch_larger_than_the_gpus_pool_goes_in_waves(gpu, start_server, tmp_path):
    write_model(tmp_path, "m", models.thumbnails())
    model = Served(start_server(tmp_path, device="cuda", cuda_memory_pool_byte_size=16 << 20), "m")
    files = [encode(picture(700 + i, 500, i), "PNG" if i % 7 == 0 else "JPEG") for i in range(30)]
    assert_close(model(as_input(*files)), np.stack(list(map(resized, files))), 3)
    with refused("RESOURCE_EXHAUSTED", "GPU memory"):
        model(as_input(encode(picture(3000, 2000))))


REFUSED = {
    "g (seq(float[?]) X) => (Y) { Y = ConcatFromSequence <axis = 0> (X) }": "sequence of FP32",
    "g (seq(uint8[?]) X) => (Y) { Y = ConcatFromSequence <axis = 0> (X) }": "only a decoder",
    "g (seq(uint8[?, ?, 3]) X) => (Y) { Y = Identity (X) }": "is a sequence",
    "g (seq(uint8[?, ?, 3]) X) => (Y) { Y = SequenceLength (X) }": "only SequenceMap",
    "g (seq(uint8[?, ?, 3]) X) => (Y) { Y = ConcatFromSequence <axis = 1> (X) }": "along axis 0",
    "g (uint8[?] X) => (Y) { a = Add (X, X) Y = ImageDecoder (a) }": "straight from an input",
    "g (float[?] X) => (Y) { a = Cast <to = 16> (X) Y = Neg (a) }": "cast last",
}


@pytest.mark.parametrize("graph", REFUSED, ids=REFUSED.values())
def test_models_that_cannot_be_served(serve, graph):
    with refused(("INVALID_ARGUMENT", "UNIMPLEMENTED"), REFUSED[graph]):
        serve(models.parse(graph))


def test_a_misspelled_setting_is_refused(serve):
    with refused("INVALID_ARGUMENT", '"fenc.exif_orientation" is "yes"', "ignore or apply"):
        serve(models.decoding(exif_orientation="yes"))
