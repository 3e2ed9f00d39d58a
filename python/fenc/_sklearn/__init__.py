"""Turns a fitted scikit-learn transformer into a model.

`steps` walks the pipeline, and has `encoders`, `imputers`, `arithmetic`, `bins` or skl2onnx add
each step to a `graph`. `check` then compares the model with scikit-learn. Only this file is
imported with the package, as the rest need pandas, scikit-learn and onnx.
"""

from typing import Any

from fenc._local import Model, Placement


def from_sklearn(
    fitted: Any,
    sample: Any,
    device: str = "auto",
    *,
    threads: int | None = None,
    gpu_pool_bytes: int | None = None,
) -> Model:
    """A model whose `transform` gives the values and the column names of `fitted.transform`.

    `sample` is some rows as `fitted` takes them: a pandas, Polars or Arrow frame, or an array. Its
    columns' types become those of the model's inputs, and none of its rows is stored. The model is
    compared with scikit-learn on the sample and on rows that are made up. A step that differs, or
    that cannot be exported, raises ExportError. The other arguments are as for `load`.
    """
    from fenc._sklearn.check import export_and_check

    return export_and_check(fitted, sample, Placement(str(device), threads, gpu_pool_bytes))
