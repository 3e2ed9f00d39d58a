"""Times a whole model with fenc-model-bench, which runs it as the server does."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from bench.common.tables import Array, prefixed
from tests.support.local_server import SERVER, ServerError, run_server

BENCH = Path(os.environ.get("FENC_MODEL_BENCH", SERVER.parent / "fenc-model-bench"))
SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}


def write_workload(model: Path, inputs: list[Array]) -> None:
    folder = model.parent / str(len(inputs[0]))
    folder.mkdir()
    for position, array in enumerate(inputs):
        file = folder / f"input_{position}"
        if array.dtype.kind == "S":
            file.write_bytes(prefixed(array, array.itemsize.to_bytes(4, "little")))
        else:
            array.tofile(file)


def time_workloads(model: Path, device: str) -> dict[int, float]:
    """The median seconds of one run, by row count."""
    command = [str(BENCH), str(model.parent), device, "--benchmark_format=json"]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return {
        int(run["name"].split("/")[0]): run["real_time"] * SECONDS_IN[run["time_unit"]]
        for run in report["benchmarks"]
        if run.get("aggregate_name") == "median"
    }


def first_output(model: Path, rows: int, dtype: DTypeLike) -> Array:
    return np.fromfile(model.parent / str(rows) / "output_0", dtype)


def step_kinds(model: Path, device: str) -> list[str]:
    result = run_server(model, check=True, format="json", device=device)
    if result.returncode != 0:
        raise ServerError(f"fenc-server refuses {model}:\n{result.stdout}{result.stderr}")
    return [step["kind"] for step in json.loads(result.stdout)["models"][0]["steps"]]
