"""Plots the serving benchmark's latency and throughput against the size of a call, for each path.

usage: python -m bench.serving.plot serving.json OUT.svg
"""

import argparse
import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

from bench.serving.results import CUDA, MESSAGE, SYSTEM

Point = dict[str, Any]  # A SweepPoint, as JSON.

COLOURS = {MESSAGE: "#0072b2", SYSTEM: "#d55e00", CUDA: "#009e73"}
DASHES = {"auto": "none", "cpu": "2 3", "cuda": "7 4"}
MEASURES: dict[str, Callable[[Point], float]] = {
    "median latency, microseconds": lambda point: point["timing"]["p50_seconds"] * 1e6,
    "rows a second": lambda point: point["timing"]["calls_per_second"] * point["rows"],
}
PANEL_WIDTH, PANEL_HEIGHT, LEGEND_HEIGHT = 420, 280, 55
LEFT, RIGHT, TOP, BOTTOM = 55, 392, 25, 235  # The plotted area within a panel.


@dataclass
class LogAxis:
    decades: range
    start: float
    end: float

    def place(self, value: float) -> float:
        share = (math.log10(value) - self.decades[0]) / (len(self.decades) - 1)
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self) -> Iterator[tuple[float, str]]:
        for decade in self.decades:
            prefix = min(max(decade // 3, 0), 3)
            label = f"{10 ** (decade - 3 * prefix):g} {' kMG'[prefix]}"
            yield self.place(10**decade), label.strip()


def _axis(values: list[float], start: float, end: float) -> LogAxis:
    low, high = (math.floor(math.log10(value)) for value in (min(values), max(values)))
    return LogAxis(range(low, high + 2), start, end)


def _text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{escape(words)}</text>'


def _line(points: list[tuple[float, float]], colour: str, dashes: str = "none") -> str:
    places = " ".join(f"{x:g},{y:g}" for x, y in points)
    return f'<polyline points="{places}" stroke="{colour}" stroke-dasharray="{dashes}"/>'


def _panel(title: str, points: list[Point], measure: Callable[[Point], float]) -> Iterator[str]:
    across = _axis([point["rows"] for point in points], LEFT, RIGHT)
    up = _axis([measure(point) for point in points], BOTTOM, TOP)
    yield _text((LEFT + RIGHT) / 2, TOP - 10, title)
    yield _text((LEFT + RIGHT) / 2, BOTTOM + 32, "rows in a call")
    for x, label in across.ticks():
        yield _line([(x, TOP), (x, BOTTOM)], "#eee") + _text(x, BOTTOM + 15, label)
    for y, label in up.ticks():
        yield _line([(LEFT, y), (RIGHT, y)], "#eee") + _text(LEFT - 5, y + 4, label, "end")
    curves = defaultdict(list)
    for point in points:
        place = (across.place(point["rows"]), up.place(measure(point)))
        curves[point["path"], point["device"]].append(place)
    for (path, device), places in sorted(curves.items()):
        yield _line(sorted(places), COLOURS[path], DASHES[device])


def _legend(sweep: list[Point]) -> Iterator[str]:
    used = {point[field] for point in sweep for field in ("path", "device")}
    paths = [(path, colour, "none") for path, colour in COLOURS.items() if path in used]
    devices = [(f"--device {name}", "#444", DASHES[name]) for name in DASHES if name in used]
    for y, entries in ((18, paths), (38, devices)):
        for position, (label, colour, dashes) in enumerate(entries):
            x = LEFT + 200 * position
            yield _line([(x, y), (x + 30, y)], colour, dashes)
            yield _text(x + 36, y + 4, label, "start")


def plot(sweep: list[Point]) -> str:
    models = list(dict.fromkeys(point["model"] for point in sweep))
    width, height = PANEL_WIDTH * len(MEASURES), LEGEND_HEIGHT + PANEL_HEIGHT * len(models)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}">',
        "<style>text{font:12px sans-serif;fill:#222}polyline{fill:none;stroke-width:1.5}</style>",
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
        *_legend(sweep),
    ]
    for row, model in enumerate(models):
        points = [point for point in sweep if point["model"] == model]
        for column, (unit, measure) in enumerate(MEASURES.items()):
            corner = f"{column * PANEL_WIDTH} {LEGEND_HEIGHT + row * PANEL_HEIGHT}"
            panel = _panel(f"{model}: {unit}", points, measure)
            lines += [f'<g transform="translate({corner})">', *panel, "</g>"]
    return "\n".join([*lines, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path)
    arguments = parser.parse_args()
    sweep = json.loads(arguments.results.read_text())["sweep"]
    if not sweep:
        parser.error(f"{arguments.results} has no sweep; run bench.serving with --only sweep")
    arguments.picture.write_text(plot(sweep))


if __name__ == "__main__":
    main()
