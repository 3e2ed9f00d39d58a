"""Real Spark and Ray on this machine, on loopback."""

import sys
from contextlib import contextmanager
from functools import partial

import pytest

from tests.e2e.harness import import_package, missing
from tests.support.local_server import ROOT


@contextmanager
def local_spark(master, settings):
    sql = import_package("pyspark.sql")
    java = ROOT / ".tools/java/lib/jvm"
    if not java.exists():
        missing("Java")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAVA_HOME", str(java))
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        builder = sql.SparkSession.builder.master(master)
        with builder.config(map={"spark.ui.enabled": "false", **settings}).getOrCreate() as session:
            yield session


@contextmanager
def local_ray(home, gpus=0):
    # Even with its usage report off, Ray asks the clouds' metadata services where it runs, unless
    # this file tells it. It also asks them about TPUs, unless it is told that there are none.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # On Linux too, this means loopback.
        ray = import_package("ray")
        import_package("ray.data").DataContext.get_current().enable_progress_bars = False
        resources = {"num_cpus": 3, "num_gpus": gpus, "object_store_memory": 200 << 20}
        start = partial(ray.init, "local", include_dashboard=False, resources={"TPU": 0})
        try:
            start(**resources)
        except Exception as error:
            # Rarely, Ray's own raylet never comes up. Nothing of fenc's has run by then.
            if "timed out during startup" not in str(error):
                raise
            ray.shutdown()
            start(**resources)
        try:
            yield ray
        finally:
            ray.shutdown()
