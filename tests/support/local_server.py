"""Runs fenc-server as a child process, on free loopback ports."""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SERVER = Path(os.environ.get("FENC_SERVER", ROOT / "build/bin/fenc-server")).resolve()
CLIENT = Path(os.environ.get("FENC_CLIENT", SERVER.parent / "fenc")).resolve()

# Generous, because a large table takes a while to index and a busy machine is no failure.
START_SECONDS = 300
STOP_SECONDS = 60

DEVICE_LINE = r"(?m)^\S+ info device: (.+)\n"

Option = str | int | float | bool


class ServerError(RuntimeError):
    """The server did not do what was awaited. The message ends with its log."""


class LocalServer:
    """A server that is listening."""

    def __init__(self, process: subprocess.Popen[bytes], log_file: Path) -> None:
        self.process = process
        self._log_file = log_file
        listening = self.wait_for_log(r"gRPC on (\S+), metrics on (\S+)\n")
        self.address = listening[1]
        self.metrics_url = listening[2]
        http = re.search(r"HTTP on (\S+)\n", self.log())
        self.http_address = http[1] if http else ""
        self.device = self.wait_for_log(DEVICE_LINE)[1]

    def log(self) -> str:
        return self._log_file.read_text(encoding="utf-8", errors="replace")

    def wait_for_log(self, pattern: str) -> re.Match[str]:
        deadline = time.monotonic() + START_SECONDS
        while True:
            # Read before the log, so that a dying server's last words are seen.
            exit_code = self.process.poll()
            log = self.log()
            if match := re.search(pattern, log):
                return match
            if exit_code is not None:
                raise ServerError(f"fenc-server exited with code {exit_code}:\n{log}")
            if time.monotonic() > deadline:
                raise ServerError(f"fenc-server never logged {pattern!r}:\n{log}")
            time.sleep(0.005)


def server_command(repository: Path, **options: Option) -> list[str]:
    """An option is a flag's name with underscores: poll_seconds=1 is --poll-seconds=1."""
    flags = [
        f"--{name.replace('_', '-')}={str(value).lower() if isinstance(value, bool) else value}"
        for name, value in {"grpc_port": 0, "metrics_port": 0, **options}.items()
    ]
    return [str(SERVER), f"--model-repository={repository}", *flags]


def run_server(repository: Path, **options: Option) -> subprocess.CompletedProcess[str]:
    """For a run that ends by itself, such as check=True."""
    command = server_command(repository, **options)
    return subprocess.run(command, capture_output=True, text=True, timeout=START_SECONDS)


def why_no_gpu(repository: Path) -> str | None:
    """Asks the server, which knows both the machine and its own build. It needs some model."""
    log = run_server(repository, check=True, device="auto").stderr
    device = re.search(DEVICE_LINE, log)
    if device is None:
        raise ServerError(f"fenc-server --check chose no device:\n{log}")
    return None if device[1].startswith("cuda") else device[1].partition(": ")[2]


@contextmanager
def local_server(repository: Path, **options: Option) -> Iterator[LocalServer]:
    """Yields once the models have been loaded. The server is stopped however the block ends."""
    with tempfile.NamedTemporaryFile(prefix="fenc-", suffix=".log") as log:
        process = subprocess.Popen(server_command(repository, **options), stderr=log)
        try:
            server = LocalServer(process, Path(log.name))
            server.wait_for_log(r"(?m)^\S+ (info ready$|warning not ready)")
            yield server
        finally:
            process.terminate()
            try:
                process.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        if process.returncode != 0:
            raise ServerError(f"fenc-server exited with code {process.returncode}:\n{server.log()}")
