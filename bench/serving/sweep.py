"""Each size of call, by each path, on each device, with one call in flight."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from itertools import product

from bench.serving.calls import check_call, region_calls
from bench.serving.load import Load, load_of
from bench.serving.results import CUDA, MESSAGE, SYSTEM, SweepPoint, Timing, median_of
from bench.serving.servers import Fenc
from bench.serving.workloads import CRITEO, TABLE, Workload

SIZES = {
    TABLE: (1, 64, *(4**n for n in range(5, 13))),
    CRITEO: (1, *(4**n for n in range(2, 9))),
}
MOST_TURNS = 7

# Given what is being tried, it records and swallows a failure.
Attempt = Callable[[str], AbstractContextManager[None]]


class Sweep:
    def __init__(self, servers: list[Fenc], seconds: float, attempt: Attempt) -> None:
        self._seconds, self._attempt = seconds, attempt
        self._routes = [*product((MESSAGE, SYSTEM), servers)]
        self._routes += [(CUDA, server) for server in servers if server.hardware.startswith("cuda")]
        self._points: dict[tuple[str, str, int, str], SweepPoint] = {}
        self._smallest_failure: dict[tuple[str, str, str], int] = {}

    def run(self, workloads: dict[str, Workload], budget: float) -> Iterator[list[SweepPoint]]:
        """Yields all the points after each size. Every size gets a turn, whatever the budget.

        The rest of the budget is shared equally, so the quick sizes are repeated the most.
        """
        spent = {(model, rows): 0.0 for model in SIZES for rows in SIZES[model]}
        turns = dict.fromkeys(spent, 0)
        while unfinished := [size for size in spent if turns[size] < MOST_TURNS]:
            model, rows = size = min(unfinished, key=spent.__getitem__)
            if turns[size] > 0 and sum(spent.values()) > budget:
                return
            start = time.monotonic()
            self._measure_size(workloads[model].window(rows, turns[size]), rows, turns[size])
            spent[size] += time.monotonic() - start
            turns[size] += 1
            yield list(self._points.values())

    def _measure_size(self, window: Workload, rows: int, turn: int) -> None:
        with load_of(window, rows) as load:
            for path, server in reversed(self._routes) if turn % 2 else self._routes:
                route = (window.model, path, server.name)
                if rows >= self._smallest_failure.get(route, rows + 1):
                    continue
                with self._attempt(f"sweep: {', '.join(route)}, {rows:,} a call"):
                    try:
                        self._measure_point(server, path, window, load)
                    except Exception:
                        self._smallest_failure[route] = rows
                        raise

    def _measure_point(self, server: Fenc, path: str, window: Workload, load: Load) -> None:
        def routed() -> Counter[str]:
            return Counter(server.requests_by_device(window.model) if server.name == "auto" else {})

        key = (window.model, path, load.rows, server.name)
        if key not in self._points:
            check_call(server, path, window.rows(0, load.rows))
        before = routed()
        timing = self._time(server, path, window, load)
        point = self._points.setdefault(key, SweepPoint(*key, timing, [], {}))
        point.turns.append(timing)
        point.timing = median_of(point.turns)
        point.requests_by_device = dict(Counter(point.requests_by_device) + (routed() - before))

    def _time(self, server: Fenc, path: str, window: Workload, load: Load) -> Timing:
        if path == CUDA:
            with region_calls(server, path, window, load.rows) as calls:
                return calls.time(self._seconds / 2)
        return load.time(server, self._seconds, path=path)
