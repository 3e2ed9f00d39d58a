"""The soak's figures, their targets and its report."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

# Only a missed "calls" target fails a run. The others also depend on the machine.
Kind = Literal["calls", "resources", "speed"]


@dataclass
class Figure:
    name: str
    value: float
    kind: Kind = "speed"
    at_most: float | None = None
    at_least: float | None = None
    note: str = ""

    @property
    def met(self) -> bool:
        return (self.at_most is None or self.value <= self.at_most) and (
            self.at_least is None or self.value >= self.at_least
        )

    def row(self) -> str:
        bounds = {"at most": self.at_most, "at least": self.at_least}
        target = ", ".join(f"{word} {_short(n)}" for word, n in bounds.items() if n is not None)
        verdict = target and ("met" if self.met else "**missed**")
        note = " ".join(self.note.replace("|", "/").split())
        return f"| {self.name} | {_short(self.value)} | {target} | {verdict} | {note} |"


def none_of(name: str, count: int, example: str = "") -> Figure:
    return Figure(name, count, "calls", at_most=0, note=example if count else "")


@dataclass
class Outcome:
    """Of one part."""

    title: str
    figures: list[Figure] = field(default_factory=list)
    seconds: float = 0
    error: str = ""  # Why it ended early.

    @property
    def failed(self) -> bool:
        return bool(self.error) or any(f.kind == "calls" and not f.met for f in self.figures)

    def markdown(self) -> str:
        lines = [f"## {self.title} ({self.seconds:.0f} s)", ""]
        lines += ["| Figure | Measured | Target | | Note |", "|---|---|---|---|---|"]
        lines += [figure.row() for figure in self.figures]
        if self.error:
            lines += ["", "This part ended early:", "", "```", self.error.strip(), "```"]
        return "\n".join(lines) + "\n"


def _short(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def write_report(folder: Path, setting: dict[str, object], outcomes: dict[str, Outcome]) -> None:
    parts = {
        name: asdict(outcome) | {"figures": [asdict(f) | {"met": f.met} for f in outcome.figures]}
        for name, outcome in outcomes.items()
    }
    (folder / "soak.json").write_text(json.dumps({**setting, "parts": parts}, indent=2) + "\n")
    heading = "# Soak\n\n" + ", ".join(f"{name}: {value}" for name, value in setting.items()) + "\n"
    sections = [outcome.markdown() for outcome in outcomes.values()]
    (folder / "soak.md").write_text("\n".join([heading, *sections]))
