"""The peer: Triton's Python backend calling ONNX Runtime. It is not Triton's native ONNX backend.

Triton comes from the nvidia-pytriton wheel. The model runs in the backend's own process, which
spares it the hop to another process that PyTriton's API would add.
"""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tritonclient.grpc import InferenceServerClient, model_config_pb2
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from bench.common.tables import Array
from bench.serving.servers import Server
from bench.serving.workloads import Workload
from tests.support.local_server import ROOT, START_SECONDS, ServerError

ENVIRONMENT = Path(os.environ.get("FENC_PEER", ROOT / ".tools/peer"))
NAME = "Triton's Python backend calling ONNX Runtime"
MOST_BATCH_ROWS = 16_384


@dataclass
class Settings:
    instances: int
    threads: int
    batching: bool

    def __str__(self) -> str:
        batching = "dynamic batching" if self.batching else "no batching"
        return f"instances {self.instances}, threads {self.threads}, {batching}"


def ordinary_settings(cores: int) -> list[Settings]:
    """Which is best depends on the load, so all are measured."""
    return [Settings(cores, 1, True), Settings(cores, 1, False), Settings(1, cores, True)]


def _config(workload: Workload, onnx_file: Path, settings: Settings) -> str:
    def port(name: str, array: Array) -> dict[str, object]:
        data_type = f"TYPE_{np_to_triton_dtype(array.dtype)}"
        return {"name": name, "data_type": data_type, "dims": array.shape[1:]}

    config = model_config_pb2.ModelConfig(
        backend="python",
        max_batch_size=MOST_BATCH_ROWS,
        input=[port(name, array) for name, array in workload.inputs.items()],
        output=[port(workload.output, workload.expected)],
        instance_group=[{"count": settings.instances, "kind": "KIND_CPU"}],
        dynamic_batching={} if settings.batching else None,
    )
    config.parameters["file"].string_value = str(onnx_file)
    config.parameters["threads"].string_value = str(settings.threads)
    return str(config)


def _python_library_folder() -> str:
    script = "import sysconfig; print(sysconfig.get_config_var('LIBDIR'))"
    return subprocess.check_output([ENVIRONMENT / "bin/python", "-c", script], text=True).strip()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _wait_until_ready(process: subprocess.Popen[bytes], address: str, log: Path) -> None:
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(InferenceServerException), InferenceServerClient(address) as client:
            if client.is_server_ready():
                return
        time.sleep(0.2)
    raise ServerError(f"Triton did not start:\n{log.read_text()}")


@contextmanager
def peer_server(workload: Workload, onnx_file: Path, settings: Settings) -> Iterator[Server]:
    packages = next(ENVIRONMENT.glob("lib/python*/site-packages"), None)
    if packages is None:
        raise ServerError("the peer is missing; scripts/setup --peer installs it")
    triton = packages / "pytriton/tritonserver"
    stubs = triton / "python_backend_stubs" / packages.parent.name.removeprefix("python")
    environment = os.environ | {
        "PATH": f"{ENVIRONMENT / 'bin'}:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": f"{packages / 'nvidia_pytriton.libs'}:{_python_library_folder()}",
    }
    with tempfile.TemporaryDirectory() as name, Path(name, "log").open("w") as log:
        folder = Path(name, "models", workload.model)
        (folder / "1").mkdir(parents=True)
        (folder / "config.pbtxt").write_text(_config(workload, onnx_file, settings))
        shutil.copy(Path(__file__).with_name("peer_model.py"), folder / "1/model.py")
        # The wheel has a stub for each Python version, and Triton wants one beside the backend.
        backends = shutil.copytree(triton / "backends", Path(name, "backends"))
        shutil.copy(stubs / "triton_python_backend_stub", backends / "python")
        port = _free_port()
        command = [
            *(f"{triton}/bin/tritonserver", f"--backend-directory={backends}"),
            *(f"--model-repository={folder.parent}", "--disable-auto-complete-config"),
            *("--grpc-address=127.0.0.1", f"--grpc-port={port}"),
            *("--allow-http=false", "--allow-metrics=false"),
        ]
        with subprocess.Popen(command, env=environment, stdout=log, stderr=log) as process:
            try:
                _wait_until_ready(process, f"127.0.0.1:{port}", Path(log.name))
                yield Server(str(settings), f"127.0.0.1:{port}", process.pid)
            finally:
                process.terminate()
