"""Lookup speed: fenc's two indexes beside their baselines."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench import ort
from bench.tables import DISTRIBUTIONS, make_queries, make_table, save_model
from examples.local_server import SERVER

BENCH = Path(os.environ.get("FENC_LOOKUP_BENCH", SERVER.parent / "fenc-lookup-bench"))
QUERIES = {"cuda": 2**25, "cpu": 2**20}
MOST_CPU_KEYS = 10_000_000


@dataclass
class LookupResult:
    device: str
    key_set: str
    keys: int
    distribution: str
    keys_per_second: dict[str, float]
    bytes_per_key: dict[str, float]


def _run_fenc(folder: Path, device: str) -> dict[str, dict[str, float]]:
    """The median run of each "distribution/method"."""
    command = [str(BENCH), str(folder), device, "--benchmark_format=json"]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return {
        "/".join(run["name"].split("/")[:2]): run
        for run in report["benchmarks"]
        if run["aggregate_name"] == "median"
    }


def measure_lookup(devices: list[str], key_set: str, size: int) -> Iterator[LookupResult]:
    random = np.random.default_rng([size, len(key_set)])
    table = make_table(key_set, size, random)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_model(table, "external", folder / "model.onnx")
        for device in devices:
            if device == "cpu" and size > MOST_CPU_KEYS:
                continue
            queries = {d: make_queries(table, d, QUERIES[device], random) for d in DISTRIBUTIONS}
            for distribution, (keys, expected) in queries.items():
                keys.tofile(folder / f"{distribution}.queries")
                expected.tofile(folder / f"{distribution}.expected")

            runs = _run_fenc(folder, device)
            speeds = {name: run["items_per_second"] for name, run in runs.items()}
            if device == "cpu":
                peer = ort.keys_per_second(save_model(table, "tensors", folder / "p.onnx"), queries)
                speeds |= {f"{distribution}/ort": speed for distribution, speed in peer.items()}
            sizes = {
                index: runs[f"uniform/{index}"]["bytes"] / size for index in ("sorted", "hash")
            }
            for distribution in DISTRIBUTIONS:
                prefix = f"{distribution}/"
                mine = {
                    k.removeprefix(prefix): v for k, v in speeds.items() if k.startswith(prefix)
                }
                yield LookupResult(device, key_set, size, distribution, mine, sizes)
