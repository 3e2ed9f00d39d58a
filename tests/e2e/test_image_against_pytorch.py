"""The random cases that PyTorch can express."""

import numpy as np
import pytest

from .image_cases import KINDS, assert_right, random_case
from .image_graphs import load_operator


def pytorch_has(operator, shape):
    attributes, axes = operator.attributes, len(shape) - 2
    mode, pads = attributes.get("mode"), attributes.get("pads", [0] * 2 * axes)
    if attributes.keys() & {"auto_pad", "output_shape", "axes"}:
        return False
    match operator.type:
        case "AveragePool" | "MaxPool":
            kernel = np.array(attributes["kernel_shape"])
            dilated = operator.type == "AveragePool" and "dilations" in attributes
            fits = (kernel <= shape[2:]).all() and (pads[:axes] <= kernel // 2).all()
            return fits and pads[:axes] == pads[axes:] and not dilated
        case "Conv" | "ConvTranspose":
            return pads[:axes] == pads[axes:]
        case "GridSample":
            return axes == 2 or (axes == 3 and mode != "cubic")
        case "Pad":
            if len(operator.operands) == 3:
                return False
            pads = operator.values()[0].reshape(2, -1)
            wraps_once = (np.abs(pads).sum(0) <= shape).all()
            return not pads[:, :2].any() and (mode != "wrap" or wraps_once)
        case "Resize":
            return len(operator.operands) == 3 and interpolation(attributes, axes) is not None
    return True


def interpolation(attributes, axes):
    """The arguments of interpolate() that mean these attributes, if there are any."""
    mode, transform = attributes["mode"], attributes["coordinate_transformation_mode"]
    if mode == "nearest":
        modes = {
            ("asymmetric", "floor"): {"mode": "nearest"},
            ("half_pixel", "round_prefer_ceil"): {"mode": "nearest-exact"},
        }
        return modes.get((transform, attributes.get("nearest_mode")))
    antialias = bool(attributes["antialias"])
    fits = [
        transform == "half_pixel" or (transform == "align_corners" and not antialias),
        attributes["exclude_outside"] == antialias,
        axes == 2 or (mode == "linear" and not antialias),
        mode == "linear" or attributes.get("cubic_coeff_a", -0.75) == (-0.75, -0.5)[antialias],
    ]
    name = ("", "bi", "tri")[axes - 1] + mode
    arguments = {"antialias": antialias, "align_corners": transform == "align_corners"}
    return {"mode": name, **arguments} if all(fits) else None


def with_pytorch(torch, operator, image):
    """In float64 on the CPU, which leaves TF32 and cuDNN's choices out of the comparison."""
    functional, attributes, axes = torch.nn.functional, operator.attributes, image.ndim - 2
    x, *operands = (
        None if each is None else torch.tensor(np.asarray(each, np.float64))
        for each in (image, *operator.values())
    )
    window = {
        "stride": attributes.get("strides", 1),
        "padding": attributes.get("pads", [0] * axes)[:axes],
    }
    dilation = attributes.get("dilations", 1)

    def spatial(name, *arguments, **options):
        return getattr(functional, f"{name}{axes}d")(x, *arguments, **options)

    def pool(name, **options):
        ceil_mode = bool(attributes["ceil_mode"])
        return spatial(name, attributes["kernel_shape"], ceil_mode=ceil_mode, **window, **options)

    def convolve(name, **options):
        options |= {"dilation": dilation, "groups": attributes["group"], **window}
        return spatial(name, *operands, **options)

    match operator.type:
        case "AveragePool":
            return pool("avg_pool", count_include_pad=bool(attributes["count_include_pad"]))
        case "MaxPool":
            return pool("max_pool", dilation=dilation)
        case "GlobalAveragePool":
            return spatial("adaptive_avg_pool", 1)
        case "GlobalMaxPool":
            return spatial("adaptive_max_pool", 1)
        case "Conv":
            return convolve("conv")
        case "ConvTranspose":
            return convolve("conv_transpose", output_padding=attributes.get("output_padding", 0))
        case "DepthToSpace":
            # PyTorch's shuffles order the channels as CRD does.
            block = attributes["blocksize"]
            crd = x if attributes.get("mode") == "CRD" else functional.channel_shuffle(x, block**2)
            return functional.pixel_shuffle(crd, block)
        case "SpaceToDepth":
            crd = functional.pixel_unshuffle(x, attributes["blocksize"])
            return functional.channel_shuffle(crd, x.shape[1])
        case "BatchNormalization":
            scale, bias, mean, variance = operands
            epsilon = float(np.float32(attributes.get("epsilon", 1e-5)))
            return functional.batch_norm(x, mean, variance, scale, bias, eps=epsilon)
        case "LRN":
            # An even window reaches further down in PyTorch, and further up in ONNX.
            factors = attributes["alpha"], attributes.get("beta", 0.75), attributes.get("bias", 1)
            factors = np.float32(factors).tolist()
            return functional.local_response_norm(x.flip(1), attributes["size"], *factors).flip(1)
        case "GridSample":
            mode = {"linear": "bilinear", "cubic": "bicubic"}.get(attributes["mode"], "nearest")
            padding_mode, aligned = attributes["padding_mode"], bool(attributes["align_corners"])
            return functional.grid_sample(x, operands[0], mode, padding_mode, aligned)
        case "Resize":
            sizes = operator.values()[2][2:].tolist()
            return functional.interpolate(x, sizes, **interpolation(attributes, axes))
        case "Pad":
            pads, value = operator.values()
            last_axis_first = pads.reshape(2, -1).T[:1:-1].ravel().tolist()
            mode = {"edge": "replicate", "wrap": "circular"}.get(attributes["mode"])
            return functional.pad(x, last_axis_first, mode or attributes["mode"], float(value or 0))


@pytest.mark.parametrize(
    ("seed", "large"), [*((seed, False) for seed in range(100, 112)), (100, True), (101, True)]
)
@pytest.mark.parametrize("kind", KINDS)
def test_random_cases(torch, serve, kind, seed, large):
    case = random_case(kind, seed, large, accept=pytorch_has)
    run = load_operator(serve, "NHWC", case.operator, case.images[0])
    for x in case.images:
        expected = with_pytorch(torch, case.operator, x).numpy()
        assert_right(run(x), expected, case.operator, x.dtype, x.shape)
