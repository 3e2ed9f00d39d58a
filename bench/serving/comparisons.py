"""fenc beside each of its baselines, with the speed that is wanted of it."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from bench.common import model_bench
from bench.serving import peer
from bench.serving.calls import check_call, check_reply_size, region_calls
from bench.serving.load import TURNS, load_of, take_turns
from bench.serving.regions import SystemRegion
from bench.serving.results import CUDA, MESSAGE, SYSTEM, Comparison, Timing, median_of
from bench.serving.servers import Fenc, echo_server
from bench.serving.workloads import CRITEO, TABLE, Workload, make_criteo_workload, model_file

SYSTEM_KEYS, CUDA_KEYS = 2**24, 2**26
# Model, rows, connections, the least share of echo's speed, the most p99 as a multiple of echo's.
ECHO_CASES = (
    (CRITEO, 1, 16, 0.9, 1.3),
    (CRITEO, 1024, 8, 0.75, None),
    (TABLE, 2**20, 1, 0.85, None),
    (TABLE, 2**20, 6, 0.85, None),
)
PEER_CASES = ((1, 16), (1024, 8))  # Rows, connections.
SYSTEM_TARGET, CUDA_TARGET, PEER_TARGET = 0.75, 0.6, 3


def _case(model: str, rows: int, clients: int, path: str = MESSAGE) -> str:
    return f"{model}, {rows:,} a call, {clients} in flight, {path}"


def _kernel(seconds: float) -> Timing:
    return Timing(1 / seconds, seconds)


def against_echo(
    fenc: Fenc, workloads: dict[str, Workload], seconds: float
) -> Iterator[Comparison]:
    with (
        tempfile.TemporaryDirectory() as folder,
        echo_server(fenc, list(workloads), Path(folder)) as echo,
    ):
        for model, rows, clients, speed_target, p99_target in ECHO_CASES:
            workload, case = workloads[model], _case(model, rows, clients)
            check_call(fenc, MESSAGE, workload.rows(0, rows))
            check_reply_size(echo, workload.rows(0, rows))
            ours, theirs = take_turns([fenc, echo], workload, rows, clients, seconds)
            yield Comparison(case, fenc.name, ours, "echo", theirs, speed_target, p99_target)


def against_copy_kernel(fenc: Fenc, table: Workload, seconds: float) -> Iterator[Comparison]:
    # It cannot be imported without CuPy.
    from bench.serving.copy_kernel import copy_seconds, mapped

    call = table.rows(0, SYSTEM_KEYS)
    (keys,) = call.inputs.values()
    ours, from_python, theirs = [], [], []
    with region_calls(fenc, SYSTEM, call, len(call)) as calls, load_of(call, len(call)) as load:
        assert isinstance(calls.inputs, SystemRegion)
        assert isinstance(calls.outputs, SystemRegion)
        with (
            mapped(calls.inputs.address(), keys.nbytes) as source,
            mapped(calls.outputs.address(), keys.nbytes) as target,
        ):
            for _ in range(TURNS):
                theirs.append(_kernel(copy_seconds(source, target, keys.nbytes)))
                np.testing.assert_array_equal(calls.outputs.read(keys), keys)
                from_python.append(calls.time(seconds))
                call.check(calls.outputs.read(call.expected))
                ours.append(load.time(fenc, seconds, path=SYSTEM))
    case, name = _case(TABLE, len(call), 1, SYSTEM), "a kernel that only copies"
    for label, turns in ((case, ours), (f"{case}, from Python", from_python)):
        yield Comparison(label, fenc.name, median_of(turns), name, median_of(theirs), SYSTEM_TARGET)


def against_lookup_kernel(
    fenc: Fenc, table: Workload, repository: Path, seconds: float
) -> Iterator[Comparison]:
    call = table.rows(0, CUDA_KEYS)
    with region_calls(fenc, CUDA, call, len(call)) as calls:
        calls.check()
        ours = median_of([calls.time(seconds) for _ in range(TURNS)])
    model = model_file(repository, TABLE)
    model_bench.write_workload(model, list(call.inputs.values()))
    alone = _kernel(model_bench.time_workloads(model, "cuda")[len(call)])
    call.check(model_bench.first_output(model, len(call), call.expected.dtype))
    case = _case(TABLE, len(call), 1, CUDA)
    yield Comparison(case, fenc.name, ours, "the kernel alone", alone, CUDA_TARGET)


def against_peer(fenc: Fenc, largest: int, cores: int, seconds: float) -> Iterator[Comparison]:
    with ExitStack() as stack:
        # The same model again, with its tables inside the file, where ONNX Runtime wants them.
        repository = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        criteo = make_criteo_workload(repository, largest, "tensors")
        file = model_file(repository, CRITEO)
        peers = [
            stack.enter_context(peer.peer_server(criteo, file, settings))
            for settings in peer.ordinary_settings(cores)
        ]
        for rows, clients in PEER_CASES:
            for server in (fenc, *peers):
                check_call(server, MESSAGE, criteo.rows(0, rows))
            ours, *others = take_turns([fenc, *peers], criteo, rows, clients, seconds)
            theirs = max(others, key=lambda timing: timing.calls_per_second)
            name = f"{peer.NAME} ({peers[others.index(theirs)].name})"
            yield Comparison(
                _case(CRITEO, rows, clients), fenc.name, ours, name, theirs, PEER_TARGET
            )
