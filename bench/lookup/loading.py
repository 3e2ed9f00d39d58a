"""How long the real server takes to load a table, and its peak host memory."""

import json
import statistics
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.common import ort
from bench.common.load_cost import logged_load_seconds, memory_bytes
from bench.common.tables import Storage, make_table, save_model
from tests.support.local_server import local_server, run_server

REPETITIONS = 3
STORAGES: tuple[Storage, ...] = ("lists", "tensors")


@dataclass
class LoadResult:
    device: str
    storage: str
    keys: int
    seconds: float
    ort_seconds: float
    peak_bytes: int  # Above a server with a table of 100 keys.
    file_bytes: int
    index_bytes: int


def _load(model: Path, device: str) -> tuple[float, int]:
    """Returns the seconds that the server logs, and its peak resident bytes."""
    with local_server(model, device=device) as server:
        return logged_load_seconds(server), memory_bytes(server.process.pid, "VmHWM")


def measure_loading(devices: list[str], size: int) -> Iterator[LoadResult]:
    random = np.random.default_rng(size)
    table = make_table("random", size, random)
    with tempfile.TemporaryDirectory() as name:
        tiny = save_model(make_table("random", 100, random), "lists", Path(name, "tiny.onnx"))
        idle_bytes = {device: _load(tiny, device)[1] for device in devices}
        for storage in STORAGES:
            model = save_model(table, storage, Path(name, "table.onnx"))
            ort_seconds = statistics.median(ort.load_seconds(model) for _ in range(REPETITIONS))
            for device in devices:
                loads = [_load(model, device) for _ in range(REPETITIONS)]
                plan = json.loads(
                    run_server(model, check=True, format="json", device=device).stdout
                )
                yield LoadResult(
                    device,
                    storage,
                    size,
                    seconds=statistics.median(seconds for seconds, _ in loads),
                    ort_seconds=ort_seconds,
                    peak_bytes=max(peak for _, peak in loads) - idle_bytes[device],
                    file_bytes=model.stat().st_size,
                    index_bytes=plan["models"][0]["tables"][0]["bytes"],
                )
