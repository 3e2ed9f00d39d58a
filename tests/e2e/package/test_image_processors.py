"""fenc.from_image_processor gives what the libraries' own processors give."""

import json
import pickle
import subprocess
import sys
from io import BytesIO
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from PIL import ExifTags, Image

import fenc
from tests.e2e.harness import PYTORCH_PACKAGES, assert_same_bits, import_package
from tests.e2e.photo_models import encode, photograph, picture, resize_width_first
from tests.support.local_server import ROOT

# Widths and heights. They have odd margins, and pass DETR's limit on the longer side.
SIZES = [(500, 375), (333, 500), (256, 256), (641, 427), (1100, 300), (150, 97), (259, 256)]
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
# Those of google/vit-base-patch16-224, microsoft/resnet-50, facebook/dinov2-small,
# openai/clip-vit-base-patch32 and facebook/detr-resnet-50 come first.
CONFIGS = {
    "ViT": {"image_mean": [0.5] * 3, "image_std": [0.5] * 3, "size": 224},
    "ConvNext": {"crop_pct": 0.875, "resample": 3, "size": 224, **IMAGENET},
    "Bit": {"size": {"shortest_edge": 256}, "crop_size": {"height": 224, "width": 224}, **IMAGENET},
    "CLIP": {"size": 224, "crop_size": 224, "resample": 3},
    "Detr": {"format": "coco_detection", "size": {"shortest_edge": 800, "longest_edge": 1333}},
    "ConvNext at 384": {},
    "DeiT": {},
    "Siglip": {"rescale_factor": 0.01, "do_normalize": False},
    "CLIP that pads": {"size": 61, "crop_size": {"height": 80, "width": 70}},
    "Detr of old": {"size": 100, "max_size": 150},
    "Detr to one size": {
        "size": {"max_height": 90, "max_width": 120},
        "pad_size": {"height": 96, "width": 128},
    },
}

# transformers looks for both, and must find them if another test has imported them.
pytestmark = pytest.mark.usefixtures("torchvision")


@pytest.fixture(scope="module")
def files():
    return [encode(picture(*size, number), quality=90) for number, size in enumerate(SIZES)]


@pytest.fixture(scope="module")
def images(files):
    return [Image.open(BytesIO(file)) for file in files]


@pytest.fixture(scope="module")
def torchvision(torch):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [*sys.path, str(PYTORCH_PACKAGES)])
        import_package("torchvision.transforms.v2")
        yield import_package("torchvision")


def assert_levels(actual, expected, level, device, equal=1.0):
    """On the CPU this share is equal and the rest within a level; on a GPU, within three."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    gaps = np.abs(actual - expected) / level
    assert gaps.max() < (3.01 if device == "cuda" else 1.01)
    assert device == "cuda" or (gaps < 0.01).mean() >= equal


def processor_of(name):
    family = name.split()[0]
    return getattr(import_package("transformers"), f"{family}ImageProcessorPil")(**CONFIGS[name])


@pytest.mark.parametrize("name", CONFIGS)
def test_hugging_face(files, images, device, name):
    processor = processor_of(name)
    expected = processor(images, return_tensors="np")
    level = processor.rescale_factor / (
        np.min(processor.image_std) if processor.do_normalize else 1
    )
    typed = {"image_processor_type": f"{name.split()[0]}ImageProcessor", **CONFIGS[name]}
    for source in (processor, CONFIGS[name] if name == "ViT" else typed):
        model = fenc.from_image_processor(source, device)
        outputs = model.run({"image": files})
        assert list(outputs) == sorted(expected, reverse=True)
        assert_levels(outputs["pixel_values"], expected["pixel_values"], level, device)
        if "pixel_mask" in outputs:
            assert_same_bits(outputs["pixel_mask"], expected["pixel_mask"])
        assert model.row_wise == (name not in ("Detr", "Detr of old"))
        assert len(model.run({"image": []})["pixel_values"]) == 0


def test_detrs_sizes_at_any_aspect_ratio():
    sizes = import_package("transformers.image_transforms").get_size_with_aspect_ratio
    config = {"image_processor_type": "DetrImageProcessor", "size": 24, "max_size": 41}
    model = fenc.from_image_processor(config, "cpu")
    for height in range(8, 60):
        for width in (9, 23, 24, 41, 42, 59):
            mask = model.run({"image": [encode(picture(width, height), "PNG")]})["pixel_mask"]
            assert mask.shape[1:] == sizes((height, width), 24, 41)


def test_a_config_of_a_fast_processor_resizes_the_width_first():
    config = {"image_processor_type": "ViTImageProcessorFast", "size": 32}
    model = fenc.from_image_processor(config, "cpu", layout="NHWC", dtype="uint8")
    [pixels] = model.run({"image": [encode(tall := picture(50, 200), "PNG")]})["pixel_values"]
    assert_same_bits(
        pixels, np.array(resize_width_first(tall, (32, 32), Image.Resampling.BILINEAR))
    )


def test_a_processor_that_converts_to_rgb_treats_transparency_as_it_does():
    image = picture(60, 40).convert("RGBA")
    image.putalpha(Image.linear_gradient("L").resize(image.size))
    processor = processor_of("CLIP")
    result = fenc.from_image_processor(processor, "cpu").run({"image": [encode(image, "PNG")]})
    np.testing.assert_allclose(
        result["pixel_values"], processor([image])["pixel_values"], atol=1e-5
    )


def transforms_of(torchvision, torch):
    """Each has the share of values that equal torchvision's, whose own kernels round otherwise."""
    v1, v2 = torchvision.transforms, torchvision.transforms.v2
    bicubic, models = v1.InterpolationMode.BICUBIC, torchvision.models
    normalise = v1.Normalize(*IMAGENET.values())
    to_floats = [v1.ToTensor(), normalise]
    v2_to_floats = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(*IMAGENET.values())]
    yield v1.Compose([v1.Resize(256), v1.CenterCrop(224), *to_floats]), 1
    yield v1.Compose([v1.Resize(90, bicubic, max_size=150), v1.CenterCrop(101), *to_floats]), 1
    yield v1.Compose([v1.CenterCrop((90, 99)), v1.Resize((50, 60)), *to_floats]), 1
    yield v1.Compose([v1.ToTensor(), v1.Resize((50, 60), bicubic), normalise]), 1
    yield v1.Compose([v1.ToTensor(), v1.Resize((50, 60), antialias=False), normalise]), 0.999
    yield v1.Compose([v1.PILToTensor(), v1.Resize((50, 60)), *v2_to_floats]), 0.98
    yield v2.Compose([v2.ToImage(), v2.Resize(256), v2.CenterCrop(224), *v2_to_floats]), 0.98
    yield models.ResNet50_Weights.IMAGENET1K_V2.transforms(), 1
    yield models.EfficientNet_B0_Weights.DEFAULT.transforms(), 1


def test_torchvision(files, images, device, torchvision, torch):
    for transform, equal in transforms_of(torchvision, torch):
        expected = torch.stack([transform(image) for image in images]).numpy()
        pixels = fenc.from_image_processor(transform, device).run({"image": files})["pixel_values"]
        assert_levels(pixels, expected, 1 / 255 / 0.224, device, equal)
    weights = torchvision.models.ResNet18_Weights.DEFAULT
    assert fenc.from_image_processor(weights, "cpu").outputs[0].shape == (-1, 3, 224, 224)


@pytest.mark.parametrize(("mode", "size"), [("center", 235), ("squash", (235, 235))])
def test_timm(files, images, torchvision, torch, tmp_path, mode, size):
    config = {"input_size": [3, 224, 224], "interpolation": "bicubic", "crop_pct": 0.95}
    config |= {"crop_mode": mode, "mean": [0.5, 0.4, 0.3], "std": [0.2] * 3, "num_classes": 1000}
    (tmp_path / "config.json").write_text(json.dumps({"pretrained_cfg": config}))
    v1 = torchvision.transforms
    steps = [v1.Resize(size, v1.InterpolationMode.BICUBIC), v1.CenterCrop(224), v1.ToTensor()]
    transform = v1.Compose([*steps, v1.Normalize(config["mean"], config["std"])])
    expected = torch.stack([transform(image) for image in images]).numpy()
    for source in (config, tmp_path):
        model = fenc.from_image_processor(source, "cpu")
        assert_same_bits(model.run({"image": files})["pixel_values"], expected)


@pytest.mark.parametrize("scale_up", [True, False])
def test_letterbox(files, images, device, scale_up):
    cv2 = import_package("cv2")
    model = fenc.from_image_processor(fenc.Letterbox((320, 416), scale_up=scale_up), device)
    outputs = model.run({"image": files})
    expected = np.full((len(files), 320, 416, 3), 114, np.float32)
    for i, image in enumerate(images):
        scale = min(320 / image.height, 416 / image.width, np.inf if scale_up else 1)
        width, height = (round(side * scale) for side in image.size)
        left, top = (416 - width) // 2, (320 - height) // 2
        expected[i, top : top + height, left : left + width] = cv2.resize(
            np.array(image), (width, height)
        )
        assert (outputs["scale"][i], outputs["offsets"][i].tolist()) == (
            np.float32(scale),
            [left, top],
        )
    assert_levels(
        outputs["pixel_values"], expected.transpose(0, 3, 1, 2) / 255, 1 / 255, device, 0.999
    )
    assert model.row_wise
    assert model.outputs[0].shape == (-1, 3, 320, 416)


@pytest.mark.parametrize("name", ["CLIP that pads", "Detr of old"])
def test_layouts_orders_and_types(files, device, name):
    def run(**options):
        model = fenc.from_image_processor(processor_of(name), device, **options)
        return model.run({"image": files})["pixel_values"]

    usual = run()
    assert_same_bits(
        run(layout="NHWC", channel_order="BGR"), usual.transpose(0, 2, 3, 1)[..., ::-1].copy()
    )
    assert_same_bits(run(dtype=np.float16), usual.astype(np.float16))
    assert_same_bits(run(dtype="bf16"), usual.astype(import_package("ml_dtypes").bfloat16))
    processor, levels = processor_of(name), run(dtype="uint8", layout="NHWC")
    normalised = ((levels / 255 - processor.image_mean) / processor.image_std).transpose(0, 3, 1, 2)
    assert levels.dtype == np.uint8
    np.testing.assert_allclose(np.where(usual == 0, 0, normalised), usual, atol=1e-5)


def test_orientation_and_exact_pixels(files, device):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    turned = encode(picture(90, 60), exif=exif)
    upright = Image.open(BytesIO(turned)).transpose(Image.Transpose.ROTATE_270)
    options = {"exif_orientation": True, "exact_pixels": True}
    model = pickle.loads(pickle.dumps(fenc.from_image_processor(CONFIGS["ViT"], device, **options)))
    expected = processor_of("ViT")([upright])["pixel_values"]
    np.testing.assert_allclose(model.run({"image": [turned]})["pixel_values"], expected, atol=1e-6)


@pytest.mark.parametrize("source", [CONFIGS["ViT"], "Detr of old", fenc.Letterbox(48)], ids=str)
def test_the_file_is_standard_onnx(files, tmp_path, source):
    model = fenc.from_image_processor(
        processor_of(source) if source == "Detr of old" else source, "cpu"
    )
    saved = onnx.load(model.save(tmp_path / "photos"))
    onnx.checker.check_model(saved, full_check=True)
    if source == CONFIGS["ViT"]:
        return  # ONNX's reference takes minutes over a picture of this size.
    few = [encode(picture(9, 12), "PNG"), encode(picture(12, 8), "PNG")]
    theirs = ReferenceEvaluator(saved).run(
        None, {"image": [np.frombuffer(file, np.uint8) for file in few]}
    )
    for ours, expected in zip(model.run({"image": few}).values(), theirs, strict=True):
        np.testing.assert_allclose(ours, expected, atol=2.01 / 255 / 0.224, strict=True)


def test_a_saved_model_is_served_as_its_next_version(files, tmp_path, start_server):
    models = [
        fenc.from_image_processor({"size": size, "resample": 2}, "cpu") for size in (16, 24.0)
    ]
    paths = [model.save(tmp_path / "photos").relative_to(tmp_path) for model in models]
    assert paths == [Path("photos/1/model.onnx"), Path("photos/2/model.onnx")]
    assert sorted(path.name for path in (tmp_path / "photos").iterdir()) == ["1", "2"]
    remote = fenc.connect(start_server(tmp_path).local.address).model("photos")
    assert_same_bits(*(each.run({"image": files})["pixel_values"] for each in (remote, models[1])))


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"size": 224, "resample": 1}, "resample is 1"),
        ({"size": 224, "crop_size": 200}, "does not say which processor"),
        ({"image_processor_type": "DonutImageProcessor"}, "DonutImageProcessor"),
        ({"image_processor_type": "CLIPImageProcessor", "do_flip": True}, "'do_flip'"),
        ({"size": 224, "image_std": [1, 0, 1]}, "standard deviation"),
        ({"size": 224, "image_mean": [1, 2]}, "the mean"),
        ({"size": {"longest_edge": 9}, "resample": 2}, "longest_edge"),
        ({"size": "224"}, "whole number"),
        ({"size": 224.5}, "whole number"),
        ({"image_processor_type": "DetrImageProcessor", "pad_size": 900}, "may be larger"),
        ({"input_size": [1, 224, 224]}, "3 channels"),
        ({"input_size": [3, 224, 224], "crop_mode": "border"}, "crop_mode 'border'"),
        ({"input_size": [3, 224, 224], "interpolation": "lanczos"}, "'lanczos'"),
        (fenc.Letterbox(fill=300), "fill is 300"),
        ([224], "not list"),
    ],
    ids=str,
)
def test_what_cannot_be_honoured_is_an_error(config, cause):
    with pytest.raises(fenc.ExportError, match=cause):
        fenc.from_image_processor(config, "cpu")


def test_likely_mistakes_are_named(files):
    with pytest.raises(fenc.ExportError, match="expected True or False"):
        fenc.from_image_processor(CONFIGS["ViT"], "cpu", exif_orientation="ignore")
    model = fenc.from_image_processor(CONFIGS["ViT"], "cpu")
    for given in ([Path("cat.jpg")], [picture(9, 9)], np.array(files[:1])):
        with pytest.raises(fenc.InvalidInputError, match="read_bytes"):
            model.run({"image": given})


def test_transforms_that_cannot_be_honoured(torchvision):
    v1 = torchvision.transforms

    class Resize(v1.Resize):
        pass

    for step in (
        v1.RandomCrop(8),
        v1.Lambda(abs),
        Resize(8),
        v1.Resize(8, v1.InterpolationMode.NEAREST),
    ):
        with pytest.raises(fenc.ExportError, match=r"cannot honour|nearest"):
            fenc.from_image_processor(v1.Compose([step, v1.ToTensor()]), "cpu")
    with pytest.raises(fenc.NotFoundError, match="from_pretrained"):
        fenc.from_image_processor("microsoft/resnet-50")


@pytest.fixture(scope="module")
def classifier(torchvision):
    example = import_package("examples.classify_photos")
    try:
        return (
            example,
            example.load_resnet(),
            example.hf_hub_download(example.RESNET, "config.json"),
        )
    except OSError as error:
        pytest.skip(f"{example.RESNET} could not be downloaded: {error}")


def test_a_resnet_gives_the_same_labels(classifier, files, images, device, torchvision, torch):
    example, resnet, config = classifier
    v1 = torchvision.transforms
    steps = [v1.Resize(235, v1.InterpolationMode.BICUBIC), v1.CenterCrop(224), v1.ToTensor()]
    transform = v1.Compose([*steps, v1.Normalize(*IMAGENET.values())])
    expected = example.labels_of(resnet, torch.stack([transform(image) for image in images]))
    pixels = fenc.from_image_processor(config, device).run({"image": files})["pixel_values"]
    assert example.labels_of(resnet, torch.from_numpy(pixels)) == expected
    assert len(set(expected)) > 1


@pytest.mark.parametrize("flags", [[], ["--through-server"]], ids=["DLPack", "shared memory"])
def test_the_example(gpu, classifier, torch, tmp_path, flags):
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    photograph(1).save(tmp_path / "flower.jpg")
    command = [sys.executable, "-m", "examples.classify_photos", *flags, tmp_path / "flower.jpg"]
    example, resnet, config = classifier
    model = fenc.from_image_processor(config, "cpu")
    pixels = model.run({"image": [(tmp_path / "flower.jpg").read_bytes()]})["pixel_values"]
    [label] = example.labels_of(resnet, torch.from_numpy(pixels))
    assert subprocess.check_output(command, cwd=ROOT, text=True).endswith(f"flower.jpg: {label}\n")
