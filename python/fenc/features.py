"""The features that `fenc.fit` takes.

Each reads a column by its name. Vocabulary, Hash, Log, Standardize, QuantileBins and Embedding also
take a column of lists, and then give a list for each row.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Literal

from fenc.errors import InvalidInputError

Keep = Literal["first", "last"]
Mode = Literal["sum", "mean", "max"]


def _check_counts(feature: object, **least: int) -> None:
    for name, lowest in least.items():
        value = getattr(feature, name)
        if value is None and name in ("max_size", "most"):
            continue
        if not isinstance(value, Integral) or not lowest <= int(value) < 2**63:
            raise InvalidInputError(
                f"{type(feature).__name__}: {name} is {value!r}; expected an integer from {lowest}"
            )


def _check_choice(feature: object, name: str, *choices: str | None) -> None:
    if (value := getattr(feature, name)) not in choices:
        raise InvalidInputError(
            f"{type(feature).__name__}: {name} is {value!r}; expected one of {choices}"
        )


@dataclass(frozen=True)
class Vocabulary:
    """A code for each key that is seen `min_count` times, up to `max_size` keys.

    Unknown keys and nulls are hashed into the codes below `unknown_buckets`; with no buckets they
    get -1. The known keys follow, the commonest first, and ties in the keys' own order.
    """

    column: str
    _: KW_ONLY
    min_count: int = 1
    max_size: int | None = None
    unknown_buckets: int = 1

    def __post_init__(self) -> None:
        _check_counts(self, min_count=1, max_size=1, unknown_buckets=0)


@dataclass(frozen=True)
class Hash:
    """The bucket of a text, or of an integer's decimal text, as Keras's Hashing gives it."""

    column: str
    buckets: int

    def __post_init__(self) -> None:
        _check_counts(self, buckets=1)


@dataclass(frozen=True)
class Cross:
    """A bucket for each combination of several columns' keys."""

    columns: Sequence[str]
    buckets: int

    def __post_init__(self) -> None:
        _check_counts(self, buckets=1)
        if isinstance(self.columns, str) or len(self.columns) < 2:
            raise InvalidInputError(f"Cross: columns is {self.columns!r}; list two or more")


@dataclass(frozen=True)
class Log:
    """log(1 + x), and for a negative x, -log(1 - x). A null gives NaN."""

    column: str


@dataclass(frozen=True)
class Standardize:
    """Less its mean, and divided by its standard deviation. A null gives 0."""

    source: str | Log


@dataclass(frozen=True)
class QuantileBins:
    """Which of up to `bins` equally full bins a number is in, from 0. A null gives `bins`."""

    column: str
    bins: int

    def __post_init__(self) -> None:
        _check_counts(self, bins=2)


Item = Vocabulary | Hash | Log | Standardize | QuantileBins


@dataclass(frozen=True)
class List:
    """Exactly `length` items of each list: its first or its last, with padding after or before.

    The padding is by default -1 for codes, and 0 for numbers.
    """

    source: str | Item
    length: int
    _: KW_ONLY
    keep: Keep = "first"
    side: Literal["after", "before"] = "after"
    padding: float | None = None

    def __post_init__(self) -> None:
        _check_counts(self, length=1)
        _check_choice(self, "keep", "first", "last")
        _check_choice(self, "side", "after", "before")


@dataclass(frozen=True)
class Length:
    """How many items each list has."""

    column: str


@dataclass(frozen=True)
class Counts:
    """How often each code is in each list: a column for every code that there can be."""

    source: Vocabulary | Hash
    _: KW_ONLY
    weights: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.source, Hash) and getattr(self.source, "max_size", None) is None:
            raise InvalidInputError("Counts: it takes a Hash, or a Vocabulary with a max_size")


@dataclass(frozen=True, eq=False)
class Embedding:
    """The vector of each key: a row of `vectors`, which are FP16 if given so and otherwise FP32.

    With a column, `keys` lists each row's key, and `unknown` is the vector of all others, or one
    number for all its elements. With a Hash, there is a row for each bucket.
    """

    source: str | Hash
    vectors: Any
    _: KW_ONLY
    keys: Any = None
    unknown: Any = 0.0

    def __post_init__(self) -> None:
        if not isinstance(self.source, str if self.keys is not None else Hash):
            raise InvalidInputError("Embedding: it takes a column and keys=, or else a Hash")


@dataclass(frozen=True)
class Pool:
    """The sum, mean or maximum of each list's numbers or vectors. An empty list gives zeros.

    `weights` is a column of lists with a factor for each item. With `most`, only that many of the
    first or the last items count.
    """

    source: str | Log | Standardize | Embedding
    mode: Mode = "sum"
    _: KW_ONLY
    weights: str | None = None
    most: int | None = None
    keep: Keep = "first"

    def __post_init__(self) -> None:
        _check_counts(self, most=1)
        _check_choice(self, "mode", "sum", "mean", "max")
        _check_choice(self, "keep", "first", "last")


Feature = Item | Cross | List | Length | Counts | Embedding | Pool
