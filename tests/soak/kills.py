"""Clients that die with large calls in flight."""

from collections.abc import Iterator
from pathlib import Path

from tests.soak.figures import Figure
from tests.soak.plan import Plan
from tests.soak.tables import SMALL_KEYS, Queries, make_version, save_version
from tests.soak.traffic import Load, check_once, failed_calls
from tests.soak.watch import MIB, Usage, answered, growth
from tests.support.local_server import local_server

MODEL = "table"
MESSAGE_MIB = 8
CONCURRENCY = 4
WARMUP_KILLS = 4
# Pools and allocators may keep the requests and replies of a few clients, but not of them all.
SPARE_MIB = 3 * 2 * CONCURRENCY * MESSAGE_MIB
# Small enough that dead clients' shares, if they were never given back, would soon use it up.
IN_FLIGHT_MIB = 256


def kills(plan: Plan, folder: Path) -> Iterator[Figure]:
    save_version(folder / MODEL, make_version(SMALL_KEYS, 1))
    queries = Queries(SMALL_KEYS, rows=MESSAGE_MIB * MIB // 8)
    load = Load(MODEL, queries.x, folder)
    budget = IN_FLIGHT_MIB * MIB
    with local_server(folder / MODEL, device=plan.device, max_in_flight_bytes=budget) as server:

        def kill_clients(count: int) -> None:
            for turn in range(count):
                calls_before = answered(server)
                options = {"concurrency": CONCURRENCY, "connections": 2, "streaming": turn % 2 == 1}
                with load.start(server.address, **options) as bench:
                    # It sends a call whenever one ends, so some are always on their way.
                    bench.await_calls(server, calls_before + CONCURRENCY + turn % 3)
                    bench.process.kill()

        kill_clients(WARMUP_KILLS)
        before = Usage.at_rest(server)
        kill_clients(plan.kills)
        yield from growth(server, before, SPARE_MIB, f"{plan.kills} kills")
        yield failed_calls(
            "Failed calls afterwards", load.run(server.address, 0.3, concurrency=CONCURRENCY)
        )
        yield from check_once(server, MODEL, queries, "afterwards")
