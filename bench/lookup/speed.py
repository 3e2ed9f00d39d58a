"""Lookup speed: fenc's two indexes beside their baselines."""

import json
import os
import statistics
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from bench.common import ort
from bench.common.tables import DISTRIBUTIONS, make_queries, make_table, save_model
from tests.support.local_server import SERVER

BENCH = Path(os.environ.get("FENC_LOOKUP_BENCH", SERVER.parent / "fenc-lookup-bench"))
QUERIES = {"cuda": 2**25, "cpu": 2**20}
# A shared CPU changes speed from second to second, so there the two sides take turns.
ROUNDS = {"cuda": 1, "cpu": 3}
MOST_CPU_KEYS = 10_000_000


@dataclass
class LookupResult:
    device: str
    key_set: str
    keys: int
    distribution: str
    keys_per_second: dict[str, float]
    bytes_per_key: dict[str, float]


def _run_fenc(folder: Path, device: str) -> dict[str, dict[str, dict[str, float]]]:
    """The median run, by distribution and then by method."""
    command = [str(BENCH), str(folder), device, "--benchmark_format=json"]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    medians: dict[str, dict[str, dict[str, float]]] = {name: {} for name in DISTRIBUTIONS}
    for run in report["benchmarks"]:
        distribution, method, *_ = run["name"].split("/")
        if run["aggregate_name"] == "median":
            medians[distribution][method] = run
    return medians


def _prepare(device: str, key_set: str, size: int, folder: Path) -> None:
    random = np.random.default_rng([size, len(key_set)])
    table = make_table(key_set, size, random)
    folder.mkdir()
    save_model(table, "external", folder / "model.onnx")
    if device == "cpu":
        save_model(table, "tensors", folder / "peer.onnx")
    for distribution in DISTRIBUTIONS:
        queries, expected = make_queries(table, distribution, QUERIES[device], random)
        queries.tofile(folder / f"{distribution}.queries")
        expected.tofile(folder / f"{distribution}.expected")


def _measure(device: str, key_set: str, size: int, folder: Path) -> Iterator[LookupResult]:
    peer = ort.open_session(folder / "peer.onnx", threads=1) if device == "cpu" else None
    speeds: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in DISTRIBUTIONS}
    for _ in range(ROUNDS[device]):
        runs = _run_fenc(folder, device)
        for distribution, methods in runs.items():
            for method, run in methods.items():
                speeds[distribution][method].append(run["items_per_second"])
            if peer is not None:
                key_type = np.float32 if key_set == "float" else np.int64
                queries = np.fromfile(folder / f"{distribution}.queries", key_type)
                expected = np.fromfile(folder / f"{distribution}.expected", np.int64)
                speeds[distribution]["ort"].append(ort.keys_per_second(peer, queries, expected))
    sizes = {index: runs["uniform"][index]["bytes"] / size for index in ("sorted", "hash")}
    for distribution, rounds in speeds.items():
        medians = {method: statistics.median(values) for method, values in rounds.items()}
        yield LookupResult(device, key_set, size, distribution, medians, sizes)


def measure_lookups(device: str, key_set: str, sizes: list[int]) -> Iterator[LookupResult]:
    sizes = [size for size in sizes if device == "cuda" or size <= MOST_CPU_KEYS]
    with tempfile.TemporaryDirectory() as name:
        folders = [Path(name, str(size)) for size in sizes]
        # Making the data takes far longer than the measuring, and is all over before it.
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(partial(_prepare, device, key_set), sizes, folders))
        for size, folder in zip(sizes, folders, strict=True):
            yield from _measure(device, key_set, size, folder)
