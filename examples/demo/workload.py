"""A model, real requests for it and the right replies; and a timed, checked run of them."""

import time
from dataclasses import dataclass

import numpy as np
from onnx import ModelProto
from tritonclient.grpc import InferenceServerClient

from tests.support.inference import Array, infer


@dataclass(frozen=True)
class Call:
    inputs: dict[str, Array]
    expected: dict[str, Array]


@dataclass(frozen=True)
class Workload:
    name: str
    summary: str
    model: ModelProto
    calls: list[Call]
    rounds: int
    unit: str  # What the first axis of an input counts.
    tolerance: float = 0  # Relative.
    absolute_tolerance: float = 0


@dataclass(frozen=True)
class Measurement:
    seconds: list[float]  # One for each call.
    units: int
    values_checked: int
    last_reply: dict[str, Array]


def check(workload: Workload, reply: dict[str, Array], call: Call) -> None:
    for name, expected in call.expected.items():
        np.testing.assert_allclose(
            reply[name],
            expected,
            rtol=workload.tolerance,
            atol=workload.absolute_tolerance,
            strict=True,
            err_msg=f'model "{workload.name}" output "{name}" is wrong',
        )


def measure(client: InferenceServerClient, workload: Workload) -> Measurement:
    """Sends one call at a time and checks every reply, outside the timed part."""
    seconds = []
    units = values_checked = 0
    for call in workload.calls * workload.rounds:
        start = time.perf_counter()
        reply = infer(client, workload.name, call.inputs)
        seconds.append(time.perf_counter() - start)
        check(workload, reply, call)
        units += len(next(iter(call.inputs.values())))
        values_checked += sum(expected.size for expected in call.expected.values())
    return Measurement(seconds, units, values_checked, reply)
