"""Fits features to data, and grows the vocabularies of a saved model.

`outline` says what the features need to know, `sources` and `counting` find that out with DuckDB,
and `write_model` spells the result in ONNX. Only this file is imported with the package.
"""

import importlib.util
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from fenc._local import Model, Placement
from fenc.features import Feature

Features = Mapping[str, Feature | Mapping[str, Feature]]


class Refit(NamedTuple):
    update: int  # The number of the model's last update, which is a new one if any key was added.
    added: dict[str, int]  # How many keys each vocabulary gained.


def _check_installed() -> None:
    if importlib.util.find_spec("duckdb") is None:
        raise ImportError('fitting needs DuckDB; pip install "fenc[fit]"')


def fit(
    features: Features,
    data: Any,
    device: str = "auto",
    *,
    threads: int | None = None,
    gpu_pool_bytes: int | None = None,
) -> Model:
    """A model that gives each of `features`, from `fenc.features`, under its name.

    A mapping in a feature's place makes one output of several, with a column for each. `data` is a
    frame; Parquet files, by their paths, patterns or folders; an iterable of frames; or an Arrow,
    Spark or Ray dataset. It may be larger than memory. The other arguments are as for `load`.

    >>> frame = pandas.DataFrame({"city": ["Oslo", "Bern", "Oslo"]})
    >>> fitted = fenc.fit({"code": fenc.features.Vocabulary("city")}, frame)
    >>> fitted.run({"city": ["Oslo", "Bern", "Atlantis"]})
    {'code': array([1, 2, 0])}
    """
    _check_installed()
    from fenc._fit.write_model import fit_model

    return fit_model(features, data, Placement(str(device), threads, gpu_pool_bytes))


def refit(path: str | os.PathLike[str], data: Any, *, threads: int | None = None) -> Refit:
    """Adds the new keys in `data` to the vocabularies of a model that `fit` made, as one update.

    Every old key keeps its code, and no code is used twice. `min_count` applies to this data alone.
    Means and bins stay as they are, as the trained model depends on them.
    """
    _check_installed()
    from fenc._fit.grow import grow

    return Refit(*grow(path, data, threads))
