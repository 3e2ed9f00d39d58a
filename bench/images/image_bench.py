"""Times image models with fenc-image-bench, which runs them as the server does."""

import json
import os
import select
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike

from bench.common.tables import Array
from bench.images.data import Input
from tests.support.local_server import SERVER

BENCH = Path(os.environ.get("FENC_IMAGE_BENCH", SERVER.parent / "fenc-image-bench"))
ANSWER_SECONDS = 30


class BenchError(RuntimeError):
    """fenc refused a model, failed on it, or took too long."""


@dataclass
class Timing:
    seconds: float
    moved_bytes: int  # Each byte of the inputs and of the output, once.
    copy_bytes_per_second: float  # Read and written.
    steps: list[dict[str, Any]]
    warnings: list[str]
    launches: int  # Of kernels and of copies.


class ImageBench:
    """One process for all models. If a model ends it, the next one gets another."""

    def __init__(self, device: str, folder: Path) -> None:
        self._device = device
        self._folder = folder
        self._log = folder / "log"
        self._start()

    def _start(self) -> None:
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [BENCH, self._device], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log
            )
        self.device_description: str = self._read_answer()["device"]

    def close(self) -> None:
        self._process.kill()
        self._process.wait()

    def _read_answer(self) -> dict[str, Any]:
        assert self._process.stdout
        if not select.select([self._process.stdout], [], [], ANSWER_SECONDS)[0]:
            self.close()
            raise BenchError(f"no answer in {ANSWER_SECONDS} s")
        line = self._process.stdout.readline()
        if not line:
            status = self._process.wait()
            raise BenchError(f"exit status {status}: {self._log.read_text(errors='replace')}")
        answer: dict[str, Any] = json.loads(line)
        if "error" in answer:
            raise BenchError(answer["error"])
        return answer

    def time(
        self,
        model: onnx.ModelProto,
        inputs: Sequence[Input],
        output_type: DTypeLike,
        samples: list[int],
    ) -> tuple[Timing, Array]:
        """Also returns the output for the images at the positions in `samples`."""
        if self._process.poll() is not None:
            self._start()
        onnx.save(model, self._folder / "model.onnx")
        request = {
            "folder": str(self._folder),
            "inputs": [{"file": str(each.file), "shape": each.shape} for each in inputs],
            "samples": samples,
        }
        assert self._process.stdin
        self._process.stdin.write(json.dumps(request).encode() + b"\n")
        self._process.stdin.flush()
        answer = self._read_answer()

        count, *image_shape = answer["output_shape"]
        output = np.fromfile(self._folder / "samples", output_type).reshape(-1, *image_shape)
        timing = Timing(
            answer["seconds"],
            sum(each.array().nbytes for each in inputs) + count * output[0].nbytes,
            answer["copy_bytes_per_second"],
            answer["plan"]["steps"],
            answer["plan"]["warnings"],
            answer["launches"],
        )
        return timing, output
