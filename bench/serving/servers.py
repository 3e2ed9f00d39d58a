"""The servers that are measured: fenc and the echo server."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tritonclient.grpc import InferenceServerClient

from tests.support.local_server import SERVER, ServerError, local_server
from tests.support.scrape import Scrape

ECHO = Path(os.environ.get("FENC_ECHO_SERVER", SERVER.parent / "fenc-echo-server"))


@dataclass
class Server:
    name: str
    address: str
    pid: int

    def cpu_seconds(self) -> float:
        """User and system time so far, with that of its children, which Triton's models are."""
        ticks = 0
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):  # It has ended.
                fields = (process / "stat").read_text().rpartition(")")[2].split()
                parent, user, system = (int(fields[i]) for i in (1, 11, 12))
                if self.pid in (int(process.name), parent):
                    ticks += user + system
        return ticks / os.sysconf("SC_CLK_TCK")


@dataclass
class Fenc(Server):
    """Its name is its --device."""

    metrics_url: str
    hardware: str

    def requests_by_device(self, model: str) -> dict[str, int]:
        samples = Scrape(self.metrics_url).select("fenc_device_requests_total", model=model)
        return {sample.labels["device"]: int(sample.value) for sample in samples}


@contextmanager
def fenc_server(repository: Path, device: str) -> Iterator[Fenc]:
    with local_server(repository, device=device, allow_shared_memory=True, poll_seconds=0) as local:
        yield Fenc(device, local.address, local.process.pid, local.metrics_url, local.device)


@contextmanager
def echo_server(like: Server, models: list[str], folder: Path) -> Iterator[Server]:
    files = [folder / f"{model}.metadata" for model in models]
    with InferenceServerClient(like.address) as client:
        for model, file in zip(models, files, strict=True):
            file.write_bytes(client.get_model_metadata(model).SerializeToString())
    pipe = subprocess.PIPE
    # Leaving the block closes its input, which stops it.
    with subprocess.Popen([ECHO, *files], stdin=pipe, stdout=pipe, text=True) as process:
        assert process.stdout is not None
        address = process.stdout.readline().strip()
        if not address:
            raise ServerError(f"fenc-echo-server exited with code {process.wait()}")
        yield Server("echo", address, process.pid)
