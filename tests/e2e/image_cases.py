"""Seeded random cases for each image operator, and how close a result must come."""

import zlib
from dataclasses import dataclass

import numpy as np

from .image_graphs import Op, Sent, op
from .image_reference import ROUNDINGS, UnsuitableError, grid_to_pixels, require, unrounded

FLOATS = ["float32", "float16", "float64"]
BYTES_AND_FLOATS = ["uint8", *FLOATS]
# Of the largest value. TF32 would miss the figure for float32.
TOLERANCE = {"float16": 2e-3, "float32": 2e-5, "float64": 1e-11}
TRANSFORMS = [
    *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel"),
    *("align_corners", "asymmetric", "tf_crop_and_resize"),
]


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def noise(rng, dtype, shape):
    if np.dtype(dtype).kind == "f":
        return rng.uniform(-4, 4, shape).astype(dtype)
    return rng.integers(0, 256, shape).astype(dtype)


def some_of(rng, **attributes):
    """Leaves some attributes to their defaults."""
    return {name: value for name, value in attributes.items() if rng.random() < 0.75}


def random_window(rng, axes):
    """The kernel's shape, and the attributes that pools and convolutions share."""
    square = rng.random() < 0.4

    def for_each_axis(*choices):
        return np.resize(rng.choice(choices, 1 if square else axes), axes).tolist()

    kernel = for_each_axis(1, 2, 3, 3, 4, 5) if axes < 3 else for_each_axis(1, 2, 3)
    attributes = some_of(rng, strides=for_each_axis(1, 2, 2, 3))
    if rng.random() < 0.4:
        attributes["dilations"] = for_each_axis(1, 2, 3)
    padding = pick(rng, "none", "even", "even", "uneven", "uneven", "auto", "auto")
    if padding == "even":
        attributes["pads"] = 2 * rng.integers(0, np.array(kernel) // 2 + 1).tolist()
    elif padding == "uneven":
        attributes["pads"] = rng.integers(0, 2 * kernel).tolist()
    elif padding == "auto":
        attributes["auto_pad"] = pick(rng, "SAME_UPPER", "SAME_LOWER", "VALID")
    return kernel, attributes


def random_max_pool(rng, dtype, shape):
    kernel, attributes = random_window(rng, len(shape) - 2)
    if "auto_pad" not in attributes:
        attributes["ceil_mode"] = pick(rng, 0, 1)
    return op("MaxPool", kernel_shape=kernel, **attributes)


def random_average_pool(rng, dtype, shape):
    attributes = random_max_pool(rng, dtype, shape).attributes
    return op("AveragePool", count_include_pad=pick(rng, 0, 1), **attributes)


def random_depth_to_space(rng, dtype, shape):
    mode = some_of(rng, mode=pick(rng, "DCR", "CRD", "CRD"))
    return op("DepthToSpace", blocksize=pick(rng, 2, 2, 3, 4), **mode)


def random_space_to_depth(rng, dtype, shape):
    return op("SpaceToDepth", blocksize=pick(rng, 2, 2, 3, 4))


def random_batch_normalization(rng, dtype, shape):
    scale, bias, mean, spread = noise(rng, dtype, (4, shape[1]))
    attributes = some_of(rng, epsilon=pick(rng, 1e-3, 0.5), momentum=0.8)
    return op("BatchNormalization", scale, bias, mean, np.abs(spread) + 0.25, **attributes)


def random_lrn(rng, dtype, shape):
    # The default alpha is so small that a wrong window would hide in float16's rounding.
    attributes = some_of(rng, beta=pick(rng, 0.5, 0.75, 1.0, 1.3), bias=pick(rng, 0.5, 2.0))
    return op("LRN", size=int(rng.integers(1, 9)), alpha=rng.uniform(0.1, 2), **attributes)


def convolution(op_type, family):
    """`family` gives the number of groups, and the outputs of each, for a number of channels."""

    def draw(rng, dtype, shape):
        group, outputs = family(rng, shape[1])
        kernel, attributes = random_window(rng, len(shape) - 2)
        attributes |= some_of(rng, kernel_shape=kernel)
        if op_type == "Conv":
            channels = (group * outputs, shape[1] // group)
        else:
            channels = (shape[1], outputs)
            strides = np.array(attributes.get("strides", [1] * len(kernel)))
            attributes |= some_of(rng, output_padding=rng.integers(0, strides).tolist())
            if not attributes.keys() & {"pads", "auto_pad"} and rng.random() < 0.7:
                attributes["output_shape"] = (shape[2:] * strides - pick(rng, 0, 1, 2)).tolist()
        operands = [noise(rng, dtype, (*channels, *kernel)) / 4]
        if rng.random() < 0.6:
            operands.append(noise(rng, dtype, group * outputs))
        if rng.random() < 0.15:
            operands = map(Sent, ("weights", "bias"), operands)
        return op(op_type, *operands, group=group, **attributes)

    return draw


def random_grid(rng, dtype, shape, sizes, align_corners):
    """Reaches past the image, and avoids the ties that a float's last bit would decide."""
    grid = rng.uniform(-1.2, 1.2, shape) * rng.choice([1, 1, 1, 4], shape)
    grid = grid.astype(dtype)
    for spatial in sizes:
        pixels = grid_to_pixels(grid, np.array(spatial[::-1]), align_corners)
        grid[np.abs(pixels % 1 - 0.5) < 2e-3] = 0.3713
    return grid


def random_grid_sample(rng, dtype, shape):
    mode = "nearest" if dtype == "uint8" else pick(rng, "linear", "cubic", "nearest")
    padding_mode = pick(rng, "zeros", "border", "reflection")
    align_corners = pick(rng, 0, 1)
    axes = len(shape) - 2
    grid_shape = (shape[0], *(shape[2:] + rng.integers(-2, 4, axes)), axes)
    grid_type = pick(rng, "float32", "float32" if dtype == "uint8" else dtype)
    sizes = [shape[2:], grown(shape)[2:]]
    grid = Sent("grid", random_grid(rng, grid_type, grid_shape, sizes, align_corners))
    return op("GridSample", grid, mode=mode, padding_mode=padding_mode, align_corners=align_corners)


def random_filter(rng, mode):
    if mode == "nearest":
        return {"mode": mode, **some_of(rng, nearest_mode=pick(rng, *ROUNDINGS))}
    attributes = {"mode": mode, "antialias": pick(rng, 0, 1), "exclude_outside": pick(rng, 0, 1)}
    if mode == "cubic":
        attributes |= some_of(rng, cubic_coeff_a=pick(rng, -0.5, -0.75, -1.0))
    return attributes


def resizing(mode):
    def draw(rng, dtype, shape):
        rank, transform = len(shape), pick(rng, *TRANSFORMS)
        attributes = {"coordinate_transformation_mode": transform, **random_filter(rng, mode)}
        scales = np.float32([1, 1, *rng.choice([0.25, 0.4, 0.5, 0.77, 1, 1.3, 2, 2.6], rank - 2)])
        sizes = np.maximum(np.int64(shape * scales), 1)
        region = np.float32([[0] * rank, [1] * rank])
        axes = list(range(rank))
        if rng.random() < 0.4:
            axes = attributes["axes"] = rng.permutation(axes[2:]).tolist()
            if rng.random() < 0.3:
                axes = attributes["axes"] = [axis - rank for axis in axes]
        if transform == "tf_crop_and_resize":
            region[:, 2:] += rng.uniform(-0.3, 0.3, (2, rank - 2))
            attributes |= some_of(rng, extrapolation_value=3.0)
            operands = {"roi": region[:, axes].ravel(), "scales": None, "sizes": sizes[axes]}
        elif rng.random() < 0.4:
            operands = {"roi": None, "scales": scales[axes]}
        else:
            operands = {"roi": None, "scales": None, "sizes": sizes[axes]}
            if "axes" in attributes and transform in ("half_pixel", "asymmetric"):
                attributes["keep_aspect_ratio_policy"] = pick(rng, "not_larger", "not_smaller")
        return op("Resize", *constant_or_sent(rng, operands), **attributes)

    return draw


def constant_or_sent(rng, operands):
    sent = rng.random() < 0.25
    return [
        Sent(name, value) if sent and value is not None else value
        for name, value in operands.items()
    ]


def random_pad(rng, dtype, shape):
    mode = pick(rng, "constant", "reflect", "edge", "wrap")
    pads = rng.integers(pick(rng, 0, -2), 5, (2, len(shape)))
    pads[:, : pick(rng, 2, 2, 2, 1, 0)] = 0
    value = np.array(7, dtype) if mode == "constant" and rng.random() < 0.7 else None
    operands = {"pads": pads.ravel(), "value": value}
    if rng.random() < 0.3:
        axes = rng.permutation(len(shape))[:2] - pick(rng, 0, len(shape))
        operands |= {"pads": pads[:, axes].ravel(), "axes": axes}
    return op("Pad", *constant_or_sent(rng, operands), mode=mode)


@dataclass
class Kind:
    draw: object
    types: list
    channels: tuple = (1, 3, 3, 4, 5, 8, 12, 17, 64)
    axes: tuple = (2, 2, 1, 2, 3)


def convolutions(op_type):
    def thin(rng, _):
        return 1, pick(rng, 1, 2, 3, 3, 7, 16)

    def depthwise(rng, channels):
        return channels, pick(rng, 1, 1, 2)

    def grouped(rng, _):
        return pick(rng, 2, 3), pick(rng, 1, 2, 5)

    def wide(rng, channels):
        return pick(rng, 1, channels // 16), pick(rng, 16, 19, 32)

    families = {thin: (1, 3, 3, 4), depthwise: (3, 4, 17, 32), grouped: (6, 12), wide: (17, 32)}
    return {
        f"{op_type}-{family.__name__}": Kind(convolution(op_type, family), FLOATS, channels)
        for family, channels in families.items()
    }


KINDS = {
    "AveragePool": Kind(random_average_pool, FLOATS),
    "MaxPool": Kind(random_max_pool, BYTES_AND_FLOATS),
    "GlobalAveragePool": Kind(lambda *_: op("GlobalAveragePool"), FLOATS),
    "GlobalMaxPool": Kind(lambda *_: op("GlobalMaxPool"), FLOATS),
    "DepthToSpace": Kind(random_depth_to_space, BYTES_AND_FLOATS, (4, 9, 12, 27, 48), (2,)),
    "SpaceToDepth": Kind(random_space_to_depth, BYTES_AND_FLOATS, axes=(2,)),
    "BatchNormalization": Kind(random_batch_normalization, FLOATS),
    "LRN": Kind(random_lrn, FLOATS),
    **convolutions("Conv"),
    **convolutions("ConvTranspose"),
    "GridSample": Kind(random_grid_sample, BYTES_AND_FLOATS),
    **{
        f"Resize-{mode}": Kind(resizing(mode), BYTES_AND_FLOATS)
        for mode in ("nearest", "linear", "cubic")
    },
    "Pad": Kind(random_pad, BYTES_AND_FLOATS),
}


def grown(shape):
    """Another size for the same model. A block of 2, 3 or 4 still divides it."""
    return (*shape[:2], *(size + 12 * (axis % 2 == 0) for axis, size in enumerate(shape[2:])))


@dataclass
class Case:
    operator: Op
    images: list
    expected: list

    def __repr__(self):
        return f"{self.operator} on {self.images[0].dtype}{[x.shape for x in self.images]}"


def random_case(name, seed, large=False, accept=lambda operator, shape: True):
    """An operator and images for it. A large image spans several GPU tiles each way."""
    kind, rng = KINDS[name], np.random.default_rng([zlib.crc32(name.encode()), seed, large])
    dtype = kind.types[seed % len(kind.types)]
    for attempt in range(10_000):
        # Some kinds of case do not exist with every number of axes.
        axes = kind.axes[seed % len(kind.axes)] if attempt < 200 else 2
        channels = pick(rng, *kind.channels)
        if large:
            spatial = rng.integers(41, 54), rng.integers(15, 50) + 260 // channels
        else:
            spatial = rng.integers(3, (0, 40, 20, 9)[axes], axes)
        shape = (pick(rng, 1, 2, 2, 3), channels, *map(int, spatial))
        operator = kind.draw(rng, dtype, shape)
        if len(set(shape)) < len(shape) or not accept(operator, shape):
            continue
        fixed = large or "output_shape" in operator.attributes
        shapes = [shape] if fixed else [shape, grown(shape)]
        images = [noise(rng, dtype, each) for each in shapes]
        try:
            expected = [unrounded(operator, x) for x in images]
            require(expected[0].size < 2_000_000)
        except UnsuitableError:
            continue
        return Case(operator, images, expected)
    raise AssertionError(f"found no case of {name}")


def only_picks(operator):
    """Whether each output is one of the inputs, or a constant."""
    movers = ("DepthToSpace", "SpaceToDepth", "Pad", "Slice", "Transpose", "Reshape", "Flatten")
    default = "nearest" if operator.type == "Resize" else None
    return (
        operator.type in (*movers, "MaxPool", "GlobalMaxPool")
        or operator.attributes.get("mode", default) == "nearest"
    )


def assert_right(actual, expected, operator, dtype, context=""):
    """`expected` is unrounded, so an integer may go either way at a tie and nowhere else."""
    dtype, message = np.dtype(dtype), f"{operator} {context}"
    assert (actual.dtype, actual.shape) == (dtype, expected.shape), message
    if only_picks(operator):
        tolerance = 0
    elif dtype.kind == "f":
        tolerance = TOLERANCE[dtype.name] * np.abs(expected).max()
        if operator.type in ("GridSample", "Resize") and dtype == np.float32:
            tolerance *= 10  # A position in the hundreds has few bits left for its fraction.
    else:
        expected, tolerance = np.clip(expected, np.iinfo(dtype).min, np.iinfo(dtype).max), 0.52
        if dtype == np.uint8 and operator.attributes.get("antialias"):
            tolerance += 0.5  # As in Pillow, the first pass is rounded too.
    np.testing.assert_allclose(np.float64(actual), expected, 0, tolerance, err_msg=message)
