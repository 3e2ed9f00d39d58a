"""Holds what is shipped against deploy/licences.toml, the record of whose terms have been read."""

import hashlib
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

RECORD = Path(__file__).resolve().parents[1] / "deploy/licences.toml"


class LicenceError(SystemExit):
    """Something may not be shipped until the record is brought up to date."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"{problem}. Read the terms, meet them, and record that in {RECORD}.")


@dataclass(frozen=True)
class Review:
    """One package's entry. The record's opening comment explains the fields."""

    licence: str
    digest: str = ""
    texts: list[str] = field(default_factory=list)
    source: str = ""
    contains: dict[str, str] = field(default_factory=dict)

    def licences(self) -> set[str]:
        """Each licence and exception that the SPDX expressions name."""
        words = re.findall(r"[^\s()]+", " ".join([self.licence, *self.contains.values()]))
        return set(words) - {"AND", "OR", "WITH"}


def review_of(origin: str, name: str, ships_files: bool) -> Review:
    """`origin` is a table of the record. Without `ships_files`, the code is only compiled in."""
    record = tomllib.loads(RECORD.read_text())
    if name not in record[origin]:
        raise LicenceError(f"The {origin} package {name} has an unreviewed licence")
    review = Review(**record[origin][name])
    accepted = record["accepted"]
    if unknown := review.licences().difference(*accepted.values()):
        raise LicenceError(f"{name} is under {', '.join(sorted(unknown))}, which is not accepted")
    if ships_files and review.licences() & set(accepted["copyleft"]) and not review.source:
        raise LicenceError(f"{name} is under a copyleft licence, but has no `source`")
    return review


def check_texts(name: str, review: Review, texts: Iterable[Path]) -> None:
    """A new version of a package may come with new terms."""
    digest = hashlib.sha256(b"".join(sorted(text.read_bytes() for text in texts))).hexdigest()[:12]
    if digest != review.digest:
        raise LicenceError(
            f"The licence texts of {name} have the digest {digest}, not the reviewed one"
        )
