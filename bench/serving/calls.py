"""Calls from Python: those whose outputs are checked, and those that `fenc bench` cannot make."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle

import grpc
import numpy as np
from tritonclient.grpc import InferenceServerClient
from tritonclient.grpc.service_pb2 import ModelInferRequest
from tritonclient.utils import np_to_triton_dtype

from bench.serving.regions import Region, registered_region
from bench.serving.results import MESSAGE, Timing
from bench.serving.servers import Server
from bench.serving.workloads import Workload
from tests.support.inference import infer

TIMEOUT_SECONDS = 30
MOST_REQUESTS = 32
LEAST_CALLS = 5


def point_at(tensor: ModelInferRequest.InferInputTensor, region: str, at: int, size: int) -> None:
    tensor.parameters["shared_memory_region"].string_param = region
    tensor.parameters["shared_memory_offset"].int64_param = at
    tensor.parameters["shared_memory_byte_size"].int64_param = size


class RegionCalls:
    """Calls on successive rows of one region. They are serialized once, so Python adds little."""

    def __init__(
        self, server: Server, channel: grpc.Channel, calls: list[Workload], *regions: Region
    ) -> None:
        self.inputs, self.outputs = regions
        self._server, self._first = server, calls[0]
        self._infer = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
        self._requests = [self._request(call, i * call.input_bytes) for i, call in enumerate(calls)]
        self.inputs.write([array for call in calls for array in call.inputs.values()])

    def _request(self, call: Workload, offset: int) -> bytes:
        request = ModelInferRequest(model_name=call.model)
        for name, array in call.inputs.items():
            datatype = np_to_triton_dtype(array.dtype)
            tensor = request.inputs.add(name=name, datatype=datatype, shape=array.shape)
            point_at(tensor, self.inputs.name, offset, array.nbytes)
            offset += array.nbytes
        point_at(request.outputs.add(name=call.output), self.outputs.name, 0, call.expected.nbytes)
        return bytes(request.SerializeToString())

    def check(self) -> None:
        self._infer(self._requests[0], timeout=TIMEOUT_SECONDS)
        self._first.check(self.outputs.read(self._first.expected))

    def time(self, seconds: float) -> Timing:
        """One call at a time."""
        requests = cycle(self._requests)
        self._infer(next(requests), timeout=TIMEOUT_SECONDS)
        cpu_before = self._server.cpu_seconds()
        clock = [time.perf_counter()]
        while len(clock) <= LEAST_CALLS or clock[-1] - clock[0] < seconds:
            self._infer(next(requests), timeout=TIMEOUT_SECONDS)
            clock.append(time.perf_counter())
        latencies = np.diff(clock)
        cpu_seconds = (self._server.cpu_seconds() - cpu_before) / len(latencies)
        p50, p99 = np.percentile(latencies, [50, 99]).tolist()
        return Timing(float(1 / latencies.mean()), p50, p99, cpu_seconds)


@contextmanager
def region_calls(server: Server, path: str, window: Workload, rows: int) -> Iterator[RegionCalls]:
    calls = [window.rows(start, rows) for start in range(0, len(window), rows)[:MOST_REQUESTS]]
    with (
        InferenceServerClient(server.address) as client,
        grpc.insecure_channel(server.address) as channel,
        registered_region(client, path, len(calls) * calls[0].input_bytes) as inputs,
        registered_region(client, path, calls[0].expected.nbytes) as outputs,
    ):
        yield RegionCalls(server, channel, calls, inputs, outputs)


def check_call(server: Server, path: str, call: Workload) -> None:
    if path == MESSAGE:
        with InferenceServerClient(server.address) as client:
            call.check(infer(client, call.model, call.inputs)[call.output])
    else:
        with region_calls(server, path, call, len(call)) as calls:
            calls.check()


def check_reply_size(echo: Server, call: Workload) -> None:
    with InferenceServerClient(echo.address) as client:
        output = infer(client, call.model, call.inputs)[call.output]
    np.testing.assert_equal(output.nbytes, call.expected.nbytes)
