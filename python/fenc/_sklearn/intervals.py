"""Finds the interval that a number is in, between rising edges.

Quantiles are values of the training set, so rows lie exactly on the edges. There the last bit of an
earlier logarithm would choose the interval. Edges are therefore moved back through such functions,
to the least input that reaches each in NumPy's own arithmetic.
"""

from typing import Any

import numpy as np

from fenc._onnx import Array
from fenc._sklearn.graph import Column, Graph, Refusal


def require_exact_source(column: Column, way_out: str) -> None:
    """For a step that jumps at values of the training set, where no edge can be moved back."""
    source = column.source[0] if column.source else column
    if not source.is_exact:
        raise Refusal(
            "training's own rows lie on its edges, where the last bit of an earlier step's "
            f"arithmetic decides, and that differs between machines; {way_out}"
        )


def moved_back(
    column: Column, edges: Array, compare: np.ufunc = np.greater_equal
) -> tuple[Column, Array]:
    """The column's source, and for each edge the least value of that which reaches it."""
    source, forward = column.source or (column, lambda values: values)
    integer: np.dtype[Any] = np.dtype(f"i{source.dtype.itemsize}")

    # The bits of a float's magnitude sort as it does, so this bisects integers.
    def floats(ranks: Array) -> Array:
        magnitudes: Array = np.abs(ranks).view(source.dtype)
        return np.where(ranks < 0, -magnitudes, magnitudes)

    high = np.full(len(edges), np.inf, source.dtype).view(integer)
    low = -high
    for _ in range(8 * integer.itemsize):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        is_high = compare(forward(floats(middle)), edges)
        low, high = np.where(is_high, low, middle), np.where(is_high, middle, high)
    return source, floats(high)


def interval_of(
    graph: Graph, column: Column, edges: Array, compare: np.ufunc = np.greater_equal
) -> str:
    """How many of the edges it has reached, as INT64 [N, 1]. NaN reaches them all."""
    source, limits = moved_back(column, edges, compare)
    if source.is_raw and source.label is not None:
        around = [np.nextafter(limits, -np.inf), limits, np.nextafter(limits, np.inf)]
        graph.telling_values[source.label].append(np.concatenate(around))
    return graph.edges_reached(graph.value(source), limits)
