"""Both ports, photographs and table updates, all at once on one server."""

import json
import multiprocessing
import re
import time
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from tests.soak.callers import CALLERS, PHOTO_MODEL, TABLE_MODEL, Orders, Tally, run_callers
from tests.soak.figures import Figure, none_of
from tests.soak.photos import save_photo_model
from tests.soak.plan import Plan
from tests.soak.tables import BYTES_A_KEY
from tests.soak.updates import Updater
from tests.soak.watch import MIB, WAIT_SECONDS, Usage, answered, growth, uses_gpu, wait_for
from tests.soak.ways import Addresses
from tests.support.local_server import LocalServer, local_server
from tests.support.scrape import Scrape

POLL_SECONDS = 0.05
UPDATE_PAUSE_SECONDS = 0.1
SCRAPE_SECONDS = 1
WARMUP_SHARE = 0.25
# Room for what allocators keep, and for the cache of images' sizes, which fills up to 32 MiB.
SPARE_TABLES = 3
SPARE_MIB = 96
# A busy server may still be loading one compaction when the next is written. It then starts again.
OVERTAKEN = "its files were still changing"


@dataclass
class Traffic:
    """This process writes the updates. Others call, so that Python's lock does not slow them."""

    plan: Plan
    server: LocalServer
    updater: Updater
    processes: Executor
    stop_file: Path
    tally: Tally = field(default_factory=Tally)
    last_kept: float = 0  # When a scrape was last written to the plan's file.

    def scrape(self) -> Scrape:
        return Scrape(self.server.metrics_url)

    def reading(self) -> Usage:
        if self.plan.scrapes and time.time() >= self.last_kept + SCRAPE_SECONDS:
            self.last_kept = time.time()
            with Path(self.plan.scrapes).open("a") as file:
                print(json.dumps({"time": time.time(), "metrics": self.scrape().text}), file=file)
        return Usage.of(self.server)

    def reloads(self) -> float:
        """After the first load of each of the two models, only a compaction causes one."""
        return self.scrape().total("fenc_model_loads_total", result="success") - 2

    def orders(self, seconds: float) -> Orders:
        addresses = Addresses(self.server.address, self.server.http_address)
        deadline = time.time() + seconds + 3 * WAIT_SECONDS
        return Orders(self.plan, addresses, self.updater.number, self.stop_file, deadline)

    def has_last_update(self) -> bool:
        return self.scrape().total("fenc_table_update", model=TABLE_MODEL) == self.updater.number

    def run(self, seconds: float) -> list[Usage]:
        """Gives a reading for each update. The callers go on until the server has caught up."""
        reloads_before, calls_before = self.reloads(), answered(self.server, model=PHOTO_MODEL)
        self.stop_file.unlink(missing_ok=True)
        orders = self.orders(seconds)
        clients = [self.processes.submit(run_callers, orders, i) for i in range(self.plan.clients)]
        readings: list[Usage] = []
        try:
            wait_for(
                "the first photographs",
                lambda: (
                    answered(self.server, model=PHOTO_MODEL) > calls_before or clients[0].done()
                ),
            )
            end = time.monotonic() + seconds
            self.updater.update(compact=True)  # In a short run, none would fall due.
            while not readings or time.monotonic() < end:
                self.updater.update()
                time.sleep(UPDATE_PAUSE_SECONDS)
                readings.append(self.reading())
            wait_for("a compacted table", lambda: self.reloads() > reloads_before)
            wait_for("the last update", self.has_last_update)
        finally:
            self.stop_file.touch()
        self.tally = sum((client.result() for client in clients), self.tally)
        return readings

    def call_once_more(self) -> None:
        """Each caller makes one call, which must see the last update."""
        self.tally += self.processes.submit(run_callers, self.orders(0), 0).result()


def _calls(tally: Tally) -> Iterator[Figure]:
    yield none_of("Failed calls", tally.failed.total(), "; ".join(list(tally.failed)[:3]))
    yield none_of("Wrong replies", tally.wrong.total(), "; ".join(list(tally.wrong)[:3]))
    for caller in CALLERS:
        yield Figure(f"Right replies: {caller.name}", tally.right[caller.name], "calls", at_least=1)


def _work_done(traffic: Traffic) -> Iterator[Figure]:
    scrape = traffic.scrape()
    yield Figure("Updates", traffic.updater.number)
    yield Figure("Compactions", traffic.updater.compactions, note=f"{traffic.reloads():.0f} loaded")
    errors = re.findall(r"(?m)^\S+ error (.*)", traffic.server.log())
    faults = [error for error in errors if not error.endswith(OVERTAKEN)]
    yield Figure("Loads overtaken by the next compaction", len(errors) - len(faults))
    yield none_of("Other errors in the log", len(faults), "; ".join(faults[:3]))
    for sample in scrape.select("fenc_images_decoded_total"):
        yield Figure(f"Images decoded by {sample.labels['decoder']}", sample.value)


def _drift(name: str, mib: list[float], spare_mib: float) -> Figure:
    """Medians, because a table that is being loaded counts twice for a moment."""
    count = len(mib)
    quarters = [median(mib[i * count // 4 : -(-(i + 1) * count // 4)]) for i in range(4)]
    note = f"the quarters' medians are {', '.join(f'{each:.0f}' for each in quarters)}"
    title = f"{name} memory growth under load, MiB"
    return Figure(title, quarters[-1] - quarters[0], "resources", spare_mib, note=note)


def mixed(plan: Plan, folder: Path) -> Iterator[Figure]:
    models = folder / "models"
    updater = Updater(models / TABLE_MODEL, plan.swap_keys, folder)
    save_photo_model(models / f"{PHOTO_MODEL}.onnx")
    spare_mib = SPARE_MIB + SPARE_TABLES * BYTES_A_KEY * plan.swap_keys / MIB
    with (
        local_server(models, device=plan.device, http_port=0, poll_seconds=POLL_SECONDS) as server,
        # gRPC does not survive a fork.
        ProcessPoolExecutor(plan.clients, multiprocessing.get_context("spawn")) as processes,
    ):
        traffic = Traffic(plan, server, updater, processes, folder / "stop")
        traffic.run(WARMUP_SHARE * plan.seconds)
        before = Usage.at_rest(server)
        readings = traffic.run((1 - WARMUP_SHARE) * plan.seconds)
        traffic.call_once_more()

        yield from _calls(traffic.tally)
        yield from _work_done(traffic)
        yield _drift("Host", [each.host_mib for each in readings], spare_mib)
        if uses_gpu(server):
            yield _drift("GPU", [each.gpu_mib for each in readings], spare_mib)
        yield from growth(server, before, spare_mib, "all but the warm-up")
