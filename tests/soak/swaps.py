"""Swaps, and then failed loads, under load."""

import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from tritonclient.grpc import InferenceServerClient

from tests.soak.figures import Figure
from tests.soak.plan import Plan
from tests.soak.tables import BYTES_A_KEY, Queries, make_version, reveal, save_version
from tests.soak.traffic import Checker, Load, failed_calls
from tests.soak.watch import MIB, POLL_SECONDS, Usage, answered, await_load, growth, wait_for
from tests.support.local_server import local_server

MODEL = "swapped"
WARMUP_LOADS = 4
CONNECTIONS = 4
# Room for what allocators keep. A table leaked by each load would pass it many times over.
SPARE_TABLES = 3
SPARE_MIB = 32


class Publisher:
    """Puts version after version in the repository, and removes those that are out of use."""

    def __init__(self, model: Path, keys: int) -> None:
        self._model = model
        self._keys = keys
        self._served = self._newest = 1
        save_version(model, make_version(keys, 1))
        (model / "fenc.yaml").write_text("duplicate_keys: error\n")

    def swap(self, client: InferenceServerClient, checker: Checker) -> None:
        self._newest += 1
        reveal(save_version(self._model, make_version(self._keys, self._newest), hidden=True))
        await_load(client, MODEL, self._newest)
        wait_for("a reply from the new version", lambda: checker.version == self._newest)
        self._served = self._newest
        self._remove(self._newest - 1)

    def fail(self, client: InferenceServerClient, _: Checker) -> None:
        """By turns a duplicate key, which shows only once the index is built, and half a file."""
        self._newest += 1
        table = make_version(self._keys, self._newest)
        if self._newest % 2:
            table.keys[-1] = table.keys[0]
        folder = save_version(self._model, table, hidden=True)
        if not self._newest % 2:
            os.truncate(folder / "values", table.keys.nbytes // 2)
        reveal(folder)
        await_load(client, MODEL, self._newest, fails=True)
        if self._newest - 1 != self._served:
            self._remove(self._newest - 1)

    def _remove(self, version: int) -> None:
        shutil.rmtree((self._model / str(version)).rename(self._model / ".old"))


def swaps(plan: Plan, folder: Path) -> Iterator[Figure]:
    publisher = Publisher(folder / "models" / MODEL, plan.swap_keys)
    queries = Queries(plan.swap_keys)
    load = Load(MODEL, queries.x, folder)
    spare_mib = SPARE_MIB + SPARE_TABLES * BYTES_A_KEY * plan.swap_keys / MIB
    steps: dict[str, Callable[[InferenceServerClient, Checker], None]] = {
        f"{plan.swaps} swaps": publisher.swap,
        f"{plan.swaps} failed loads": publisher.fail,
    }
    with (
        local_server(folder / "models", device=plan.device, poll_seconds=POLL_SECONDS) as server,
        InferenceServerClient(server.address) as client,
    ):
        for name, step in steps.items():
            checker = Checker(client, MODEL, queries)
            calls_before = answered(server)
            with load.start(server.address, rate=plan.rate, connections=CONNECTIONS) as bench:
                bench.await_calls(server, calls_before + 2)
                with checker.checking():
                    for _ in range(WARMUP_LOADS):
                        step(client, checker)
                    before = Usage.at_rest(server)
                    for _ in range(plan.swaps):
                        step(client, checker)
                yield failed_calls(f"Failed calls during {name}", bench.stop())
                yield from checker.figures(f"during {name}")
            # The load's own connections have closed, and must not make room for a leak.
            before.descriptors -= CONNECTIONS
            yield from growth(server, before, spare_mib, name)
