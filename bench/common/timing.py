"""Wall-clock time from what the user holds to what the user gets, and one line of the report."""

import statistics
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from bench.common.markdown import mark, table
from bench.common.result_files import write_results

Work = Callable[[int], object]  # It is given the number of its turn, to choose other rows by.


def take_turns(ways: dict[str, Work], seconds: float, calls: int = 1) -> dict[str, float]:
    """Each way's median. A shared CPU changes speed from second to second, so they take turns.

    Each way gets about `seconds`, after a warm-up, and at least two turns of `calls` calls.
    """
    times: dict[str, list[float]] = {name: [] for name in ways}
    rounds = 5
    for work in ways.values():
        work(0)
    for _ in range(rounds):
        for name, work in ways.items():
            taken = times[name]
            if len(taken) >= 2 and sum(taken) * calls > 2 * seconds:
                continue
            end = time.perf_counter() + seconds / rounds
            while True:
                turn, start = len(taken) + 1, time.perf_counter()
                for _ in range(calls):
                    work(turn)
                taken.append(((now := time.perf_counter()) - start) / calls)
                if now > end:
                    break
    return {name: statistics.median(taken) for name, taken in times.items()}


def _duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


@dataclass
class Comparison:
    case: str
    seconds: float
    other: str
    other_seconds: float
    min_speed_ratio: float | None = None  # fenc's speed over the other's.
    max_extra_seconds: float | None = None
    note: str = ""

    def row(self) -> dict[str, str]:
        ratio, extra = self.other_seconds / self.seconds, self.seconds - self.other_seconds
        result, target = f"{ratio:.2f}x", ""
        if self.min_speed_ratio is not None:
            result, target = (
                mark(result, ratio >= self.min_speed_ratio),
                f"{self.min_speed_ratio:.2g}x",
            )
        if self.max_extra_seconds is not None:
            result = mark(f"+{_duration(extra)}", extra <= self.max_extra_seconds)
            target = f"+{_duration(self.max_extra_seconds)}"
        times = {
            "fenc": _duration(self.seconds),
            "Against": self.other,
            "Its time": _duration(self.other_seconds),
        }
        return {"Case": self.case, **times, "Result": result, "Target": target, "Note": self.note}


def write_comparisons(comparisons: Iterable[Comparison], title: str, stem: Path) -> None:
    """Prints each as it comes, and keeps STEM.json and STEM.md up to date."""
    results: list[Comparison] = []
    for result in comparisons:
        results.append(result)
        print(" | ".join(result.row().values()), file=sys.stderr)
        report = table(title, (each.row() for each in results))
        write_results(stem.with_suffix(".json"), results, stem.with_suffix(".md"), report)
