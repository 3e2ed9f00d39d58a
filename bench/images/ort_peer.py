"""ONNX Runtime as the images' peer and reference, on one CPU thread."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

from bench.common import ort
from bench.common.tables import Array
from bench.images.cases import Case
from bench.images.data import Input
from bench.images.models import make_model


def _run(session: ort.Session, arrays: Sequence[Array]) -> Array:
    names = [port.name for port in session.get_inputs()]
    output: Array = session.run(None, dict(zip(names, arrays, strict=True)))[0]
    return output


class OrtPeer:
    name = "ONNX Runtime"
    version = str(onnxruntime.__version__)

    def __init__(self, folder: Path) -> None:
        self._model = folder / "peer.onnx"

    def _open(self, case: Case) -> ort.Session:
        onnx.save(make_model(case), self._model)
        return ort.open_session(self._model, threads=1)

    def seconds(self, case: Case, inputs: Sequence[Input]) -> float | None:
        try:
            session = self._open(case)
        except NoKernel:
            return None
        # Copies, because a mapped file would not get the huge pages that fenc's input has.
        arrays = [np.array(source.array()) for source in inputs]
        return ort.time_run(session, arrays, _run(session, arrays).copy())

    def deviation(
        self, case: Case, inputs: Sequence[Input], samples: list[int], output: Array
    ) -> tuple[float, float]:
        chosen = [source.array()[samples].astype(np.float32) for source in inputs]
        expected = _run(self._open(case.in_float32()), chosen)
        if output.shape != expected.shape:
            raise ValueError(f"the output is {output.shape} instead of {expected.shape}")
        return float(np.abs(output - expected).max()), float(np.abs(expected).max())
