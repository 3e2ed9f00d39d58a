"""How the server finds NVIDIA's driver, and what it does with one that is too old."""

import re
import subprocess

import pytest

from tests.support.local_server import ROOT, SERVER, run_server

from .harness import assert_mentions, find_tool

# As much of a driver for CUDA 12.4 as the runtime calls before it gives up.
OLD_DRIVER = """
int cuDriverGetVersion(int* version) {
  *version = 12040;
  return 0;
}
"""


@pytest.fixture
def old_driver_on_gke(tmp_path, monkeypatch):
    """The image's library path, under a root that has the driver where GKE mounts it."""
    if "no CUDA" in subprocess.check_output([SERVER, "--version"], text=True):
        pytest.skip("this build has no CUDA")
    driver = tmp_path / "usr/local/nvidia/lib64/libcuda.so.1"
    driver.parent.mkdir(parents=True)
    command = [find_tool("x86_64-conda-linux-gnu-gcc"), "-shared", "-xc", "-", "-o", driver]
    subprocess.run(command, input=OLD_DRIVER, text=True, check=True)
    path = re.search(r"(?m)^ENV LD_LIBRARY_PATH=(\S+)", (ROOT / "deploy/Dockerfile").read_text())[1]
    monkeypatch.setenv("LD_LIBRARY_PATH", ":".join(f"{tmp_path}{each}" for each in path.split(":")))


@pytest.mark.usefixtures("old_driver_on_gke")
def test_with_an_old_driver_the_cpu_serves(start_server, small_repository):
    server = start_server(small_repository, device="auto")
    server.assert_serving()
    assert_mentions(server.local.device, "cpu", "driver", "CUDA")
    assert "no NVIDIA driver" not in server.local.device


@pytest.mark.usefixtures("old_driver_on_gke")
def test_an_old_driver_is_an_error_if_the_gpu_is_required(small_repository):
    result = run_server(small_repository, device="cuda")
    assert result.returncode == 1
    assert_mentions(result.stderr, "--device cuda", "driver")
    assert "no NVIDIA driver" not in result.stderr
