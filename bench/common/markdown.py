"""Markdown tables, and the mark on a figure that misses its target."""

from collections.abc import Iterable

MISSED = " (missed)"


def table(title: str, rows: Iterable[dict[str, str]]) -> str:
    listed = list(rows)
    if not listed:
        return ""
    lines = [list(listed[0]), ["---"] * len(listed[0]), *(list(row.values()) for row in listed)]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(cells)} |\n" for cells in lines) + "\n"


def mark(text: str, met: bool) -> str:
    return text if met else text + MISSED
