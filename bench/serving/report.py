"""The serving results as Markdown tables, with each figure that misses its target marked."""

from collections import defaultdict

from bench.common.markdown import mark, table
from bench.serving.results import Comparison, Results, SweepPoint

AUTO_TARGET = 1.1  # The most latency, as a multiple of the better device's.
NOTES = (
    "Each figure is the median of its turns. The client is `fenc bench`, except for CUDA shared"
    " memory and where marked, when it is Python. CPU time is the server's.\n\n"
)


def _micro(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds * 1e6:,.0f}"


def _comparison_row(result: Comparison) -> dict[str, str]:
    ours, theirs, target = result.fenc, result.baseline, result.least_speed_ratio
    ratio = ours.calls_per_second / theirs.calls_per_second
    shown, wanted = (f"{x:.2f}x" if target > 1 else f"{x:.0%}" for x in (ratio, target))
    p99 = f"{_micro(ours.p99_seconds)} / {_micro(theirs.p99_seconds)}"
    if result.most_p99_ratio and ours.p99_seconds and theirs.p99_seconds:
        p99_ratio = ours.p99_seconds / theirs.p99_seconds
        p99 += f" = {p99_ratio:.2f}x, target {result.most_p99_ratio}x"
        p99 = mark(p99, p99_ratio <= result.most_p99_ratio)
    return {
        "Case": result.case,
        "--device": result.device,
        "Baseline": result.baseline_name,
        "Calls a second": f"{ours.calls_per_second:,.1f} / {theirs.calls_per_second:,.1f}",
        "Ratio": mark(shown, ratio >= target),
        "Target": wanted,
        "p99, us": p99,
        "CPU us a call": " / ".join(_micro(side.cpu_seconds_per_call) for side in (ours, theirs)),
    }


def _auto_cells(points: dict[str, SweepPoint]) -> dict[str, str]:
    auto = points.get("auto")
    fixed = [point.timing.p50_seconds for point in points.values() if point is not auto]
    ratio = auto.timing.p50_seconds / min(fixed) if auto and fixed else None
    return {
        "auto chose": (auto and " and ".join(sorted(auto.requests_by_device))) or "-",
        f"auto / the better, target {AUTO_TARGET}x": (
            mark(f"{ratio:.2f}x", ratio <= AUTO_TARGET) if ratio else "-"
        ),
    }


def _sweep_row(rows: int, points: dict[str, SweepPoint], devices: list[str]) -> dict[str, str]:
    latencies = {f"{device} us": "-" for device in devices}
    speeds = {f"{device} M rows/s": "-" for device in devices}
    for device, point in points.items():
        latencies[f"{device} us"] = _micro(point.timing.p50_seconds)
        speeds[f"{device} M rows/s"] = f"{point.timing.calls_per_second * rows / 1e6:.4g}"
    return {
        "Rows": f"{rows:,}",
        **latencies,
        **speeds,
        **(_auto_cells(points) if "auto" in devices else {}),
        "Turns": str(min(len(point.turns) for point in points.values())),
    }


def _sweep_tables(sweep: list[SweepPoint]) -> str:
    grouped: dict[str, dict[int, dict[str, SweepPoint]]] = defaultdict(lambda: defaultdict(dict))
    for point in sweep:
        title = f"{point.model}, {point.path}: one call in flight, p50"
        grouped[title][point.rows][point.device] = point
    text = ""
    for title, sizes in grouped.items():
        devices = sorted({device for points in sizes.values() for device in points})
        text += table(title, (_sweep_row(rows, points, devices) for rows, points in sizes.items()))
    return text


def render(results: Results) -> str:
    servers = "".join(f" `--device {name}`: {on}." for name, on in results.hardware.items())
    failures = (
        {"What": what, "Why": " ".join(why.split())[:300]} for what, why in results.failures.items()
    )
    return (
        f"{results.cores} cores; the largest table has {results.table_keys:,} keys.{servers}\n\n"
        + NOTES
        + table("fenc / its baseline", map(_comparison_row, results.comparisons))
        + _sweep_tables(results.sweep)
        + table("Failed", failures)
    )
