"""Connections that age out, and replicas that restart in turn."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from tests.soak.figures import Figure
from tests.soak.plan import Plan
from tests.soak.tables import SMALL_KEYS, Queries, make_version, save_version
from tests.soak.traffic import Load, check_once, failed_calls
from tests.soak.watch import answered
from tests.support.local_server import LocalServer, local_server

MODEL = "table"
CONNECTION_AGE_SECONDS = 1
DRAIN_SECONDS = 0.2
CONCURRENCY = 8
CALLS_TO_SHOW_USE = 20


def restarts(plan: Plan, folder: Path) -> Iterator[Figure]:
    save_version(folder / MODEL, make_version(SMALL_KEYS, 1))
    queries = Queries(SMALL_KEYS)
    load = Load(MODEL, queries.x, folder)

    def start(lifetime: ExitStack, port: str = "0") -> LocalServer:
        return lifetime.enter_context(
            local_server(
                folder / MODEL,
                device=plan.device,
                grpc_port=port,
                max_connection_age_seconds=CONNECTION_AGE_SECONDS,
                drain_delay_seconds=DRAIN_SECONDS,
            )
        )

    with ExitStack() as first, ExitStack() as second:
        lifetimes = [first, second]
        replicas = [start(lifetime) for lifetime in lifetimes]
        both = ",".join(replica.address for replica in replicas)

        ageing = load.run(both, 2.5 * CONNECTION_AGE_SECONDS, concurrency=CONCURRENCY)
        yield failed_calls("Failed calls as connections age out, with no retries", ageing)

        calls_before = [answered(replica) for replica in replicas]
        with load.start(both, concurrency=CONCURRENCY, connections=2, retry=True) as bench:
            for replica, calls in zip(replicas, calls_before, strict=True):
                bench.await_calls(replica, calls + CALLS_TO_SHOW_USE)
            for turn in range(plan.restarts):
                which = turn % 2
                lifetimes[which].close()  # Sends SIGTERM, and requires the exit code 0.
                port = replicas[which].address.rpartition(":")[2]
                replicas[which] = start(lifetimes[which], port)
                bench.await_calls(replicas[which], CALLS_TO_SHOW_USE)
            rolling = bench.stop()
        yield failed_calls(f"Lost calls in {plan.restarts} restarts", rolling)
        yield Figure("Slowest of those calls, ms", 1000 * rolling["latency_seconds"]["max"])
        yield from check_once(replicas[0], MODEL, queries, "of a restarted replica")
        for replica in replicas:
            replica.process.terminate()  # So that they stop side by side.
