"""What loading a model has cost a process, in memory and in time."""

import re
from pathlib import Path

from tests.support.local_server import LocalServer


def memory_bytes(pid: int, field: str) -> int:
    """VmRSS is what a process holds now, and VmHWM its peak."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(rf"{field}:\s+(\d+) kB", status)[0]) * 1024


def logged_load_seconds(server: LocalServer) -> float:
    return float(server.wait_for_log(r"loaded in ([\d.]+) s")[1])
