"""Watches a server from outside: its counters, its models and what it holds."""

import importlib
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass
from functools import cache
from pathlib import Path
from typing import Any

from tritonclient.grpc import InferenceServerClient

from tests.soak.figures import Figure
from tests.support.local_server import LocalServer
from tests.support.scrape import Scrape

MIB = 2**20
WAIT_SECONDS = 120
SETTLE_SECONDS = 10
POLL_SECONDS = 0.01


def wait_for(what: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + WAIT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {WAIT_SECONDS} s for {what}")
        time.sleep(POLL_SECONDS)


def answered(server: LocalServer, **labels: str) -> int:
    samples = Scrape(server.metrics_url).select("fenc_requests_total", **labels)
    return int(sum(sample.value for sample in samples))


def load_error(client: InferenceServerClient, model: str, version: int) -> str | None:
    """Empty once the version is served, and None until its load has ended."""
    for entry in client.get_model_repository_index().models:
        if (entry.name, entry.version) == (model, str(version)) and entry.state != "LOADING":
            return "" if entry.state == "READY" else str(entry.reason)
    return None


def await_load(
    client: InferenceServerClient, model: str, version: int, fails: bool = False
) -> None:
    wait_for(f"{model} {version} to load", lambda: load_error(client, model, version) is not None)
    error = load_error(client, model, version)
    if bool(error) != fails:
        raise RuntimeError(f"{model} {version}: {error or 'it is broken, but it was loaded'}")


def host_mib(server: LocalServer, field: str = "VmRSS") -> float:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.findall(rf"{field}:\s+(\d+) kB", status)[0]) / 1024


@cache
def _nvml() -> Any:
    """Imported late, because a machine with no GPU need not have it."""
    nvml = importlib.import_module("pynvml")
    nvml.nvmlInit()
    return nvml


def uses_gpu(server: LocalServer) -> bool:
    return server.device.startswith("cuda")


def gpu_mib(server: LocalServer) -> float:
    """Of whole devices, because a container is often told nothing about its processes."""
    if not uses_gpu(server):
        return 0
    nvml = _nvml()
    devices = map(nvml.nvmlDeviceGetHandleByIndex, range(nvml.nvmlDeviceGetCount()))
    return float(sum(nvml.nvmlDeviceGetMemoryInfo(device).used for device in devices)) / MIB


@dataclass
class Usage:
    host_mib: float
    gpu_mib: float
    descriptors: float
    series: float
    pending: float

    @classmethod
    def of(cls, server: LocalServer) -> "Usage":
        descriptors = len(list(Path(f"/proc/{server.process.pid}/fd").iterdir()))
        scrape = Scrape(server.metrics_url)
        # A status code's series appears with its first use, and there are only so many codes.
        series = sum(sample.labels.get("code", "OK") == "OK" for sample in scrape.samples)
        pending = scrape.total("fenc_pending_requests")
        return cls(host_mib(server), gpu_mib(server), descriptors, series, pending)

    @classmethod
    def at_rest(cls, server: LocalServer) -> "Usage":
        """The least of a few readings, because the server frees things in the background."""
        readings = []
        for _ in range(5):
            time.sleep(0.05)
            readings.append(astuple(cls.of(server)))
        return cls(*map(min, zip(*readings, strict=True)))


def growth(server: LocalServer, before: Usage, spare_mib: float, over: str) -> Iterator[Figure]:
    """What the server still holds beyond `before`, once it has had time to let go."""
    limits = {
        "host_mib": ("Host memory growth, MiB", spare_mib),
        **({"gpu_mib": ("GPU memory growth, MiB", spare_mib)} if uses_gpu(server) else {}),
        "descriptors": ("Growth in descriptors", 2),  # A scrape's socket, and a file being scanned.
        "series": ("Growth in series", 0),
    }
    deadline = time.monotonic() + SETTLE_SECONDS
    while True:
        now = Usage.at_rest(server)
        figures = [Figure(f"Pending requests after {over}", now.pending, "resources", at_most=0)]
        for member, (name, limit) in limits.items():
            old, new = getattr(before, member), getattr(now, member)
            note = f"from {old:.0f} to {new:.0f}"
            figures.append(Figure(f"{name}, over {over}", new - old, "resources", limit, note=note))
        if all(figure.met for figure in figures) or time.monotonic() > deadline:
            yield from figures
            return
