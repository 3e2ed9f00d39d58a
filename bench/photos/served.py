"""Through a server on loopback, with a GPU."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import grpc
import numpy as np
from tritonclient.grpc import InferenceServerClient, service_pb2

from bench.common.timing import Comparison, take_turns
from bench.photos import files as photos
from bench.photos.on_gpu import BATCH, GPU_LEVELS, with_fenc
from bench.serving.regions import registered_region
from bench.serving.results import CUDA
from bench.serving.servers import Server, echo_server, fenc_server
from tests.support.inference import infer, to_inputs
from tests.support.local_server import CLIENT

TARGET = 0.8
TURNS = 3
CLIENTS = 64
FILES_IN_CALL, SHARING_CLIENTS = 64, 8


def _seconds_a_call(server: Server, folder: Path, seconds: float) -> float:
    flags = [f"--url={server.address}", f"--input={folder}", f"--concurrency={CLIENTS}", "--rows=1"]
    flags += [f"--seconds={seconds}", f"--warmup-seconds={seconds / 3}", "--format=json"]
    report = json.loads(subprocess.check_output([CLIENT, "bench", "float16", *flags]))
    return 1 / float(report["calls_per_second"])


def _one_file_a_call(
    server: Server, files: list[bytes], folder: Path, seconds: float
) -> tuple[float, float]:
    """The seconds for a file, of fenc and of echo."""
    (folder / "files").mkdir()
    for number, file in enumerate(files):
        (folder / f"files/{number}.jpg").write_bytes(file)
    with InferenceServerClient(server.address) as client:
        reply = infer(client, "float16", {"image": np.array(files[:3], object)})
    photos.check(reply["pixel_values"], files[:3], GPU_LEVELS)
    with echo_server(server, ["float16"], folder) as echo:
        turns = [
            [_seconds_a_call(each, folder / "files", seconds) for each in (server, echo)]
            for _ in range(TURNS)
        ]
    ours, theirs = map(statistics.median, zip(*turns, strict=True))
    return ours, theirs


def _into_cuda_memory(server: Server, files: list[bytes], seconds: float) -> float:
    """The seconds for a file. As in `fenc bench`, requests are serialised beforehand."""
    result = np.empty((FILES_IN_CALL, 3, photos.CROP, photos.CROP), np.float32)
    with ExitStack() as stack:
        client = stack.enter_context(InferenceServerClient(server.address))
        clients = []
        for number in range(SHARING_CLIENTS):
            own = files[number * FILES_IN_CALL % len(files) :][:FILES_IN_CALL]
            region = stack.enter_context(registered_region(client, CUDA, result.nbytes))
            [tensor] = to_inputs({"image": np.array(own, object)})
            request = service_pb2.ModelInferRequest(
                model_name="float32", raw_input_contents=[tensor._get_content()]
            )
            request.inputs.add(name="image", datatype="BYTES", shape=[FILES_IN_CALL])
            parameters = request.outputs.add(name="pixel_values").parameters
            parameters["shared_memory_region"].string_param = region.name
            parameters["shared_memory_byte_size"].int64_param = result.nbytes
            own_connection = [("grpc.use_local_subchannel_pool", 1)]
            channel = stack.enter_context(grpc.insecure_channel(server.address, own_connection))
            call = partial(
                channel.unary_unary("/inference.GRPCInferenceService/ModelInfer"),
                request.SerializeToString(),
            )
            call()
            photos.check(region.read(result), own, GPU_LEVELS)
            clients.append(call)

        def keep_calling(call: Callable[[], object]) -> int:
            calls = 0
            while time.perf_counter() < start + seconds * TURNS:
                call()
                calls += 1
            return calls

        with ThreadPoolExecutor(SHARING_CLIENTS) as threads:
            start = time.perf_counter()
            calls = sum(threads.map(keep_calling, clients))
            return (time.perf_counter() - start) / (calls * FILES_IN_CALL)


def measure(folder: Path, seconds: float) -> Iterator[Comparison]:
    files, in_process = photos.mixed_files(BATCH), {}
    for dtype in ("float32", "float16"):
        model = photos.load_model("cuda", dtype=dtype)
        model.save(folder / "models" / dtype)
        in_process[dtype] = take_turns({"": with_fenc(model, files, BATCH)}, seconds)[""] / BATCH
    with fenc_server(folder / "models", "cuda") as server:
        ours, echo = _one_file_a_call(server, files, folder, seconds)
        theirs, name = max((echo, "echo"), (in_process["float16"], "in process"))
        case = f"One file a call from {CLIENTS} clients, FP16 replies"
        yield Comparison(case, ours, name, theirs, TARGET, note=f"{1 / ours:,.0f} a second")
        ours = _into_cuda_memory(server, files, seconds)
        case = (
            f"{FILES_IN_CALL} files a call from {SHARING_CLIENTS} clients, into CUDA shared memory"
        )
        yield Comparison(
            case,
            ours,
            "in process",
            in_process["float32"],
            TARGET,
            note=f"{1 / ours:,.0f} a second",
        )
