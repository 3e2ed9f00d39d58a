"""Loading a large table: what it costs, and what another model feels of it."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tritonclient.grpc import InferenceServerClient

from tests.soak.figures import Figure
from tests.soak.plan import Plan
from tests.soak.tables import (
    SMALL_KEYS,
    Queries,
    make_version,
    reveal,
    save_version,
    stage_large_model,
)
from tests.soak.traffic import Load, check_once, failed_calls
from tests.soak.watch import (
    POLL_SECONDS,
    answered,
    await_load,
    gpu_mib,
    host_mib,
    load_error,
    uses_gpu,
    wait_for,
)
from tests.support.local_server import LocalServer, local_server

WARMUP_SECONDS = 0.5
MOST_SLOWDOWN = 1.5


@contextmanager
def _about_to_load(
    plan: Plan, keys: int, folder: Path
) -> Iterator[tuple[LocalServer, InferenceServerClient, Path]]:
    """A server of the model "small", with the model "large" still hidden in its repository."""
    repository = folder / f"models-{keys}"
    save_version(repository / "small", make_version(SMALL_KEYS, 1))
    # The parts' folders lie side by side, so they share the table's files.
    hidden = stage_large_model(keys, folder.parent, repository)
    with (
        local_server(repository, device=plan.device, poll_seconds=POLL_SECONDS) as server,
        InferenceServerClient(server.address) as client,
    ):
        yield server, client, hidden


def neighbour(plan: Plan, folder: Path) -> Iterator[Figure]:
    load = Load("small", Queries(SMALL_KEYS).x, folder)
    steady = {"rate": plan.rate, "warmup_seconds": WARMUP_SECONDS}
    with _about_to_load(plan, plan.keys, folder) as (server, client, hidden):
        before = load.run(server.address, plan.sample_seconds, **steady)
        calls_before = answered(server)
        with load.start(server.address, **steady) as bench:
            # The clock starts with the load and stops with it: quiet time would dilute the p99.
            bench.await_calls(server, calls_before + 2)
            time.sleep(WARMUP_SECONDS)
            reveal(hidden)
            await_load(client, "large", 1)
            during = bench.stop()
        yield failed_calls("Failed calls", before, during)
        yield from check_once(server, "large", Queries(plan.keys), "of the loaded table")

    for when, report in {"before": before, "during": during}.items():
        note = f"{report['calls']:,} calls in {report['seconds']:.2f} s"
        for name in ("p50", "p99", "max"):
            yield Figure(f"{name} {when}, ms", 1000 * report["latency_seconds"][name], note=note)
    slowdown = during["latency_seconds"]["p99"] / before["latency_seconds"]["p99"]
    yield Figure(
        f"p99 while {plan.keys:,} keys load, over p99 before", slowdown, "speed", MOST_SLOWDOWN
    )


def _load_costs(
    server: LocalServer, client: InferenceServerClient, hidden: Path
) -> dict[str, float]:
    idle_host_mib = host_mib(server)
    gpu_readings = [gpu_mib(server)]

    def loaded() -> bool:
        ended = load_error(client, "large", 1) is not None
        gpu_readings.append(gpu_mib(server))
        return ended

    reveal(hidden)
    wait_for("the table to load", loaded)
    await_load(client, "large", 1)
    costs = {
        "Load time, s": float(server.wait_for_log(r'"large".* loaded in ([\d.]+) s')[1]),
        "Peak host memory, MiB": host_mib(server, "VmHWM") - idle_host_mib,
    }
    if uses_gpu(server):
        costs["Peak GPU memory as sampled, MiB"] = max(gpu_readings) - gpu_readings[0]
    return costs


def scaling(plan: Plan, folder: Path) -> Iterator[Figure]:
    few, many = plan.keys // 10, plan.keys
    costs = {}
    for keys in (few, many):
        with _about_to_load(plan, keys, folder) as (server, client, hidden):
            costs[keys] = _load_costs(server, client, hidden)
            yield from (Figure(f"{name}, {keys:,} keys", n) for name, n in costs[keys].items())
            yield from check_once(server, "large", Queries(keys), f"of {keys:,} keys")
    sort = many * math.log(many) / (few * math.log(few))
    for name, cost in costs[few].items():
        if cost > 0:  # A small table may fit in memory that the server already holds.
            title = f"{name.partition(',')[0]}, larger over smaller"
            yield Figure(title, costs[many][name] / cost, at_most=sort, note="n log n")
