"""A scikit-learn pipeline fitted to eleven months of flights, and asked about December."""

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, OrdinalEncoder, StandardScaler

from examples.demo.flights import read_columns
from examples.demo.workload import Call, Workload
from examples.sklearn_export import export, inputs_for

BATCH = 1024
MEASURES = ["dep_delay", "arr_delay", "air_time"]
NAMES = ["carrier", "dest", "tailnum"]


def fitted_pipeline() -> tuple[ColumnTransformer, pd.DataFrame, pd.DataFrame]:
    """With the rows that it was fitted on, and December's."""
    flights = read_columns(["month", *MEASURES, "distance", "hour", "flight", *NAMES])
    flights = flights.astype(dict.fromkeys([*MEASURES, "distance"], np.float32))
    month = flights.pop("month")
    training, december = flights[month < 12], flights[month == 12]

    def ordinals() -> OrdinalEncoder:
        return OrdinalEncoder(
            handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
        )

    pipeline = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), MEASURES),
        (KBinsDiscretizer(8, encode="ordinal", strategy="uniform"), ["distance"]),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["hour"]),
        (ordinals(), ["flight"]),
        (ordinals(), NAMES),
    ).fit(training)
    return pipeline, training, december


def workload() -> Workload:
    pipeline, training, december = fitted_pipeline()
    model = export(pipeline, training)

    features = pipeline.transform(december).astype(np.float32)
    output = model.graph.output[0].name
    batches = [slice(start, start + BATCH) for start in range(0, len(december), BATCH)]
    calls = [Call(inputs_for(december[rows]), {output: features[rows]}) for rows in batches]
    summary = (
        f"{len(december):,} December flights, {BATCH:,} a call, through a scikit-learn pipeline"
        f" that imputes, scales, bins and encodes {len(december.columns)} columns into"
        f" {features.shape[1]}"
    )
    return Workload(
        "flight_features",
        summary,
        model,
        calls,
        rounds=2,
        unit="flights",
        tolerance=1e-6,
        absolute_tolerance=1e-6,
    )
