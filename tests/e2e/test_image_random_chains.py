"""However a random chain of image operators is fused, it equals the operators one by one."""

from dataclasses import dataclass

import numpy as np
import pytest

from . import image_cases as cases
from .image_cases import pick
from .image_graphs import Graph, cast, crop, op, reshape, resize_by, to_nchw, to_nhwc, transpose
from .image_reference import UnsuitableError, require, step_by_step

ROUNDERS = ("Round", "Floor", "Ceil")


@dataclass
class Value:
    """A tensor for each request, and how far reordered arithmetic may have moved its elements."""

    name: str
    arrays: list
    error: float = 0.0


def random_constant(rng, x):
    """A scalar, or one value for each position along an axis."""
    axis = pick(rng, None, None, 1, 1, x.ndim - 1, int(rng.integers(x.ndim)))
    shape = () if axis is None else (x.shape[axis], *[1] * (x.ndim - 1 - axis))
    if shape and rng.random() < 0.5:
        shape = (*[1] * axis, *shape)
    if x.dtype.kind != "f":
        return rng.integers(1, 9, shape).astype(x.dtype)
    return np.array(rng.uniform(0.3, 3, shape) * rng.choice([1, 1, -1], shape), x.dtype)


def random_arithmetic(rng, x):
    names = ("Add", "Sub", "Mul", "Div") if x.dtype.kind == "f" else ("Add", "Sub", "Mul")
    return [op(pick(rng, *names), random_constant(rng, x)) for _ in range(pick(rng, 1, 1, 2, 3))]


def random_cast(rng, x):
    return [cast(pick(rng, *["float32"] * 5, "float16", "float64", "uint8", "uint8", "int32"))]


def random_limit(rng, x):
    low, high = np.quantile(np.float64(x), [0.2, 0.8]).astype(x.dtype)
    clip = pick(rng, op("Clip", low, high), op("Clip", low, None), op("Clip", None, high))
    return [pick(rng, clip, op("Relu"), op(pick(rng, *ROUNDERS))) if x.dtype.kind == "f" else clip]


def random_slice(rng, x):
    axes = rng.permutation(x.ndim)[: pick(rng, 1, 2)].tolist()
    steps = rng.choice([1, 1, 1, 2, 3, -1, -1, -2], len(axes)).tolist()
    forward = [(pick(rng, 0, 1, 2), pick(rng, 2**62, -1, -2)) for _ in axes]
    backward = [(pick(rng, -1, -2), pick(rng, -(2**62), 0)) for _ in axes]
    bounds = np.where(np.array(steps)[:, None] > 0, forward, backward)
    return [crop(*bounds.T, axes, steps)]


def random_transpose(rng, x):
    anything = transpose(*rng.permutation(x.ndim).tolist())
    return [pick(rng, to_nchw(x.ndim), to_nhwc(x.ndim), anything)]


def random_reshape(rng, x):
    if x.ndim != 4:
        return [reshape(0, 0, -1, pick(rng, 1, 2, 3))]
    _, c, h, w = x.shape
    require(min(h, w) > 1)
    unshuffle = [reshape(0, c, h // 2, 2, w // 2, 2), transpose(0, 1, 3, 5, 2, 4)]
    return pick(
        rng,
        [reshape(0, 0, -1)],
        [reshape(0, 0, w, h)],
        [reshape(0, -1, h, c)],
        [reshape(-1, 1, 0, 0)],
        [reshape(0, 0, 0, -1, 2)],
        [reshape(0, 2, -1, h, w), transpose(0, 2, 1, 3, 4), reshape(0, -1, h, w)],
        [*unshuffle, reshape(0, -1, h // 2, w // 2)],
    )


def random_pool(rng, x):
    require(x.dtype != np.int32)
    if x.dtype == np.uint8:
        return [cases.random_max_pool(rng, x.dtype, x.shape)]
    if rng.random() < 0.1:
        return [op(pick(rng, "GlobalAveragePool", "GlobalMaxPool"))]
    return [pick(rng, cases.random_max_pool, cases.random_average_pool)(rng, x.dtype, x.shape)]


def random_resize(rng, x):
    # Interpolated integers would round either way at a tie.
    mode = pick(rng, "nearest", "linear", "cubic") if x.dtype.kind == "f" else "nearest"
    require(x.dtype != np.int32)
    scales = [1.0] * x.ndim
    first = pick(rng, 2, 2, 2, 1)
    scales[first : first + x.ndim - 2] = rng.choice([0.5, 0.77, 1, 1.3, 2], x.ndim - 2)
    transform = {"coordinate_transformation_mode": pick(rng, *cases.TRANSFORMS[:-1])}
    return [resize_by(*scales, **transform, **cases.random_filter(rng, mode))]


def random_pad(rng, x):
    pad = cases.random_pad(rng, x.dtype, x.shape)
    return [op("Pad", *pad.values(), **pad.attributes)]


def random_shuffle(rng, x):
    draw = pick(rng, cases.random_depth_to_space, cases.random_space_to_depth)
    return [draw(rng, x.dtype, x.shape)]


def random_batch_norm(rng, x):
    require(x.dtype.kind == "f")
    return [cases.random_batch_normalization(rng, x.dtype, x.shape)]


DRAWS = [
    *(random_arithmetic, random_arithmetic, random_cast, random_limit, random_batch_norm),
    *(random_slice, random_pad, random_transpose, random_reshape),
    *(random_shuffle, random_pool, random_resize),
]


def magnitude(arrays):
    return max(np.abs(np.float64(array)).max() for array in arrays)


def follow(operator, value, reproducible):
    """The operator's results, their error, and whether only one sequence of roundings is right."""
    for x in value.arrays:
        if operator.type == "BatchNormalization":
            require(x.shape[1] == len(operator.operands[0]))
    arrays = [step_by_step([operator], x) for x in value.arrays]
    require(all(y.size < 40_000 for y in arrays) and magnitude(arrays) < 20_000)
    dtype = arrays[0].dtype
    if operator.type in ROUNDERS or dtype.kind != "f":
        require(reproducible)
        return Value("", arrays), True
    if cases.only_picks(operator) or operator.type in ("Clip", "Relu"):
        return Value("", arrays, value.error), reproducible
    gain = {"Mul": 3, "Div": 3.4, "BatchNormalization": 8, "Resize": 3}.get(operator.type, 1)
    # Sums and folded constants round several times, and Resize's positions are rounded too.
    roundings = 2 if dtype == np.float16 else 100 if operator.type == "Resize" else 8
    largest = max(magnitude(arrays), gain * magnitude(value.arrays))
    error = gain * value.error + roundings * float(np.finfo(dtype).eps) * largest
    pointwise = operator.type in ("Add", "Sub", "Mul", "Div", "Cast")
    return Value("", arrays, error), reproducible and pointwise


def grow(rng, graph, value, reproducible, draws):
    """Adds random operators after `value`. Returns each (value, reproducible) on the way."""
    path = [(value, reproducible)]
    while len(path) <= draws:
        value, reproducible = path[-1]
        try:
            operators = pick(rng, *DRAWS)(rng, value.arrays[0])
            for operator in operators:
                value, reproducible = follow(operator, value, reproducible)
            # Beyond this a wrong element could hide in the tolerance.
            require(value.error <= 0.02 * magnitude(value.arrays))
        except UnsuitableError:
            continue
        value.name = graph.extend(operators, path[-1][0].name)
        path.append((value, reproducible))
    return path


def random_model(seed):
    """The model, its input, and its outputs."""
    rng = np.random.default_rng([40, seed])
    dtype = pick(rng, "uint8", "uint8", "float32", "float32", "float32", "float16")
    channels, height, width = pick(rng, 1, 3, 3, 4, 12), *pick(rng, (6, 18), (8, 10), (9, 7))
    shapes = [(2, channels, height, width)]
    free = seed % 2
    if free:
        shapes.append((1, channels, height + 6, width + 12))
    nhwc = rng.random() < 0.6
    axes = [0, 2, 3, 1] if nhwc else [0, 1, 2, 3]
    x = Value("X", [cases.noise(rng, dtype, shape).transpose(axes) for shape in shapes])
    declared = ("N", channels, "H", "W") if free else shapes[0]
    graph = Graph(dtype, [declared[axis] for axis in axes])

    start = [to_nchw()] * nhwc + [cast("float32")] * (dtype == "uint8" and rng.random() < 0.7)
    first = Value(
        graph.extend(start, "X") if start else "X", [step_by_step(start, a) for a in x.arrays]
    )
    path = grow(rng, graph, first, True, int(rng.integers(2, 8)))
    outputs = [path[-1][0]]
    if rng.random() < 0.5:
        last, back = outputs[0], to_nhwc(outputs[0].arrays[0].ndim)
        moved = [step_by_step([back], y) for y in last.arrays]
        outputs = [Value(graph.add(back, last.name), moved, last.error)]
    if rng.random() < 0.25:
        outputs.append(pick(rng, *path[1:-1])[0])
    if rng.random() < 0.25:
        outputs.append(grow(rng, graph, *pick(rng, *path[:-1]), pick(rng, 1, 2))[-1][0])
    return graph.model([value.name for value in outputs]), x, outputs


@pytest.mark.parametrize("seed", range(400))
def test_a_random_chain(serve, seed):
    model, x, outputs = random_model(seed)
    served = serve(model)
    nodes = " ".join(node.name for node in model.graph.node)
    for request, image in enumerate(x.arrays):
        results = served.run({"X": image})
        for value in outputs:
            actual, expected = results[value.name], value.arrays[request]
            np.testing.assert_allclose(
                actual, expected, 0, value.error, strict=True, err_msg=f"{value.name} of {nodes}"
            )
