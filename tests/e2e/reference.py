"""The operators as plain loops. Images are NCHW, with any number of spatial axes."""

from itertools import product

import numpy as np


def look_up(keys, values, default, queries):
    def canonical(key):
        return "NaN" if key != key else key

    table = {}
    for key, value in zip(keys.tolist(), values, strict=True):
        table.setdefault(canonical(key), value)
    found = [table.get(canonical(query), default) for query in queries.ravel().tolist()]
    return np.array(found, values.dtype).reshape(queries.shape)


def axis_windows(size, kernel, stride, dilation, before, after, auto_pad, ceil_mode):
    """For each output: the input positions it reads, and its number of taps with the padding."""
    extent = (kernel - 1) * dilation + 1
    if auto_pad.startswith("SAME"):
        total = max((len(range(0, size, stride)) - 1) * stride + extent - size, 0)
        before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
        after = total - before
    windows = []
    for start in range(-before, size + after, stride):
        overhang = start + extent - (size + after)
        if overhang > (stride - 1 if ceil_mode else 0) or (ceil_mode and start >= size):
            break
        taps = range(start, start + extent, dilation)
        windows.append(([t for t in taps if 0 <= t < size], sum(t < size + after for t in taps)))
    return windows


def pool_windows(
    spatial, kernel_shape, strides=None, dilations=None, pads=None, auto_pad="NOTSET", ceil_mode=0
):
    axes = len(spatial)
    pads = pads or [0] * 2 * axes
    columns = (spatial, kernel_shape, strides or [1] * axes, dilations or [1] * axes)
    return [
        axis_windows(*axis, auto_pad, ceil_mode)
        for axis in zip(*columns, pads[:axes], pads[axes:], strict=True)
    ]


def each_window(x, windows):
    """Yields an output's position, the input positions it reads, and its size with padding."""
    for n, c, *at in np.ndindex(*x.shape[:2], *map(len, windows)):
        taps, sizes = zip(*(axis[i] for axis, i in zip(windows, at, strict=True)), strict=True)
        yield (n, c, *at), [(n, c, *tap) for tap in product(*taps)], np.prod(sizes)


def max_pool(x, storage_order=0, **attributes):
    """Returns the maxima and their indices."""
    windows = pool_windows(x.shape[2:], **attributes)
    y = np.empty((*x.shape[:2], *map(len, windows)), x.dtype)
    indices = np.empty(y.shape, np.int64)
    for at, taps, _ in each_window(x, windows):
        n, c, *best = taps[np.argmax([x[tap] for tap in taps])]  # The first NaN, or the first tie.
        y[at] = x[n, c, *best]
        within = np.ravel_multi_index(best, x.shape[2:], order="F" if storage_order else "C")
        indices[at] = (n * x.shape[1] + c) * x[0, 0].size + within
    return y, indices


def average_pool(x, count_include_pad=0, **attributes):
    windows = pool_windows(x.shape[2:], **attributes)
    y = np.empty((*x.shape[:2], *map(len, windows)), x.dtype)
    for at, taps, padded in each_window(x, windows):
        y[at] = sum(float(x[tap]) for tap in taps) / (padded if count_include_pad else len(taps))
    return y


def depth_to_space(x, blocksize, mode="DCR"):
    images, deep, height, width = x.shape
    thin = deep // blocksize**2
    y = np.empty((images, thin, height * blocksize, width * blocksize), x.dtype)
    for c, row, column in np.ndindex(thin, blocksize, blocksize):
        place = row * blocksize + column
        source = place * thin + c if mode == "DCR" else c * blocksize**2 + place
        y[:, c, row::blocksize, column::blocksize] = x[:, source]
    return y


def space_to_depth(x, blocksize):
    places = np.ndindex(blocksize, blocksize)
    return np.concatenate([x[:, :, i::blocksize, j::blocksize] for i, j in places], axis=1)
