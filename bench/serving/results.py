"""What the serving benchmark finds; serving.json has the same fields."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

MESSAGE, SYSTEM, CUDA = "message", "system shared memory", "CUDA shared memory"


@dataclass
class Timing:
    """None is for what was not measured: a kernel has no p99 here, and no server."""

    calls_per_second: float
    p50_seconds: float
    p99_seconds: float | None = None
    cpu_seconds_per_call: float | None = None


def median_of(turns: Sequence[Timing]) -> Timing:
    def median(values: list[float | None]) -> float | None:
        known = [value for value in values if value is not None]
        return statistics.median(known) if known else None

    return Timing(
        statistics.median(turn.calls_per_second for turn in turns),
        statistics.median(turn.p50_seconds for turn in turns),
        median([turn.p99_seconds for turn in turns]),
        median([turn.cpu_seconds_per_call for turn in turns]),
    )


@dataclass
class Comparison:
    case: str
    device: str
    fenc: Timing
    baseline_name: str
    baseline: Timing
    least_speed_ratio: float
    most_p99_ratio: float | None = None


@dataclass
class SweepPoint:
    """One size of call on one server, with one call in flight."""

    model: str
    path: str
    rows: int
    device: str
    timing: Timing  # The median of the turns.
    turns: list[Timing]
    requests_by_device: dict[str, int]  # Where auto ran them; empty for the other servers.


@dataclass
class Results:
    cores: int
    table_keys: int
    hardware: dict[str, str] = field(default_factory=dict)
    comparisons: list[Comparison] = field(default_factory=list)
    sweep: list[SweepPoint] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
