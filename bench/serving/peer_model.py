"""The model.py that Triton's Python backend runs: ONNX Runtime, once for a batch of requests."""

import json
from typing import Any

import numpy as np
import onnxruntime
import triton_python_backend_utils as backend


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        config = json.loads(arguments["model_config"])
        settings = {name: value["string_value"] for name, value in config["parameters"].items()}
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(settings["threads"])
        # A spinning thread would take a core from Triton's own.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        providers = ["CPUExecutionProvider"]
        self.session = onnxruntime.InferenceSession(settings["file"], options, providers=providers)
        self.output = config["output"][0]["name"]

    def execute(self, requests: list[Any]) -> list[Any]:
        pieces: dict[str, list[Any]] = {}
        for request in requests:
            for tensor in request.inputs():
                pieces.setdefault(tensor.name(), []).append(tensor.as_numpy())
        inputs = {
            name: np.concatenate(arrays) if len(arrays) > 1 else arrays[0]
            for name, arrays in pieces.items()
        }
        (output,) = self.session.run(None, inputs)
        ends = np.cumsum([len(array) for array in next(iter(pieces.values()))])
        return [
            backend.InferenceResponse([backend.Tensor(self.output, rows)])
            for rows in np.split(output, ends[:-1])
        ]
