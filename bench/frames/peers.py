"""The same pipeline in other libraries. Each is fitted once, outside the timing."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler

from bench.common import ort
from bench.common.tables import Array
from bench.frames.criteo import Criteo, Frame, arrays_of, to_arrow
from bench.pipeline.models import KEYS, NUMBERS

Peer = Callable[[Frame], Frame]


def pandas_indexers(criteo: Criteo, threads: int) -> Peer:
    """A thread takes a column at a time."""
    fitted, pool = criteo.pipeline, ThreadPoolExecutor(threads)
    keys = [to_arrow(table.keys).to_pandas() for table in fitted.tables]
    # With text, an index of objects keeps its hash table, and one of Arrow strings is no faster.
    indexes = [pd.Index(column, dtype=object if criteo.keys == "text" else None) for column in keys]

    def transform(frame: pd.DataFrame) -> pd.DataFrame:
        columns = [frame[name] for name in NUMBERS + KEYS]
        block = np.empty((len(columns), len(frame)), np.float32)

        def fill(i: int) -> None:
            if i >= len(NUMBERS):
                block[i] = indexes[i - len(NUMBERS)].get_indexer(columns[i].to_numpy())
            else:
                values = columns[i].to_numpy()
                block[i] = (
                    np.where(np.isnan(values), fitted.medians[i], values) - fitted.offsets[i]
                ) * fitted.scales[i]

        list((pool.map if threads > 1 else map)(fill, range(len(columns))))
        return pd.DataFrame(block.T, frame.index, NUMBERS + KEYS, copy=False)

    return transform


def polars_joins(criteo: Criteo) -> Peer:
    fitted = criteo.pipeline
    tables = [
        pl.DataFrame(
            {name: pl.Series(to_arrow(table.keys)), f"{name}_code": table.values.astype(np.float32)}
        ).lazy()
        for name, table in zip(KEYS, fitted.tables, strict=True)
    ]
    numbers = [
        (pl.col(name).fill_nan(float(fitted.medians[i])) - float(fitted.offsets[i]))
        * float(fitted.scales[i])
        for i, name in enumerate(NUMBERS)
    ]

    def transform(frame: pl.DataFrame) -> pl.DataFrame:
        # One join for each column, which Polars runs side by side. A chain of them is slower.
        rows = frame.lazy()
        codes = [
            rows.select(name)
            .join(table, on=name, how="left", maintain_order="left")
            .select(pl.col(f"{name}_code").fill_null(-1))
            for name, table in zip(KEYS, tables, strict=True)
        ]
        parts = pl.collect_all([rows.select(numbers), *codes])
        return pl.DataFrame([column for part in parts for column in part])

    return transform


def onnx_runtime(criteo: Criteo, threads: int) -> Peer:
    session = ort.open_session(criteo.file, threads)
    return lambda frame: pd.DataFrame(
        session.run(None, arrays_of(frame))[0], frame.index, copy=False
    )


def scikit_learn(criteo: Criteo, threads: int) -> Peer:
    fitted = criteo.pipeline
    categories: list[Array] = [
        to_arrow(table.keys).to_numpy(zero_copy_only=False) for table in fitted.tables
    ]
    encoders = [
        (
            OrdinalEncoder(
                categories=[keys],
                dtype=np.float32,
                handle_unknown="use_encoded_value",
                unknown_value=-1,
            ),
            [name],
        )
        for name, keys in zip(KEYS, categories, strict=True)
    ]
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    pipeline = make_column_transformer((numbers, NUMBERS), *encoders).fit(criteo.pandas[0][:100])
    imputer, scaler = pipeline.transformers_[0][1]
    imputer.statistics_, scaler.mean_, scaler.scale_ = (
        fitted.medians,
        fitted.offsets,
        1 / fitted.scales,
    )
    pipeline.n_jobs = threads

    def transform(frame: pd.DataFrame) -> Frame:
        with joblib.parallel_config("threading"):
            return pipeline.transform(frame)

    return transform
