"""A frame over gRPC, on loopback."""

import statistics
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

import grpc
import pandas as pd
from tritonclient.grpc import InferenceServerClient, service_pb2, service_pb2_grpc

import fenc
from bench.common.timing import Comparison, Work, take_turns
from bench.frames.criteo import ROWS, Criteo, arrays_of
from bench.frames.in_process import checked
from tests.support.inference import infer, to_inputs
from tests.support.local_server import local_server

TRITONCLIENT_TARGETS = {"integer": 3, "text": 15}
TEXT_TARGET = 1 / 1.5


def _with_tritonclient(
    client: InferenceServerClient, model: str, frame: pd.DataFrame
) -> pd.DataFrame:
    return pd.DataFrame(infer(client, model, arrays_of(frame))["features"], frame.index, copy=False)


def _one_request(criteo: Criteo, as_offsets: bool) -> service_pb2.ModelInferRequest:
    request = service_pb2.ModelInferRequest(model_name=criteo.keys)
    for tensor in to_inputs(arrays_of(criteo.pandas[0])):
        added = request.inputs.add(
            name=tensor.name(), datatype=tensor.datatype(), shape=tensor.shape()
        )
        raw = tensor._get_content()
        if as_offsets and tensor.datatype() == "BYTES":
            added.parameters["fenc.text_offsets"].bool_param = True
            _, offsets, text = criteo.tables[0][tensor.name()].combine_chunks().buffers()
            end = int.from_bytes(offsets[4 * ROWS : 4 * ROWS + 4], "little")
            raw = offsets[: 4 * ROWS + 4].to_pybytes() + text[:end].to_pybytes()
        request.raw_input_contents.append(raw)
    return request


def _in_the_server(address: str, criteo: Criteo, as_offsets: bool) -> Comparison:
    """One call for the whole frame, by the server's own statistics."""
    request, totals = _one_request(criteo, as_offsets), []
    with grpc.insecure_channel(address, [("grpc.max_receive_message_length", -1)]) as channel:
        stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        for _ in range(10):
            stub.ModelInfer(request)
            stages = (
                stub.ModelStatistics(service_pb2.ModelStatisticsRequest(name=criteo.keys))
                .model_stats[0]
                .inference_stats
            )
            totals.append((stages.success.ns, stages.compute_infer.ns))
    whole, compute = (
        statistics.median(b - a for a, b in pairwise(ns)) / 1e9 for ns in zip(*totals, strict=True)
    )
    layout = "offsets" if as_offsets else "length prefixes"
    return Comparison(
        f"In the server, one call of text with {layout}", whole, "its compute", compute
    )


def measure(criteos: list[Criteo], repository: Path, seconds: float) -> Iterator[Comparison]:
    with (
        local_server(repository, poll_seconds=0) as server,
        InferenceServerClient(server.address) as triton,
    ):
        client = fenc.connect(server.address)
        ways: dict[str, Work] = {}
        for criteo in criteos:
            ways[criteo.keys] = checked(criteo, client.model(criteo.keys).transform, criteo.pandas)
            ways[f"triton {criteo.keys}"] = checked(
                criteo, partial(_with_tritonclient, triton, criteo.keys), criteo.pandas
            )
        times = take_turns(ways, seconds)
        for keys, target in TRITONCLIENT_TARGETS.items():
            case = f"{ROWS:,} rows over gRPC, {keys} keys"
            yield Comparison(
                case,
                times[keys],
                "tritonclient",
                times[f"triton {keys}"],
                target,
                note=server.device,
            )
        yield Comparison(case, times["text"], "integer keys", times["integer"], TEXT_TARGET)
        text = next(criteo for criteo in criteos if criteo.keys == "text")
        for as_offsets in (False, True):
            yield _in_the_server(server.address, text, as_offsets)
