"""Ten times the load that a model can sustain."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from onnx import ModelProto, helper, numpy_helper
from tritonclient.grpc import InferenceServerClient

from bench.common.tables import Array
from tests.soak.figures import Figure, none_of
from tests.soak.plan import Plan
from tests.soak.traffic import Checker, Load, Report, check_once, failed_calls
from tests.soak.watch import Usage, answered, gpu_mib, growth, host_mib, uses_gpu
from tests.support.local_server import LocalServer, local_server
from tests.support.onnx_models import make_model, tensor

MODEL = "heavy"
OVERLOAD = 10
WORKERS = 4
# Short, so that it fills at once. The flood may have many more calls in flight than it holds.
QUEUE_REQUESTS = 64
FLOOD_CONCURRENCY = 512
BUSY_CONCURRENCY = 2 * WORKERS
SIDES = {"cpu": 256, "cuda": 4096}
# Turning a call away costs gRPC as much as answering a small one. At these sizes, the nine calls
# that are turned away cost far less than the one that is answered.
SLOW_SIDES = {"cpu": 512, "cuda": 4096}
DEADLINE_SECONDS = 0.25
POOLS = 12
SPARE_MIB = 96
REFUSAL = "UNAVAILABLE"


class Brightest:
    """The question that the heavy model answers."""

    x: Array = np.random.default_rng(0).random((1, 1, 8, 8), np.float32)

    def answer(self, version: int) -> Array:
        return np.full((1, 1, 1, 1), self.x.max())


def heavy_model(side: int) -> ModelProto:
    """Much work for a tiny request, so that a client can offer far more than the server can do."""
    sizes = numpy_helper.from_array(np.array([1, 1, side, side], np.int64))
    nodes = [
        helper.make_node("Constant", [], ["sizes"], value=sizes),
        helper.make_node("Resize", ["x", "", "", "sizes"], ["image_0"]),
        *(
            helper.make_node(
                "MaxPool", [f"image_{i}"], [f"image_{i + 1}"], kernel_shape=[5, 5], pads=[2] * 4
            )
            for i in range(POOLS)
        ),
        helper.make_node("GlobalMaxPool", [f"image_{POOLS}"], ["y"]),
    ]
    x, y = tensor("x", np.float32, Brightest.x.shape), tensor("y", np.float32, [1] * 4)
    return make_model(nodes, [x], [y])


def _memory_growth(server: LocalServer, seconds: float) -> list[Figure]:
    """The peak in the last two thirds of this time, above the peak in the first."""
    gauges = {"Host": host_mib, **({"GPU": gpu_mib} if uses_gpu(server) else {})}
    readings: dict[str, list[float]] = {name: [] for name in gauges}
    for _ in range(30):
        time.sleep(seconds / 30)
        for name, gauge in gauges.items():
            readings[name].append(gauge(server))
    return [
        Figure(
            f"{name} peak's growth in the flood, MiB",
            max(mib[10:]) - max(mib[:10]),
            "resources",
            SPARE_MIB,
        )
        for name, mib in readings.items()
    ]


def _refusals(server: LocalServer, flood: Report, checker: Checker) -> Iterator[Figure]:
    refused = flood["errors_by_code"].get(REFUSAL, 0)
    yield Figure("Refusals", refused, "calls", at_least=1, note=flood.get("first_error", ""))
    refused += sum(count for error, count in checker.failures.items() if REFUSAL in error)
    others = flood["errors"] + checker.failures.total() - refused
    yield none_of(
        "Other failures", others, f"{flood['errors_by_code']} {list(checker.failures)[:3]}"
    )
    # A lost connection has the same code, but the server does not count it.
    yield none_of("Refusals that were not the server's", refused - answered(server, code=REFUSAL))
    yield Figure(
        "Wrong replies in the flood",
        checker.wrong,
        "calls",
        0,
        note=f"of {checker.right + checker.wrong}",
    )


def overload(plan: Plan, folder: Path) -> Iterator[Figure]:
    file = folder / f"{MODEL}.onnx"
    file.write_bytes(heavy_model(SIDES[plan.device]).SerializeToString())
    load = Load(MODEL, Brightest.x, folder)
    options = {"workers": WORKERS, "max_queue_requests": QUEUE_REQUESTS}
    with local_server(file, device=plan.device, **options) as server:

        def at_full_speed() -> Report:
            busy = {"concurrency": BUSY_CONCURRENCY, "warmup_seconds": plan.sample_seconds / 6}
            return load.run(server.address, plan.sample_seconds, **busy)

        before = at_full_speed()
        sustainable = before["calls_per_second"]
        yield Figure("Sustainable calls a second", sustainable)
        rested = Usage.at_rest(server)

        offer = {"rate": OVERLOAD * sustainable, "concurrency": FLOOD_CONCURRENCY}
        with (
            InferenceServerClient(server.address) as client,
            load.start(server.address, seconds=plan.seconds, **offer) as bench,
        ):
            checker = Checker(client, MODEL, Brightest())
            with checker.checking():
                memory = _memory_growth(server, plan.seconds)
            flood = bench.report()
        offered = (flood["calls"] + flood["errors"]) / plan.seconds / sustainable
        yield Figure(
            f"Load offered for {plan.seconds:g} s, over sustainable",
            offered,
            at_least=0.99 * OVERLOAD,
        )
        yield Figure("Load served, over sustainable", flood["calls_per_second"] / sustainable)
        yield Figure("p99 of the served calls, ms", 1000 * flood["latency_seconds"]["p99"])
        yield from _refusals(server, flood, checker)
        yield from memory

        after = at_full_speed()
        yield failed_calls("Failed calls before and after", before, after)
        yield from check_once(server, MODEL, Brightest(), "after the flood")
        yield Figure(
            "Speed after, over speed before", after["calls_per_second"] / sustainable, at_least=0.9
        )
        yield from growth(server, rested, SPARE_MIB, "the flood")


@contextmanager
def _on_cores(cores: list[int]) -> Iterator[None]:
    """The programs that are started meanwhile keep to these."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def deadlines(plan: Plan, folder: Path) -> Iterator[Figure]:
    """The same flood on a server with default flags, from a client that sets deadlines."""
    file = folder / f"{MODEL}.onnx"
    file.write_bytes(heavy_model(SLOW_SIDES[plan.device]).SerializeToString())
    load = Load(MODEL, Brightest.x, folder)
    # Users' clients are on other machines. Here they get a quarter of the cores to themselves.
    cores = sorted(os.sched_getaffinity(0))
    clients = max(len(cores) // 4, 1)
    with (
        _on_cores(cores[clients:] or cores),
        local_server(file, device=plan.device) as server,
        _on_cores(cores[:clients]),
    ):
        busy = {"concurrency": 2 * len(cores), "warmup_seconds": 1}
        sustainable = load.run(server.address, plan.sample_seconds, **busy)["calls_per_second"]
        yield Figure("Sustainable calls a second", sustainable)

        rate = OVERLOAD * sustainable
        offer = {"rate": rate, "concurrency": math.ceil(2 * rate * DEADLINE_SECONDS)}
        flood = load.run(server.address, plan.seconds, timeout_seconds=DEADLINE_SECONDS, **offer)
        offered = (flood["calls"] + flood["errors"]) / plan.seconds / sustainable
        yield Figure("Load offered, over sustainable", offered, at_least=0.99 * OVERLOAD)
        yield Figure(
            f"Load answered within {DEADLINE_SECONDS:g} s, over sustainable",
            flood["calls"] / plan.seconds / sustainable,
            at_least=0.9,
        )
        yield Figure("p99 of the answered calls, ms", 1000 * flood["latency_seconds"]["p99"])
        # The server drops the last expired calls when it next looks at its queue.
        yield from check_once(server, MODEL, Brightest(), "after the flood")
        failures = (
            answered(server) - answered(server, code="OK") - answered(server, code="CANCELLED")
        )
        yield Figure(
            "Failures that the server counted, over the client's",
            failures / flood["errors"],
            at_least=0.9,
            at_most=1.1,
            note=str(flood["errors_by_code"]),
        )
