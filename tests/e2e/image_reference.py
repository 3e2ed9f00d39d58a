"""Each image operator as plain loops, in float64. Images are NCHW, with any number of axes.

An operator that only picks values, or works pointwise, keeps its input's type.
"""

import math
from fractions import Fraction
from itertools import product

import numpy as np
from onnx import helper

from . import reference


class UnsuitableError(Exception):
    """The operator does not fit this image, or the standard leaves its result open."""


def require(condition):
    if not condition:
        raise UnsuitableError


def per_channel(values, like):
    return np.float64(values).reshape(-1, *[1] * (like.ndim - 2))


def pool_axis_by_axis(x, reduce, attributes):
    for axis, windows in enumerate(reference.pool_windows(x.shape[2:], **attributes), 2):
        require(windows and all(taps for taps, _ in windows))
        x = np.stack([reduce(x.take(taps, axis), axis, padded) for taps, padded in windows], axis)
    return x


def max_pool(x, **attributes):
    return pool_axis_by_axis(x, lambda window, axis, _: window.max(axis), attributes)


def average_pool(x, count_include_pad=0, **attributes):
    def average(window, axis, padded):
        return window.sum(axis) / (padded if count_include_pad else window.shape[axis])

    return pool_axis_by_axis(np.float64(x), average, attributes)


def global_max_pool(x):
    return x.max(tuple(range(2, x.ndim)), keepdims=True)


def global_average_pool(x):
    return np.float64(x).mean(tuple(range(2, x.ndim)), keepdims=True)


def depth_to_space(x, blocksize, mode="DCR"):
    require(x.ndim == 4 and x.shape[1] % blocksize**2 == 0)
    return reference.depth_to_space(x, blocksize, mode)


def space_to_depth(x, blocksize):
    require(x.ndim == 4 and x.shape[2] % blocksize == x.shape[3] % blocksize == 0)
    return reference.space_to_depth(x, blocksize)


def batch_normalization(x, scale, bias, mean, variance, epsilon=1e-5, momentum=None):
    scale, bias, mean, variance = (per_channel(each, x) for each in (scale, bias, mean, variance))
    return (x - mean) / np.sqrt(variance + np.float32(epsilon)) * scale + bias


def lrn(x, size, alpha=1e-4, beta=0.75, bias=1.0):
    alpha, beta, bias = np.float32([alpha, beta, bias]).tolist()
    y = np.empty(x.shape)
    for c in range(x.shape[1]):
        neighbours = np.float64(x[:, max(c - (size - 1) // 2, 0) : c + size // 2 + 1])
        y[:, c] = x[:, c] / (bias + alpha / size * (neighbours**2).sum(1)) ** beta
    return y


class Taps:
    """Where the taps of a convolution's kernel fall."""

    def __init__(self, weights, strides, dilations):
        self.kernel = np.array(weights.shape[2:])
        self.strides = np.array(strides or [1] * len(self.kernel))
        self.dilations = np.array(dilations or [1] * len(self.kernel))
        self.extent = (self.kernel - 1) * self.dilations + 1

    def each(self, counts):
        """Yields a tap, and the slices that it touches over `counts` positions of the kernel."""
        for tap in np.ndindex(*self.kernel):
            first = tap * self.dilations
            yield tap, [*map(slice, first, first + (counts - 1) * self.strides + 1, self.strides)]


def split_padding(total, auto_pad):
    before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
    return before, total - before


def conv_padding(spatial, taps, pads, auto_pad):
    if not auto_pad.startswith("SAME"):
        return np.reshape(pads or [0] * 2 * len(spatial), (2, -1))
    last_start = (np.array(spatial) - 1) // taps.strides * taps.strides
    return split_padding(np.maximum(last_start + taps.extent - spatial, 0), auto_pad)


def conv(
    x, w, bias=None, *, group=1, strides=None, dilations=None, pads=None, auto_pad="", **declared
):
    assert declared.keys() <= {"kernel_shape"}
    taps = Taps(w, strides, dilations)
    before, after = conv_padding(x.shape[2:], taps, pads, auto_pad)
    x = np.pad(np.float64(x), [(0, 0), (0, 0), *zip(before, after, strict=True)])
    counts = (x.shape[2:] - taps.extent) // taps.strides + 1
    require(counts.min() > 0)
    y = np.zeros((len(x), len(w), *counts))
    groups = (np.split(x, group, 1), np.split(np.float64(w), group), np.split(y, group, 1))
    for source, weights, target in zip(*groups, strict=True):
        for tap, touched in taps.each(counts):
            target += np.einsum("nc...,mc->nm...", source[:, :, *touched], weights[:, :, *tap])
    return y if bias is None else y + per_channel(bias, y)


def conv_transpose(
    x,
    w,
    bias=None,
    *,
    group=1,
    strides=None,
    dilations=None,
    pads=None,
    auto_pad="",
    output_padding=0,
    output_shape=None,
    kernel_shape=None,
):
    taps, counts = Taps(w, strides, dilations), np.array(x.shape[2:])
    whole = (counts - 1) * taps.strides + taps.extent + output_padding
    if output_shape or auto_pad.startswith("SAME"):
        excess = whole - (output_shape or counts * taps.strides)
        require(excess.min() >= 0)
        before, after = split_padding(excess, auto_pad)
    else:
        before, after = np.reshape(pads or [0] * 2 * len(counts), (2, -1))
    require((whole - before - after).min() > 0)
    y = np.zeros((len(x), w.shape[1] * group, *whole))
    groups = (np.split(np.float64(x), group, 1), np.split(w, group), np.split(y, group, 1))
    for source, weights, target in zip(*groups, strict=True):
        for tap, touched in taps.each(counts):
            target[:, :, *touched] += np.einsum("nc...,cm->nm...", source, weights[:, :, *tap])
    y = y[:, :, *map(slice, before, whole - after)]
    return y if bias is None else y + per_channel(bias, y)


def triangle(distance):
    return np.maximum(1 - np.abs(distance), 0)


def cubic(distance, a=-0.75):
    """Keys' convolution kernel."""
    d = np.abs(distance)
    near, far = (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d - 1) * (d - 2) ** 2
    return np.select([d <= 1, d < 2], [near, far])


def grid_to_pixels(coordinates, size, align_corners):
    fraction = (np.float64(coordinates) + 1) / 2
    return fraction * (size - 1) if align_corners else fraction * size - 0.5


def grid_taps(position, size, mode, padding_mode, align_corners):
    """Yields indices along one axis, and their weights."""
    if mode == "nearest":
        taps = [(np.rint(position), 1.0)]
    else:
        kernel, reach = (cubic, 2) if mode.endswith("cubic") else (triangle, 1)
        near = [np.floor(position) + offset for offset in range(1 - reach, 1 + reach)]
        taps = [(index, kernel(position - index)) for index in near]
    for index, weight in taps:
        if padding_mode == "zeros":
            weight = weight * ((index >= 0) & (index < size))
        if padding_mode == "reflection":
            # The mirror stands in the middle of the outermost pixel, or at its outer edge.
            period = max(2 * size - 2, 1) if align_corners else 2 * size
            index = np.minimum(index % period, (-index if align_corners else -index - 1) % period)
        yield np.clip(index, 0, size - 1).astype(int), weight


def grid_sample(x, grid, mode="linear", padding_mode="zeros", align_corners=0):
    axes = []
    for axis, size in enumerate(x.shape[2:]):
        position = grid_to_pixels(grid[..., -1 - axis], size, align_corners)
        axes.append(grid_taps(position, size, mode, padding_mode, align_corners))
    image = np.arange(len(x)).reshape(-1, *[1] * (x.ndim - 2))
    y = np.zeros((*grid.shape[:-1], x.shape[1]))
    for taps in product(*axes):
        indices, weights = zip(*taps, strict=True)
        y += x[image, :, *indices] * np.expand_dims(math.prod(weights), -1)
    y = np.moveaxis(y, -1, 1)
    return y.astype(x.dtype) if mode == "nearest" else y


HALF = Fraction(1, 2)
ROUNDINGS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round_prefer_floor": lambda position: math.ceil(position - HALF),
    "round_prefer_ceil": lambda position: math.floor(position + HALF),
}


def source_positions(transform, size, count, scale, start, end):
    """Where each of `count` outputs lies in the input, and their spacing, as exact fractions."""
    unfloored = size * scale
    first, step = HALF / scale - HALF, 1 / scale
    if transform == "half_pixel_symmetric":
        first += HALF * size * (1 - count / unfloored)
    elif transform == "asymmetric" or (transform == "pytorch_half_pixel" and count == 1):
        first = 0
    elif transform in ("align_corners", "tf_crop_and_resize"):
        if transform == "align_corners":
            start, end = 0, int(count > 1)
        first = (size - 1) * (start if count > 1 else HALF * (start + end))
        step = (size - 1) * (end - start) / (count - 1) if count > 1 else 0
    return [Fraction(first + i * step) for i in range(count)], Fraction(step)


def nearest_indices(positions, size, nearest_mode, exact):
    def pick(shift):
        return [min(max(ROUNDINGS[nearest_mode](p + shift), 0), size - 1) for p in positions]

    # Floats decide a tie by chance, unless every way of computing the position is exact.
    margin = Fraction(1, 5000)
    start = int(positions[0] == 0)
    require(exact or pick(-margin)[start:] == pick(margin)[start:])
    return pick(0)


def filter_weights(positions, size, kernel, stretch, exclude_outside):
    """A matrix with a row for each output and a column for each input."""
    weights = np.zeros((len(positions), size))
    for row, position in zip(weights, map(float, positions), strict=True):
        position = min(max(position, -1), size)  # Anything further out is extrapolated.
        taps = np.arange(math.floor(position - 2 * stretch), math.ceil(position + 2 * stretch) + 1)
        if exclude_outside:
            taps = taps[(taps >= 0) & (taps < size)]
        np.add.at(row, np.clip(taps, 0, size - 1), kernel((taps - position) / stretch))
        row /= row.sum() or 1
    return weights


def resized_axes(sizes_before, scales, sizes, policy):
    """The scale and the output's size, for each axis."""
    if sizes is None:
        counts = np.floor(np.float32(sizes_before) * scales).astype(int).tolist()
        return list(map(Fraction, scales.tolist())), counts
    ratios = list(map(Fraction, sizes.tolist(), sizes_before))
    if policy != "stretch":
        ratios = [{"not_larger": min, "not_smaller": max}[policy](ratios)] * len(ratios)
    lengths = [ratio * size for ratio, size in zip(ratios, sizes_before, strict=True)]
    require(all(length % 1 != HALF for length in lengths))
    return ratios, list(map(round, lengths))


def resize(
    x,
    roi=None,
    scales=None,
    sizes=None,
    *,
    mode="nearest",
    coordinate_transformation_mode="half_pixel",
    nearest_mode="round_prefer_floor",
    cubic_coeff_a=-0.75,
    antialias=0,
    exclude_outside=0,
    extrapolation_value=0.0,
    keep_aspect_ratio_policy="stretch",
    axes=None,
):
    axes = [axis % x.ndim for axis in axes or range(x.ndim)]
    before = [x.shape[axis] for axis in axes]
    ratios, counts = resized_axes(before, scales, sizes, keep_aspect_ratio_policy)
    require(min(counts) > 0)
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    regions = roi.reshape(2, -1).T.tolist() if crops else [(0, 1)] * len(axes)
    kernel = triangle if mode == "linear" else lambda d: cubic(d, float(np.float32(cubic_coeff_a)))
    outside = []
    for axis, size, count, scale, region in zip(axes, before, counts, ratios, regions, strict=True):
        # The standard does not say which length its special case for a length of 1 means.
        require(count > 1 or size * scale == 1)
        positions, step = source_positions(
            coordinate_transformation_mode, size, count, scale, *map(Fraction, region)
        )
        if mode == "nearest":
            centred = coordinate_transformation_mode.endswith("symmetric") and count != size * scale
            exact = (step.numerator * step.denominator).bit_count() <= 1 and not centred
            x = x.take(nearest_indices(positions, size, nearest_mode, exact), axis)
        else:
            stretch = float(max(1 / scale, 1)) if antialias else 1
            weights = filter_weights(positions, size, kernel, stretch, exclude_outside)
            x = np.moveaxis(np.tensordot(weights, x, (1, axis)), 0, axis)
        if crops:
            require(not any(0 < min(abs(p), abs(p - size + 1)) < 1e-3 for p in positions))
            outside.append((axis, [not 0 <= p <= size - 1 for p in positions]))
    for axis, where in outside:
        np.moveaxis(x, axis, 0)[where] = extrapolation_value
    return x


def pad(x, pads, value=None, axes=None, mode="constant"):
    """Negative pads crop first, so what they remove is neither mirrored nor wrapped."""
    axes = range(x.ndim) if axes is None else axes
    for axis, before, after in zip(axes, *np.reshape(pads, (2, -1)), strict=True):
        x = x.take(range(max(-before, 0), x.shape[axis] - max(-after, 0)), axis)
        require(x.shape[axis] > 0)
        widths = [(0, 0)] * x.ndim
        widths[axis] = (max(before, 0), max(after, 0))
        require(mode != "reflect" or max(widths[axis]) < x.shape[axis])
        fill = {"constant_values": value or 0} if mode == "constant" else {}
        x = np.pad(x, widths, mode, **fill)
    return x


def slice_of(x, starts, ends, axes, steps):
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        x = x.take(range(x.shape[axis])[start:end:step], axis)
    require(x.size > 0)
    return x


def reshape(x, sizes):
    sizes = [size or x.shape[axis] for axis, size in enumerate(sizes)]
    known = math.prod(size for size in sizes if size > 0)
    require(x.size % known == 0 if -1 in sizes else x.size == known)
    return x.reshape(sizes)


def cast(x, to):
    dtype = helper.tensor_dtype_to_np_dtype(to)
    if x.dtype.kind == "f" and dtype.kind != "f":
        x = np.clip(np.float64(x), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return x.astype(dtype)


def center_crop_pad(x, sizes, axes):
    for size, axis in zip(sizes, axes, strict=True):
        extra = max(size - x.shape[axis], 0)
        x = np.pad(
            x, [(extra // 2, extra - extra // 2) if i == axis else (0, 0) for i in range(x.ndim)]
        )
        x = x.take((x.shape[axis] - size) // 2 + np.arange(size), axis)
    return x


def arithmetic(function):
    def apply(x, constant):
        sizes = zip(x.shape[::-1], np.shape(constant)[::-1], strict=False)
        require(all(theirs in (1, ours) for ours, theirs in sizes))
        return function(x, constant)

    return apply


OPERATORS = {
    "AveragePool": average_pool,
    "BatchNormalization": batch_normalization,
    "CenterCropPad": center_crop_pad,
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "DepthToSpace": depth_to_space,
    "GlobalAveragePool": global_average_pool,
    "GlobalMaxPool": global_max_pool,
    "GridSample": grid_sample,
    "LRN": lrn,
    "MaxPool": max_pool,
    "Pad": pad,
    "Resize": resize,
    "SpaceToDepth": space_to_depth,
    "Add": arithmetic(np.add),
    "Sub": arithmetic(np.subtract),
    "Mul": arithmetic(np.multiply),
    "Div": arithmetic(np.divide),
    "Cast": cast,
    "Clip": np.clip,
    "Relu": lambda x: np.maximum(x, 0),
    "Round": np.rint,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Slice": slice_of,
    "Reshape": reshape,
    "Flatten": lambda x: x.reshape(len(x), -1),
    "Transpose": lambda x, perm: x.transpose(perm),
    "ReduceMean": lambda x, axes: np.float64(x).mean(tuple(axes), keepdims=True),
}


def unrounded(operator, x):
    return OPERATORS[operator.type](x, *operator.values(), **operator.attributes)


def step_by_step(operators, x):
    """Rounds each result to its tensor's type, as a runtime with no fusion does."""
    for operator in operators:
        y = unrounded(operator, x)
        if operator.type != "Cast" and y.dtype != x.dtype:
            whole = y if x.dtype.kind == "f" else np.rint(y)
            y = cast(whole, helper.np_dtype_to_tensor_dtype(x.dtype))
        x = y
    return x
