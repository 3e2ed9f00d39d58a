"""Counts with DuckDB, which goes to the disk once its tables outgrow memory.

Every need comes to a list of keys and weights. Such lists add up, so parts of the data can be
counted anywhere, and the result does not depend on how it was cut.
"""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from fenc._fit.outline import Need
from fenc._onnx import NULL_INTEGER, Array
from fenc.errors import InvalidInputError, ResourceError

# The key that stands for a null, by item_type. No vocabulary has it, so its codes never change.
NULL_KEYS: dict[pa.DataType, str | int] = {
    pa.binary(): "",
    pa.int64(): NULL_INTEGER,
    pa.uint64(): 2**63 - 1,
}


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def item_type(kind: pa.DataType) -> pa.DataType:
    """Of a column's values, or of its lists' items, in one of the few types that models take."""
    kind = kind.value_type if is_list(kind) else kind
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if "string" in str(kind).split("<")[0] or "binary" in str(kind).split("<")[0]:
        return pa.binary()
    if (pa.types.is_integer(kind) and kind != pa.uint64()) or kind == pa.bool_():
        return pa.int64()
    return pa.float32() if kind == pa.float16() else kind


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _counting_query(need: Need, column: str, kind: pa.DataType) -> str | None:
    """Over a view called `data`. Nothing for a column of nulls."""
    items = item_type(kind)
    is_number = pa.types.is_integer(items) or pa.types.is_floating(items)
    if items == pa.null():
        return None
    if not is_number and (items != pa.binary() or need.kind != "keys"):
        wanted = "text or integers" if need.kind == "keys" else "numbers"
        raise InvalidInputError(f"column {need.column!r} holds {kind}, not {wanted}; cast it")
    values = f"(SELECT {'unnest' if is_list(kind) else ''}({_quoted(column)}) AS x FROM data)"
    if need.kind.endswith("moments"):
        y = (
            "sign(x::DOUBLE) * ln(1 + abs(x::DOUBLE))"
            if need.kind == "log_moments"
            else "x::DOUBLE"
        )
        return (
            "SELECT unnest([mean - deviation, mean + deviation]) AS key, n AS weight FROM ("
            "SELECT avg(y) AS mean, stddev_pop(y) AS deviation, count(*) AS n"
            f" FROM (SELECT {y} AS y FROM {values}) WHERE isfinite(y)) WHERE n > 0"
        )
    key = "x"
    if need.kind == "numbers":
        key, known = "x::DOUBLE", "NOT isnan(x::DOUBLE)"
    elif pa.types.is_floating(items):  # pandas keeps integers so once one is missing.
        exact = 2**24 if items == pa.float32() else 2**53
        key = (
            f"CASE WHEN x = trunc(x) AND abs(x) < {exact} THEN x::BIGINT ELSE error('its key ' || x"
            " || ' is a fraction, or a float that may have lost digits; use integers or text') END"
        )
        known = "NOT isnan(x)"
    elif items == pa.binary():
        known = "x <> ''"
    else:
        key = "x::BIGINT" if items == pa.int64() else "x"
        known = f"x::HUGEINT <> {NULL_KEYS[items]}"
    return f"SELECT {key} AS key, count(*) AS weight FROM {values} GROUP BY x HAVING {known}"


class Counts:
    """Either `take` all the data at once, or `add` each part of it, or `merge` what others have."""

    def __init__(self, connection: Any, needs: Iterable[Need]) -> None:
        self.connection = connection
        self.needs = list(needs)
        self._queries: dict[Need, str] = {}

    def take(self, relation: Any, schema: pa.Schema) -> None:
        """Its columns are read only when asked about. `schema` has the names that they go by."""
        relation.create_view("data", replace=True)
        for need in self.needs:
            place = schema.get_field_index(need.column)
            query = _counting_query(need, relation.columns[place], schema.field(place).type)
            self._queries.pop(need, None)
            if query is not None:
                self._queries[need] = query

    def take_table(self, table: pa.Table) -> None:
        # DuckDB would not tell names apart by their case, and it has no FP16.
        columns = [
            column.cast(pa.list_(pa.float32()) if is_list(column.type) else pa.float32())
            if "halffloat" in str(column.type)
            else column
            for column in table.columns
        ]
        numbered = pa.table(columns, [f"c{i}" for i in range(len(columns))])
        self.take(self.connection.from_arrow(numbered), table.schema)

    def parts(self) -> Iterator[tuple[int, pa.Table]]:
        """All that it has, with each need's position, for another to merge."""
        for need, query in self._queries.items():
            part = self._fetch(need, query)
            if item_type(part["key"].type) == pa.binary():
                part = part.set_column(0, "key", part["key"].cast(pa.large_binary()))
            yield self.needs.index(need), part

    def merge(self, position: int, part: pa.Table) -> None:
        need, name = self.needs[position], f"parts_{position}"
        relation = self.connection.from_arrow(part)
        with _explained(need):
            relation.insert_into(name) if need in self._queries else relation.create(name)
        self._queries[need] = f"SELECT key, sum(weight)::BIGINT AS weight FROM {name} GROUP BY key"

    def keep(self) -> None:
        """Counts now, so that asking again does not read the data again."""
        for position, (need, query) in enumerate(self._queries.items()):
            with _explained(need):
                self.connection.execute(f"CREATE TABLE kept_{position} AS {query}")
            self._queries[need] = f"FROM kept_{position}"

    def commonest(
        self, column: str, min_count: int, most: int | None, but_not: pa.Array | None = None
    ) -> pa.Table:
        """Keys and their weights, the heaviest first."""
        need = Need("keys", column)
        if need not in self._queries:
            return pa.table({"key": pa.nulls(0), "weight": pa.array([], pa.int64())})
        query = f"FROM ({self._queries[need]}) WHERE weight >= {min_count:d}"
        if but_not is not None:
            self.connection.from_arrow(pa.table({"old": but_not})).create_view(
                "known", replace=True
            )
            is_text = self.connection.sql(query).types[0] == "VARCHAR"
            query += f" AND {'encode(key)' if is_text else 'key'} NOT IN (SELECT old FROM known)"
        limit = "" if most is None else f" LIMIT {most:d}"
        return self._fetch(need, f"{query} ORDER BY weight DESC, key{limit}")

    def mean_and_deviation(self, need: Need) -> tuple[float, float]:
        points = self._fetch_numbers(need, "{}")
        keys, weights = points["key"].to_numpy(), points["weight"].to_numpy()
        mean = keys[0] + np.average(keys - keys[0], weights=weights)  # Exact for a constant.
        return float(mean), float(np.sqrt(np.average((keys - mean) ** 2, weights=weights)))

    def edges(self, column: str, bins: int) -> Array:
        """The numbers that are 1 / bins, 2 / bins and so on of the way through the sorted column.

        Nothing is below the least, so the next number takes its place: a column that is mostly 0
        gets a bin of zeros.
        """
        ranked = (
            "SELECT key, sum(weight) OVER (ORDER BY key) AS up_to, up_to - weight AS below,"
            " sum(weight) OVER () AS n, row_number() OVER (ORDER BY key) AS place"
            " FROM (SELECT key, sum(weight) AS weight FROM ({}) GROUP BY key)"
        )
        query = (
            f"SELECT key FROM ({ranked}) WHERE place = 1 OR (place = 2 AND below > n // {bins:d})"
            f" OR (below * {bins:d} + n - 1) // n < (up_to * {bins:d} + n - 1) // n ORDER BY key"
        )
        return np.asarray(self._fetch_numbers(Need("numbers", column), query)["key"])[1:]

    def _fetch_numbers(self, need: Need, around: str) -> pa.Table:
        query = self._queries.get(need)
        found = None if query is None else self._fetch(need, around.format(query))
        if found is None or found.num_rows == 0:
            raise InvalidInputError(f"column {need.column!r} has no numbers to fit to")
        return found

    def _fetch(self, need: Need, query: str) -> pa.Table:
        with _explained(need):
            return pa.table(self.connection.sql(query))


@contextmanager
def _explained(need: Need) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        kind = ResourceError if "Out of Memory" in str(error) else InvalidInputError
        raise kind(f"column {need.column!r}: {error}") from None


@contextmanager
def open_counts(needs: Iterable[Need], threads: int | None) -> Iterator[Counts]:
    with tempfile.TemporaryDirectory(prefix="fenc-") as scratch:
        settings: dict[str, Any] = {
            "temp_directory": scratch,
            "preserve_insertion_order": False,
            "arrow_large_buffer_size": True,
            "autoinstall_known_extensions": False,
        }
        with duckdb.connect(config=settings | ({"threads": threads} if threads else {})) as opened:
            opened.execute("SET enable_progress_bar = false")
            yield Counts(opened, needs)
