"""The scalers, norms, polynomials, powers, and a FunctionTransformer of a NumPy function."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import special, stats

from fenc._onnx import FLOAT64, Array
from fenc._sklearn.graph import Column, Columns, Graph, Refusal, columns_of, holding

Write = Callable[[Graph, str], str]  # From an FP64 tensor to another.


def _computed(column: Column, tensor: str, rising: Callable[[Array], Array] | None) -> Column:
    """`rising` is the same function in NumPy, if it never falls."""
    source, before = column.source or (column, lambda values: values)
    result = replace(holding(column, tensor), is_raw=False, is_exact=False, source=None)
    if rising is None:
        return result
    return replace(
        result, source=(source, lambda values: rising(before(values)).astype(result.dtype))
    )


def _in_place(graph: Graph, column: Column, function: np.ufunc, constant: Any) -> Column:
    """As `X -= constant`, which works in the wider type and rounds to X's."""
    op_type = {"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div"}[
        function.__name__
    ]
    wide = np.result_type(column.dtype, constant)
    given = graph.value(graph.as_type(column, wide))
    tensor = graph.add(op_type, given, graph.constant(constant, wide))
    if wide != column.dtype:
        tensor = graph.cast(tensor, column.dtype)
    keeps_order = op_type in ("Add", "Sub") or constant > 0
    return _computed(column, tensor, (lambda x: function(x, constant)) if keeps_order else None)


def _scaled(
    graph: Graph,
    columns: Columns,
    dtype: np.dtype[Any],
    *steps: tuple[np.ufunc, Array | None],
    limits: tuple[float, float] | None = None,
) -> Columns:
    results = []
    for position, given in enumerate(columns):
        column = graph.as_type(given, dtype)
        for function, constants in steps:
            if constants is not None:
                column = _in_place(graph, column, function, constants[position])
        if limits is not None:
            low, high = np.array(limits, dtype)
            tensor = graph.add(
                "Clip", graph.value(column), graph.constant(low), graph.constant(high)
            )
            column = _computed(column, tensor, partial(np.clip, a_min=low, a_max=high))
        results.append(column)
    return results


def standard(graph: Graph, step: Any, columns: Columns, dtype: np.dtype[Any]) -> Columns:
    mean = step.mean_.astype(dtype) if step.with_mean else None
    scale = step.scale_.astype(dtype) if step.with_std else None
    return _scaled(graph, columns, dtype, (np.subtract, mean), (np.divide, scale))


def robust(graph: Graph, step: Any, columns: Columns, dtype: np.dtype[Any]) -> Columns:
    return _scaled(graph, columns, dtype, (np.subtract, step.center_), (np.divide, step.scale_))


def min_max(graph: Graph, step: Any, columns: Columns, dtype: np.dtype[Any]) -> Columns:
    steps = (np.multiply, step.scale_), (np.add, step.min_)
    return _scaled(graph, columns, dtype, *steps, limits=step.feature_range if step.clip else None)


def max_abs(graph: Graph, step: Any, columns: Columns, dtype: np.dtype[Any]) -> Columns:
    limits = (-1, 1) if getattr(step, "clip", False) else None
    return _scaled(graph, columns, dtype, (np.divide, step.scale_), limits=limits)


def weighted(graph: Graph, columns: Columns, weight: float) -> Columns:
    floats = map(graph.as_floats, columns)
    return [_in_place(graph, column, np.multiply, weight) for column in floats]


def normalizer(graph: Graph, step: Any, columns: Columns, dtype: np.dtype[Any]) -> Columns:
    x = graph.matrix([graph.as_type(column, dtype) for column in columns])
    reduction = {"l1": "ReduceL1", "l2": "ReduceL2", "max": "ReduceMax"}[step.norm]
    norm = graph.add(reduction, graph.add("Abs", x), graph.constant([1]))
    # scikit-learn leaves a row alone if it is nearly all zeros.
    is_tiny = graph.add("Less", norm, graph.constant(10 * np.finfo(dtype).eps, dtype))
    result = graph.add("Div", x, graph.add("Where", is_tiny, graph.constant(1, dtype), norm))
    return columns_of(result, dtype, len(columns), is_exact=False)


def polynomials(graph: Graph, step: Any, columns: Columns, dtype: np.dtype[Any]) -> Columns:
    floats = [graph.as_type(column, dtype) for column in columns]
    results = []
    for powers in step.powers_:
        factors = [floats[i] for i in np.repeat(np.arange(len(floats)), powers)]
        if len(factors) == 1:
            results.append(factors[0])
            continue
        # With no factors, it is a column of ones.
        tensors = list(map(graph.value, factors)) or [
            graph.add("Pow", graph.value(floats[0]), graph.constant(0, dtype))
        ]
        results.append(Column(reduce(partial(graph.add, "Mul"), tensors), dtype, is_exact=False))
    return results


def _choose(graph: Graph, x: str, comparison: str, number: float, yes: str, no: str) -> str:
    return graph.add("Where", graph.add(comparison, x, number), yes, no)


# ONNX lacks these two. Each undoes the rounding of 1 + x, or of the exponential, by Kahan's method.
def _log1p(graph: Graph, x: str) -> str:
    rounded = graph.add("Add", x, 1)
    logarithm = graph.add("Log", rounded)
    corrected = graph.add("Mul", logarithm, graph.add("Div", x, graph.add("Sub", rounded, 1)))
    result = _choose(graph, x, "Greater", 2.0**53, logarithm, corrected)
    return _choose(graph, rounded, "Equal", 1, x, result)


def _expm1(graph: Graph, x: str) -> str:
    rounded = graph.add("Exp", x)
    plain = graph.add("Sub", rounded, 1)
    corrected = graph.add("Mul", plain, graph.add("Div", x, graph.add("Log", rounded)))
    result = _choose(graph, graph.add("Abs", x), "Less", 1, corrected, plain)
    return _choose(graph, rounded, "Equal", 1, x, result)


def _operator(op_type: str) -> Write:
    return lambda graph, x: graph.add(op_type, x)


def _logarithm(base: float) -> Write:
    """It is exact at the base's powers, where a floor would show its last bit."""

    def write(graph: Graph, x: str) -> str:
        quotient = graph.add("Div", graph.add("Log", x), np.log(base))
        whole = graph.add("Round", quotient)
        is_power = graph.add("Equal", graph.add("Pow", base, whole), x)
        return graph.add("Where", is_power, whole, quotient)

    return write


_RISING: dict[np.ufunc, Write] = {
    np.log1p: _log1p,
    np.expm1: _expm1,
    np.log: _operator("Log"),
    np.log2: _logarithm(2),
    np.log10: _logarithm(10),
    np.exp: _operator("Exp"),
    np.sqrt: _operator("Sqrt"),
    np.tanh: _operator("Tanh"),
    np.floor: _operator("Floor"),
    np.ceil: _operator("Ceil"),
    np.rint: _operator("Round"),
    np.sign: _operator("Sign"),
}
FUNCTIONS: dict[np.ufunc, Write] = {
    **_RISING,
    np.abs: _operator("Abs"),
    np.negative: _operator("Neg"),
    np.square: lambda graph, x: graph.add("Mul", x, x),
    np.sin: _operator("Sin"),
    np.cos: _operator("Cos"),
}


def _through_fp64(
    graph: Graph, column: Column, write: Write, rising: Callable[[Array], Array] | None
) -> Column:
    tensor = write(graph, graph.value(graph.as_type(column, FLOAT64)))
    return _computed(
        column, tensor if column.dtype == FLOAT64 else graph.cast(tensor, column.dtype), rising
    )


def function(graph: Graph, step: Any, columns: Columns, _dtype: Any) -> Columns:
    if step.func is None:
        return columns
    if not isinstance(step.func, np.ufunc) or step.func not in FUNCTIONS or step.kw_args:
        names = ", ".join(sorted(known.__name__ for known in FUNCTIONS))
        raise Refusal(f"its function is {step.func!r}; fenc knows NumPy's {names}, with no kw_args")
    floats = map(graph.as_floats, columns)
    rising = step.func if step.func in _RISING else None
    return [_through_fp64(graph, column, FUNCTIONS[step.func], rising) for column in floats]


def _box_cox_of_log(graph: Graph, logarithm: str, power: float) -> str:
    if abs(power) < np.spacing(1.0):
        return logarithm
    return graph.add("Div", _expm1(graph, graph.add("Mul", logarithm, power)), power)


def _box_cox(graph: Graph, x: str, power: float) -> str:
    return _box_cox_of_log(graph, graph.add("Log", x), power)


def _yeo_johnson(graph: Graph, x: str, power: float) -> str:
    logarithm = _log1p(graph, graph.add("Abs", x))
    below = graph.add("Neg", _box_cox_of_log(graph, logarithm, 2 - power))
    return _choose(graph, x, "Less", 0, below, _box_cox_of_log(graph, logarithm, power))


def power(graph: Graph, step: Any, columns: Columns, dtype: np.dtype[Any]) -> Columns:
    write, rising = (
        (_box_cox, special.boxcox) if step.method == "box-cox" else (_yeo_johnson, stats.yeojohnson)
    )
    results = [
        _through_fp64(
            graph,
            graph.as_type(column, dtype),
            partial(write, power=float(exponent)),
            partial(lambda x, exponent: rising(x, exponent), exponent=exponent),
        )
        for column, exponent in zip(columns, step.lambdas_, strict=True)
    ]
    return standard(graph, step._scaler, results, dtype) if step.standardize else results
