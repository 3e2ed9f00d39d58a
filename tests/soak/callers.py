"""A process of callers: a thread for each model and way, on kept and on fresh connections."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

from tests.soak.photos import Photos
from tests.soak.plan import Plan
from tests.soak.updates import Lookups
from tests.soak.ways import WAYS, Addresses, Call, Way
from tests.support.inference import Array

TABLE_MODEL, PHOTO_MODEL = "updated", "photos"
# A closed connection keeps its port for a minute, and the machine must not run out of them.
RECONNECT_SECONDS = 0.1
# Making and checking photographs costs a caller about this many times as much as a lookup.
PHOTO_COST = 10


class Questions(Protocol):
    def ask(self) -> Array: ...

    def fault_in(self, y: Array) -> str:
        """What is wrong with this reply to the last question, or nothing."""


@dataclass(frozen=True)
class Orders:
    plan: Plan
    addresses: Addresses
    update: int  # One that the server already has.
    stop_file: Path  # The callers stop when it appears,
    deadline: float  # or by time.time() if the soak has been killed.

    def stopped(self) -> bool:
        return self.stop_file.exists() or time.time() > self.deadline


@dataclass
class Tally:
    """Right replies are counted by their caller's name, and the others by their message."""

    right: Counter[str] = field(default_factory=Counter)
    wrong: Counter[str] = field(default_factory=Counter)
    failed: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.right + other.right, self.wrong + other.wrong, self.failed + other.failed)

    def check(self, name: str, call: Call, model: str, questions: Questions) -> None:
        x = questions.ask()
        try:
            y = call(model, x)
        except Exception as error:
            self.failed[f"{name}: {error!s}"] += 1
            return
        if fault := questions.fault_in(y):
            self.wrong[f"{name}: {fault}"] += 1
        else:
            self.right[name] += 1


@dataclass(frozen=True)
class Caller:
    model: str
    way: Way
    fresh: bool  # Whether each call has a new connection.

    @property
    def name(self) -> str:
        return f"{self.model}, {self.way.name}, {'fresh' if self.fresh else 'kept'} connections"

    def run(self, orders: Orders, random: np.random.Generator) -> Tally:
        """It makes one call at least. Half of the callers look keys up, and share the rate."""
        questions: Questions = (
            Lookups(random, orders.plan.swap_keys, orders.update)
            if self.model == TABLE_MODEL
            else Photos(random, orders.plan.device == "cuda", self.way.one_file)
        )
        pause = orders.plan.clients * len(CALLERS) / 2 / orders.plan.rate
        pause *= 1 if self.model == TABLE_MODEL else PHOTO_COST
        tally = Tally()
        while True:
            with self.way.connect(orders.addresses) as call:
                tally.check(self.name, call, self.model, questions)
                while not (self.fresh or orders.stopped()):
                    time.sleep(pause)
                    tally.check(self.name, call, self.model, questions)
            if orders.stopped():
                return tally
            time.sleep(max(pause, RECONNECT_SECONDS))


CALLERS = [
    Caller(model, way, fresh)
    for model in (TABLE_MODEL, PHOTO_MODEL)
    for way in WAYS
    for fresh in (False, True)
]


def run_callers(orders: Orders, seed: int) -> Tally:
    randoms = np.random.default_rng([orders.update, seed]).spawn(len(CALLERS))
    with ThreadPoolExecutor(len(CALLERS)) as threads:
        tallies = threads.map(lambda caller, random: caller.run(orders, random), CALLERS, randoms)
        return sum(tallies, Tally())
