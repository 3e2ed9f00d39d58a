"""What a set of features reads, and what must be counted for them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from fenc import features as f
from fenc._fit import Features
from fenc.errors import InvalidInputError


class Need(NamedTuple):
    """A weighted list of one column's values."""

    # "keys" and "numbers" have each distinct value with its count. The other two have a few points
    # with the same mean and variance as the numbers, or their Log.
    kind: Literal["keys", "numbers", "moments", "log_moments"]
    column: str


def need_of(feature: object) -> Need | None:
    if isinstance(feature, f.Vocabulary):
        return Need("keys", feature.column)
    if isinstance(feature, f.QuantileBins):
        return Need("numbers", feature.column)
    if not isinstance(feature, f.Standardize):
        return None
    source = feature.source
    return (
        Need("moments", source) if isinstance(source, str) else Need("log_moments", source.column)
    )


def members_of(features: Features) -> Iterator[tuple[str, f.Feature]]:
    for name, given in features.items():
        yield from given.items() if isinstance(given, Mapping) else [(name, given)]


_SOURCES = {
    f.Standardize: (str, f.Log),
    f.List: (str, *get_args(f.Item)),
    f.Counts: (f.Vocabulary, f.Hash),
    f.Embedding: (str, f.Hash),
    f.Pool: (str, f.Log, f.Standardize, f.Embedding),
}


@dataclass
class Outline:
    columns: dict[str, None] = field(default_factory=dict)  # In the order that they are first read.
    keys: set[str] = field(default_factory=set)
    numbers: set[str] = field(default_factory=set)
    needs: dict[Need, None] = field(default_factory=dict)
    # Each under the name of the first feature that has it, which its table takes.
    vocabularies: dict[f.Vocabulary, str] = field(default_factory=dict)
    weighted: dict[str, str] = field(default_factory=dict)  # The lists that each of weights is for.

    @classmethod
    def of(cls, features: Features) -> "Outline":
        if not isinstance(features, Mapping) or not features:
            raise InvalidInputError("features must be a dict, from each name to its feature")
        outline, names = cls(), set()
        for name, feature in members_of(features):
            if not isinstance(name, str) or not name or name in names:
                raise InvalidInputError(f"the name {name!r} is empty, not text, or used twice")
            if not isinstance(feature, f.Feature):
                raise InvalidInputError(f"feature {name!r} is {feature!r}; see fenc.features")
            names.add(name)
            outline._add(name, feature)
        return outline

    def _read(self, column: str, *uses: set[str]) -> str:
        if not isinstance(column, str):
            raise InvalidInputError(f"a column goes by its name, not by {column!r}")
        self.columns[column] = None
        for use in uses:
            use.add(column)
        return column

    def _add(self, name: str, feature: f.Feature) -> str:
        """Gives the first column that it reads."""
        source = getattr(feature, "source", "")
        if not isinstance(source, _SOURCES.get(type(feature), str)):
            raise InvalidInputError(
                f"feature {name!r}: {type(feature).__name__} cannot take {type(source).__name__}"
            )
        if need := need_of(feature):
            self.needs[need] = None
        if isinstance(feature, f.Vocabulary):
            self.vocabularies.setdefault(feature, name)
        if isinstance(feature, f.Cross):
            return [self._read(column, self.keys) for column in feature.columns][0]  # noqa: RUF015
        if isinstance(feature, f.Length):
            return self._read(feature.column)
        if isinstance(feature, f.Vocabulary | f.Hash):
            return self._read(feature.column, self.keys)
        if isinstance(feature, f.Log | f.QuantileBins):
            return self._read(feature.column, self.numbers)
        if isinstance(feature.source, str):
            use = self.keys if isinstance(feature, f.Embedding) else self.numbers
            column = self._read(feature.source, use)
        else:
            column = self._add(name, feature.source)
        weights = getattr(feature, "weights", None)
        if weights is not None and weights != column:
            self.weighted[self._read(weights, self.numbers)] = column
        return column
