"""KBinsDiscretizer, Binarizer, SplineTransformer and QuantileTransformer."""

from dataclasses import replace
from math import factorial
from typing import Any

import numpy as np

from fenc._onnx import FLOAT64, INT64, Array
from fenc._sklearn.encoders import one_hot_of
from fenc._sklearn.graph import Column, Columns, Graph, columns_of, holding
from fenc._sklearn.intervals import interval_of, require_exact_source


def _unless_nan(
    graph: Graph, given: Column, results: Columns, dtype: Any, fill: float = np.nan
) -> Columns:
    """scikit-learn refuses NaN here. It must not pass for a number in some interval."""
    values = graph.matrix([graph.as_type(column, dtype) for column in results])
    tensor = graph.add("Where", graph.is_null(given), graph.constant(fill, dtype), values)
    return columns_of(tensor, dtype, len(results), label=given.label, is_exact=results[0].is_exact)


def _as_floats(graph: Graph, column: Column, dtype: np.dtype[Any]) -> Column:
    return graph.as_type(column, dtype if dtype.kind == "f" else FLOAT64)


def discretizer(graph: Graph, step: Any, columns: Columns, dtype: np.dtype[Any]) -> Columns:
    results = []
    for given, edges in zip(columns, step.bin_edges_, strict=True):
        column = _as_floats(graph, given, dtype)
        if step.strategy == "quantile":
            require_exact_source(column, 'use the strategy "kmeans" or "uniform"')
        code = interval_of(graph, column, edges[1:-1])
        is_ordinal = step.encode == "ordinal"
        bins = (
            [Column(code, INT64)] if is_ordinal else one_hot_of(graph, code, len(edges) - 1, None)
        )
        results += _unless_nan(graph, column, bins, dtype)
    return results


def binarizer(graph: Graph, step: Any, columns: Columns, dtype: np.dtype[Any]) -> Columns:
    results = []
    for given in columns:
        column = _as_floats(graph, given, dtype)
        code = interval_of(graph, column, np.array([step.threshold], column.dtype), np.greater)
        results += _unless_nan(graph, column, [Column(code, INT64)], column.dtype)
    return results


def _piecewise(graph: Graph, x: str, interval: str, starts: Array, terms: Array) -> str:
    """`terms` is [power, interval, output]: polynomials in the distance from each start."""
    rows = graph.add("Squeeze", interval, graph.constant([1]))
    distance = graph.add("Sub", x, graph.add("Gather", graph.constant(starts), interval))
    value, *lower = (graph.add("Gather", graph.constant(term), rows) for term in terms[::-1])
    for term in lower:
        value = graph.add("Add", graph.add("Mul", value, distance), term)
    return value


def _spline(graph: Graph, step: Any, column: Column, spline: Any) -> Columns:
    knots = spline.t[spline.k : len(spline.t) - spline.k]
    first, last = knots[0], knots[-1]
    x = graph.value(column)
    if step.extrapolation == "constant":
        x = graph.add("Clip", x, graph.constant(first), graph.constant(last))
    elif step.extrapolation == "periodic":
        start, period = graph.constant(first), graph.constant(last - first)
        rest = graph.add("Mod", graph.add("Sub", x, start), period, fmod=1)
        is_negative = graph.add("Less", rest, graph.constant(0.0))
        x = graph.add(
            "Add", start, graph.add("Where", is_negative, graph.add("Add", rest, period), rest)
        )

    # The first and the last interval are outside the knots.
    starts = np.concatenate([[first], knots])
    terms = np.array([spline(starts, order) / factorial(order) for order in range(spline.k + 1)])
    if step.extrapolation == "linear":
        terms[2:, [0, -1]] = 0
    elif step.extrapolation == "error":
        terms[:, [0, -1]] = np.nan
    width = terms.shape[2] - (0 if step.include_bias else 1)
    edges = np.append(knots[:-1], np.nextafter(last, np.inf))
    interval = interval_of(graph, replace(holding(column, x), source=None), edges)
    return columns_of(
        _piecewise(graph, x, interval, starts, terms[..., :width]), FLOAT64, width, is_exact=False
    )


def splines(graph: Graph, step: Any, columns: Columns, dtype: np.dtype[Any]) -> Columns:
    fill = 0 if getattr(step, "handle_missing", None) == "zeros" else np.nan
    results = []
    for given, spline in zip(columns, step.bsplines_, strict=True):
        column = graph.as_type(given, FLOAT64)
        results += _unless_nan(graph, column, _spline(graph, step, column, spline), dtype, fill)
    return results


def _rank(graph: Graph, column: Column, quantiles: Array, ranks: Array, margin: float) -> str:
    """Each distinct quantile is an interval, with the middle one of its ranks, and so is each gap.

    Within `margin` of the lowest or the highest, the rank is 0 or 1.
    """
    points, firsts, counts = np.unique(quantiles, return_index=True, return_counts=True)
    lows, highs = ranks[firsts], ranks[firsts + counts - 1]
    terms = np.zeros((2, 2 * len(points) + 1, 1))
    terms[0, 1::2, 0], terms[0, 2::2, 0] = (lows + highs) / 2, highs
    terms[1, 2:-1:2, 0] = (lows[1:] - highs[:-1]) / np.diff(points)
    terms[0, -2:], terms[0, :2] = 1, 0
    edges = np.column_stack([points, np.nextafter(points, np.inf)]).ravel()
    starts = np.append(points[0], points.repeat(2))
    x = graph.value(graph.as_type(column, FLOAT64))
    inside = graph.add("Clip", x, graph.constant(points[0]), graph.constant(points[-1]))
    rank = _piecewise(graph, inside, interval_of(graph, column, edges), starts, terms)
    if margin > 0:
        for comparison, sign, limit in [("Greater", 1, points[-1]), ("Less", -1, points[0])]:
            moved = graph.add(
                "Add", graph.value(column), graph.constant(sign * margin, column.dtype)
            )
            is_near = graph.add(comparison, graph.cast(moved, FLOAT64), graph.constant(limit))
            rank = graph.add("Where", is_near, graph.constant(float(sign > 0)), rank)
    return rank


def _normal_quantile(graph: Graph, rank: str, margin: float) -> str:
    """The inverse of Erf, by Newton's method from Winitzki's estimate, which is within 0.2%."""

    on = graph.add
    least = margin - np.spacing(1)
    wanted = on("Sub", on("Mul", on("Clip", rank, least, 1 - least), 2), 1)
    scaled = on("Div", logarithm := on("Log", on("Sub", 1, on("Mul", wanted, wanted))), 0.147)
    middle = on("Add", on("Div", logarithm, 2), 2 / (np.pi * 0.147))
    square = on("Sub", on("Sqrt", on("Sub", on("Mul", middle, middle), scaled)), middle)
    x = on("Mul", on("Sign", wanted), on("Sqrt", on("Relu", square)))
    for _ in range(3):
        run = on("Mul", on("Exp", on("Mul", x, x)), np.sqrt(np.pi) / 2)
        x = on("Sub", x, on("Mul", on("Sub", on("Erf", x), wanted), run))
    return on("Mul", x, np.sqrt(2))


def quantiles(graph: Graph, step: Any, columns: Columns, dtype: np.dtype[Any]) -> Columns:
    is_normal, results = step.output_distribution == "normal", []
    margin = 1e-7 if is_normal else 0  # scikit-learn's BOUNDS_THRESHOLD.
    for given, own in zip(columns, step.quantiles_.T, strict=True):
        column = graph.as_type(given, dtype)
        if len(np.unique(own)) < len(own):
            require_exact_source(column, "put it in front of that step")
        value = _rank(graph, column, own.astype(FLOAT64), step.references_, margin)
        if is_normal:
            value = _normal_quantile(graph, graph.cast(graph.cast(value, dtype), FLOAT64), margin)
        results += _unless_nan(graph, column, [Column(value, FLOAT64, is_exact=False)], dtype)
    return results
