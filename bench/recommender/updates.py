"""How soon an update is served, and what it does to the calls meanwhile."""

import json
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import fenc
from bench.common.tables import Table, make_queries, make_table, save_model
from bench.common.timing import Comparison
from tests.support.local_server import CLIENT, local_server

CHANGES, SMALL_TABLE, UPDATES, TURNS = 1000, 1_000_000, 20, 5
POLL_SECONDS, PAUSE_SECONDS, TARGET_SECONDS = 0.01, 0.1, 0.1


class Updater:
    def __init__(self, folder: Path, table: Table, address: str) -> None:
        self._folder, self._table = folder, table
        self._served = fenc.connect(address).model(folder.name)
        self._random = np.random.default_rng(1)

    def write(self) -> dict[int, int]:
        """Half of the keys are new."""
        pools = self._table.keys, self._table.unknown_keys
        keys = np.concatenate([self._random.choice(pool, CHANGES // 2) for pool in pools])
        changes = dict(zip(keys.tolist(), self._random.integers(0, 2**40, CHANGES), strict=True))
        fenc.update(self._folder, set=changes)
        return changes

    def time(self) -> tuple[float, float]:
        """To store an update, and from then until a reply has it, the wait for a poll included."""
        start = time.perf_counter()
        changes = self.write()
        stored = time.perf_counter()
        keys, values = np.array(list(changes)), np.array(list(changes.values()))
        while not np.array_equal(self._served.run({"x": keys})["y"], values):
            if time.perf_counter() > stored + 60:
                raise RuntimeError("the update was never served")
        return stored - start, time.perf_counter() - stored


def _p99(model: str, address: str, keys: Path, seconds: float, updater: Updater | None) -> float:
    command = [
        *(str(CLIENT), "bench", model, f"--url={address}", "--format=json", f"--input=x={keys}"),
        *("--rows=8192", "--concurrency=2", f"--seconds={seconds}", "--warmup-seconds=0.2"),
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as load:
        while updater and load.poll() is None:
            updater.write()
            time.sleep(PAUSE_SECONDS)
        report = json.loads(load.communicate()[0])
    if report["errors"]:
        raise RuntimeError(f"calls failed: {report['errors']}")
    return float(report["latency_seconds"]["p99"])


def measure(folder: Path, device: str, keys: int, seconds: float) -> Iterator[Comparison]:
    random = np.random.default_rng(0)
    tables = {"small": make_table("random", SMALL_TABLE, random)}
    tables["large"] = make_table("random", keys, random)
    repository = folder / "updated"
    for name, table in tables.items():
        (repository / name).mkdir(parents=True)
        save_model(table, "external", repository / name / "model.onnx")
    queries = folder / "queries.npy"
    np.save(queries, make_queries(tables["large"], "uniform", 2**20, random)[0])
    with local_server(repository, device=device, poll_seconds=POLL_SECONDS) as server:
        updaters = [Updater(repository / name, tables[name], server.address) for name in tables]
        small, large = np.median([[each.time() for each in updaters] for _ in range(UPDATES)], 0)
        turns = [
            [_p99("large", server.address, queries, seconds, each) for each in (None, updaters[1])]
            for _ in range(TURNS)
        ]
    case, other = f"{CHANGES:,} changes to {keys:,} keys, {device}", f"to {SMALL_TABLE:,} keys"
    yield Comparison(f"{case}: served", large[1], "the target", TARGET_SECONDS, 1)
    yield Comparison(f"{case}: served", large[1], other, small[1])
    yield Comparison(f"{case}: stored", large[0], other, small[0])
    calm, busy = map(statistics.median, zip(*turns, strict=True))
    yield Comparison(f"{case}: p99, at ten a second", busy, "with none", calm, 1 / 1.2)
