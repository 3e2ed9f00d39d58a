"""Puts load on a server with `fenc bench`."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.serving.results import MESSAGE, SYSTEM, Timing, median_of
from bench.serving.servers import Server
from bench.serving.workloads import Workload
from tests.support.local_server import CLIENT

TURNS = 3
WARMUP_SHARE = 0.25
SPARE_SECONDS = 30
# A turn is stretched to fit a call of warm-up and a timed one, even if the path is this slow.
SLOW_BYTES_PER_SECOND = {MESSAGE: 2e8, SYSTEM: 2e9}


@dataclass
class Load:
    model: str
    files: dict[str, Path]
    rows: int
    call_bytes: int

    def time(self, server: Server, seconds: float, clients: int = 1, path: str = MESSAGE) -> Timing:
        """Each client has a connection of its own, and one call in flight."""
        slow_call = self.call_bytes / SLOW_BYTES_PER_SECOND[path]
        warmup, seconds = max(seconds * WARMUP_SHARE, slow_call), max(seconds, slow_call)
        command = [
            *(str(CLIENT), "bench", self.model, f"--url={server.address}", "--format=json"),
            *(f"--input={name}={file}" for name, file in self.files.items()),
            *(f"--rows={self.rows}", f"--concurrency={clients}", f"--connections={clients}"),
            *(f"--seconds={seconds}", f"--warmup-seconds={warmup}"),
            *(["--shared-memory=system"] if path == SYSTEM else []),
        ]
        cpu_before = server.cpu_seconds()
        limit = warmup + seconds + SPARE_SECONDS
        run = subprocess.run(command, capture_output=True, text=True, timeout=limit)
        cpu_seconds = server.cpu_seconds() - cpu_before
        report = json.loads(run.stdout) if run.returncode == 0 else None
        if report is None or report["errors"] or not report["calls"]:
            raise RuntimeError(f"fenc bench failed on {server.name}: {run.stderr}{run.stdout}")
        latency = report["latency_seconds"]
        # A count of a few long calls would be off by the one that straddles the warm-up's end.
        speed = 1 / latency["mean"] if clients == 1 else report["calls_per_second"]
        # The server also worked during the warm-up, whose calls the client does not count.
        all_calls = speed * (warmup + report["seconds"])
        return Timing(speed, latency["p50"], latency["p99"], cpu_seconds / all_calls)


@contextmanager
def load_of(window: Workload, rows: int) -> Iterator[Load]:
    with tempfile.TemporaryDirectory() as folder:
        files = {name: Path(folder, f"{name}.npy") for name in window.inputs}
        for name, file in files.items():
            np.save(file, window.inputs[name])
        yield Load(window.model, files, rows, window.rows(0, rows).input_bytes)


def take_turns(
    servers: list[Server], workload: Workload, rows: int, clients: int, seconds: float
) -> list[Timing]:
    """Each server's median turn. A shared CPU changes speed from second to second."""
    turns: dict[str, list[Timing]] = {server.name: [] for server in servers}
    for turn in range(TURNS):
        with load_of(workload.window(rows, turn), rows) as load:
            for server in reversed(servers) if turn % 2 else servers:
                turns[server.name].append(load.time(server, seconds, clients))
    return [median_of(timings) for timings in turns.values()]
