"""One fitted pipeline gives the same bits on the flights, by every way there is to run it.

Spark and Ray are real and local, with two workers each.
"""

import os
import signal
import subprocess

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fenc
from examples.demo.flight_features import fitted_pipeline
from examples.sklearn_export import export
from tests.e2e.harness import assert_same_bits
from tests.e2e.models import centred_model, identity_model, with_column_names, write_model
from tests.e2e.package import test_fit
from tests.e2e.package.clusters import local_ray, local_spark
from tests.support.local_server import CLIENT


class Flights:
    def __init__(self, folder):
        pipeline, training, december = fitted_pipeline()
        self.names = pipeline.get_feature_names_out().tolist()
        model = export(pipeline, training)
        write_model(
            folder, "flights", with_column_names(model, **{model.graph.output[0].name: self.names})
        )
        self.path = folder / "flights"
        self.trained = pipeline.transform(december).astype(np.float32)
        self.frame = december.reset_index(drop=True).reset_index(names="row")
        self.model = fenc.load(self.path, "cpu")
        self.values = self.model.transform(self.frame).to_numpy()

    def check(self, result):
        """`result` is a pandas frame that has kept "row"."""
        assert list(result.columns) == ["row", *self.names]
        result = result.sort_values("row")
        np.testing.assert_array_equal(result["row"], self.frame["row"])
        assert_same_bits(result[self.names].to_numpy(np.float32), self.values)


@pytest.fixture(scope="module")
def flights(tmp_path_factory):
    return Flights(tmp_path_factory.mktemp("models"))


def test_they_are_the_values_that_training_saw(flights):
    assert flights.frame[["tailnum", "dep_delay"]].isna().any().all()
    np.testing.assert_allclose(flights.values, flights.trained, rtol=1e-6, atol=1e-6)


def test_in_process_and_over_grpc(flights, device, start_server):
    server = start_server(flights.path, device=device)
    categorical = flights.frame.astype(dict.fromkeys(["carrier", "dest", "tailnum"], "category"))
    for model in (fenc.load(flights.path), fenc.connect(server.local.address).model("flights")):
        flights.check(model.transform(flights.frame, keep=["row"]))
        flights.check(model.transform(categorical, keep=["row"]))
        flights.check(model.transform(pl.from_pandas(flights.frame), keep=["row"]).to_pandas())


@pytest.mark.parametrize("source", ["csv", "parquet"])
@pytest.mark.parametrize("target", ["csv", "parquet"])
def test_from_files(flights, tmp_path, source, target):
    halves = [tmp_path / f"{half}.{source}" for half in range(2)]
    for path, rows in zip(halves, (slice(10_000), slice(10_000, None)), strict=True):
        getattr(flights.frame[rows], f"to_{source}")(path, index=False)
    output = tmp_path / f"out.{target}"
    subprocess.run(
        [
            CLIENT,
            "transform",
            flights.path,
            "--input",
            *halves,
            "--output",
            output,
            "--keep",
            "row",
        ],
        check=True,
    )
    flights.check(
        pd.read_parquet(output)
        if target == "parquet"
        else pd.read_csv(output, dtype=dict.fromkeys(flights.names, np.float32))
    )


@pytest.fixture(scope="module")
def spark():
    # Two workers, and two tries for a task.
    with local_spark(
        "local[2,2]", {"spark.sql.execution.arrow.maxRecordsPerBatch": "2000"}
    ) as session:
        yield session


def test_on_spark_where_a_worker_is_killed(flights, spark, tmp_path):
    marker = tmp_path / "killed"

    def kill_after_a_batch(batches):
        loads = fenc._local._load_once.cache_info
        for batch in batches:
            yield batch
            if not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            (tmp_path / f"{os.getpid()}.loads").write_text(str(loads().misses))

    rows = spark.createDataFrame(pa.table(flights.frame)).repartition(6)
    result = fenc.spark.transform(rows, flights.model, keep=["row"])
    flights.check(result.mapInArrow(kill_after_a_batch, result.schema).toArrow().to_pandas())
    assert marker.exists()
    assert {path.read_text() for path in tmp_path.glob("*.loads")} <= {"0", "1"}


def test_spark_gets_types_that_it_has_and_errors_on_the_driver(spark, tmp_path):
    rows = spark.createDataFrame([(200, "x")], "`a.b` long, `c``d` string")
    path = write_model(tmp_path, "bytes", identity_model(np.uint8))
    assert [
        tuple(row) for row in fenc.spark.transform(rows, path, "c`d", columns=["a.b"]).collect()
    ] == [("x", 200)]
    with pytest.raises(fenc.InvalidInputError, match="no column 'X'"):
        fenc.spark.transform(rows, path)
    with pytest.raises(fenc.InvalidInputError, match="not proved row-wise"):
        fenc.spark.transform(rows, write_model(tmp_path, "mean", centred_model()))


def test_fitting_on_spark(spark):
    table = test_fit.random_table()
    rows = spark.createDataFrame(table).repartition(3)
    test_fit.assert_fitted(fenc.fit(test_fit.FEATURES, rows, "cpu"), table)


@pytest.fixture(scope="module")
def ray(tmp_path_factory):
    with local_ray(tmp_path_factory.mktemp("home")) as started:
        yield started


def test_on_ray_where_a_worker_is_killed(flights, ray, tmp_path, monkeypatch):
    marker = tmp_path / "killed"

    class Dying(fenc.ray.FencTransform):
        """The first actor to get a second batch is killed with it in hand."""

        batches = 0

        def __call__(self, batch):
            self.batches += 1
            if self.batches == 2 and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return super().__call__(batch)

    monkeypatch.setattr(fenc.ray, "FencTransform", Dying)
    table = pa.table(flights.frame)
    rows = ray.data.from_arrow(
        [table[start : start + 3000] for start in range(0, len(table), 3000)]
    )
    result = fenc.ray.transform(
        rows, flights.path, keep=["row"], compute=ray.data.ActorPoolStrategy(size=2)
    )
    flights.check(result.to_pandas())
    assert marker.exists()


def test_fitting_on_ray(ray):
    table = test_fit.random_table()
    rows = ray.data.from_arrow([table[:1000], table[1000:]])
    test_fit.assert_fitted(fenc.fit(test_fit.FEATURES, rows, "cpu"), table)
