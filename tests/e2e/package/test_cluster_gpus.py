"""A worker of Spark or Ray uses the GPU that its scheduler gives it."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import fenc
from tests.e2e.models import small_table, write_model
from tests.e2e.package.clusters import local_ray, local_spark

KEYS = np.arange(100_000) % 5


@pytest.fixture
def model(gpu, tmp_path):
    return write_model(tmp_path, "m", small_table())


@pytest.fixture
def note_device(tmp_path):
    """Called in a worker, it leaves a file that is named for where the model's table is."""
    return lambda loaded: Path(tmp_path, f"on-{loaded.plan['tables'][0]['device']}").touch()


def check(result, folder):
    np.testing.assert_array_equal(np.sort(result["X"]), np.sort(KEYS))
    np.testing.assert_array_equal(
        result["Y"], np.where(result["X"].isin([1, 2, 3]), 10 * result["X"], -1)
    )
    assert [path.name for path in folder.glob("on-*")] == ["on-cuda"]


def test_on_ray(model, note_device, tmp_path, monkeypatch):
    class Noting(fenc.ray.FencTransform):
        def __call__(self, batch):
            note_device(self._model)
            return super().__call__(batch)

    monkeypatch.setattr(fenc.ray, "FencTransform", Noting)
    with local_ray(tmp_path, gpus=1) as ray:
        rows = ray.data.from_arrow(pa.table({"X": KEYS}))
        # Given a path, a worker that has no GPU of its own would use the CPU.
        result = fenc.ray.transform(rows, model, keep=["X"], num_gpus=1)
        check(result.to_pandas(), tmp_path)


def test_on_spark(model, note_device, tmp_path, monkeypatch):
    run_partition = fenc.spark._run_partition

    def noting(job, names, batches):
        run = type(job).run
        type(job).run = lambda self, loaded, batch: note_device(loaded) or run(self, loaded, batch)
        return run_partition(job, names, batches)

    monkeypatch.setattr(fenc.spark, "_run_partition", noting)
    script = tmp_path / "find_gpus"
    script.write_text(f"#!/bin/sh\necho '{json.dumps({'name': 'gpu', 'addresses': ['0']})}'\n")
    script.chmod(0o755)
    settings = {f"spark.{part}.resource.gpu.amount": "1" for part in ("worker", "executor", "task")}
    settings["spark.worker.resource.gpu.discoveryScript"] = str(script)
    # Only a cluster with a worker process of its own schedules GPUs.
    with local_spark("local-cluster[1,1,1024]", settings) as spark:
        rows = spark.createDataFrame(pa.table({"X": KEYS}))
        check(fenc.spark.transform(rows, model, keep=["X"]).toPandas(), tmp_path)
