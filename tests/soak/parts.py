"""The parts of the soak, and how one is run."""

import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

from tests.soak.figures import Figure, Outcome
from tests.soak.kills import kills
from tests.soak.large import neighbour, scaling
from tests.soak.mixed import mixed
from tests.soak.overload import deadlines, overload
from tests.soak.plan import Plan
from tests.soak.restarts import restarts
from tests.soak.swaps import swaps

Part = Callable[[Plan, Path], Iterator[Figure]]

PARTS: dict[str, tuple[str, Part]] = {
    "swaps": ("Swaps and failed loads, under load", swaps),
    "mixed": ("Both ports, photographs and table updates at once", mixed),
    "neighbour": ("Another model, while a large table loads", neighbour),
    "scaling": ("Load time and memory, against the table's size", scaling),
    "kills": ("Clients killed in mid-call", kills),
    "restarts": ("Ageing connections and a rolling restart", restarts),
    "overload": ("Ten times the sustainable load", overload),
    "deadlines": ("Ten times the sustainable load, with deadlines", deadlines),
}
ERROR_CHARACTERS = 4000


def run_part(name: str, plan: Plan, scratch: Path) -> Outcome:
    """Whatever goes wrong, the figures so far are kept."""
    title, part = PARTS[name]
    outcome = Outcome(title)
    start = time.monotonic()
    (scratch / name).mkdir()
    try:
        for figure in part(plan, scratch / name):
            outcome.figures.append(figure)
    except Exception:
        outcome.error = traceback.format_exc(limit=-3)[-ERROR_CHARACTERS:]
    outcome.seconds = time.monotonic() - start
    return outcome
