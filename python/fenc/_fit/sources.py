"""Gives any kind of data to a Counts.

DuckDB reads a frame or Parquet files by itself. Anything else comes in parts, which are counted
where they are: on Spark's or Ray's workers, or here, one after another.
"""

import glob
import os
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from fenc._fit.counting import Counts, is_list, item_type, open_counts
from fenc._fit.outline import Need
from fenc._frames import check_present, open_frame
from fenc.errors import InvalidInputError, NotFoundError

# A summary has a row for the part's schema, and then rows for the needs.
_SUMMARY = pa.schema([("need", pa.int32()), ("table", pa.binary())])
_SCHEMA_ROW = -1
# Small frames are joined up to this many rows, as each count has a fixed cost.
_PART_ROWS = 1 << 20
_ADVICE = "correct the features"


def _table_of(frame: Any, columns: list[str]) -> pa.Table:
    opened = open_frame(frame)
    check_present(list(columns), opened, _ADVICE)
    arrays = [
        pa.chunked_array(array) if not isinstance(array, pa.Array) else array
        for array in opened.columns(list(columns))
    ]
    return pa.table(arrays, columns)


def _without_empty_types(table: pa.Table) -> pa.Table:
    """pandas gives a column of nothing but nulls any type, which says nothing of other data."""
    for i, column in enumerate(table.columns):
        if pc.all(pc.is_null(column, nan_is_null=True), min_count=0).as_py():
            table = table.set_column(i, table.column_names[i], pa.nulls(len(column)))
    return table


def _plain(schema: pa.Schema, columns: list[str]) -> pa.Schema:
    kinds = [schema.field(column).type for column in columns]
    items = [pa.list_(item_type(kind)) if is_list(kind) else item_type(kind) for kind in kinds]
    return pa.schema(zip(columns, items, strict=True))


def _joined(frames: Iterable[Any], columns: list[str]) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    rows = 0
    for frame in frames:
        table = _table_of(frame, columns)
        if waiting and (rows >= _PART_ROWS or table.schema != waiting[0].schema):
            yield pa.concat_tables(waiting)
            waiting, rows = [], 0
        waiting.append(table)
        rows += table.num_rows
    if waiting:
        yield pa.concat_tables(waiting)


def _row(need: int, table: pa.Table) -> pa.RecordBatch:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return pa.record_batch([[need], [sink.getvalue().to_pybytes()]], _SUMMARY)


def _summarise(
    needs: list[Need], columns: list[str], threads: int | None, frames: Iterable[Any]
) -> Iterator[pa.RecordBatch]:
    with open_counts(needs, threads) as counts:
        for table in map(_without_empty_types, _joined(frames, columns)):
            yield _row(_SCHEMA_ROW, _plain(table.schema, columns).empty_table())
            counts.take_table(table)
            yield from (_row(need, part) for need, part in counts.parts())


def _summarise_block(needs: list[Need], columns: list[str], block: pa.Table) -> pa.Table:
    return pa.Table.from_batches(_summarise(needs, columns, 1, [block]), _SUMMARY)


def _summarise_partition(
    needs: list[Need], columns: list[str], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    return _summarise(needs, columns, 1, (batch.rename_columns(columns) for batch in batches))


def _check_names(columns: list[str], names: Iterable[str]) -> None:
    check_present(list(columns), open_frame(pa.table({name: [] for name in names})), _ADVICE)


def _summaries(
    data: Any, needs: list[Need], columns: list[str], threads: int | None
) -> Iterable[tuple[int, bytes]]:
    if hasattr(data, "mapInArrow"):
        from fenc.spark import select_plainly

        _check_names(columns, data.columns)
        summarise = partial(_summarise_partition, needs, columns)
        rows = select_plainly(data, columns).mapInArrow(summarise, "need int, table binary")
        return ((row[0], row[1]) for row in rows.toLocalIterator(prefetchPartitions=True))
    if hasattr(data, "map_batches") and hasattr(data, "select_columns"):
        blocks = data.select_columns(columns).map_batches(
            lambda block: _summarise_block(needs, columns, block),
            batch_format="pyarrow",
            batch_size=None,
        )
        return ((row["need"], row["table"]) for row in blocks.iter_rows())
    if hasattr(data, "scanner"):  # An Arrow dataset.
        _check_names(columns, data.schema.names)
        data = data.to_batches(columns=columns)
    if not isinstance(data, Iterable) or isinstance(data, dict):
        raise TypeError(f"fit takes frames, Parquet files or a dataset, not {type(data).__name__}")
    return (
        (row[0][0].as_py(), row[1][0].as_buffer())
        for row in _summarise(needs, columns, threads, data)
    )


def _united(schemas: list[pa.Schema]) -> pa.Schema:
    try:
        return pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise InvalidInputError(f"the parts of the data differ: {error}") from None


def _merge(summaries: Iterable[tuple[int, bytes]], counts: Counts) -> pa.Schema:
    schema = None
    for need, stream in summaries:
        table = pa.ipc.open_stream(stream).read_all()
        if need != _SCHEMA_ROW:
            counts.merge(need, table)
            continue
        schema = _united([table.schema if schema is None else schema, table.schema])
    if schema is None:
        raise InvalidInputError("the data has no frames")
    return schema


def _fragments(path: Path) -> list[Any]:
    """As pyarrow finds them, so without those that Spark names with a dot or an underscore."""
    # A name that is there is no pattern, whatever its characters.
    found = [str(path)] if path.exists() else sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
    fragments = [part for name in found for part in ds.dataset(name).get_fragments()]
    if not fragments:
        raise NotFoundError(f"there is no Parquet file at {path}")
    return fragments


def _take_parquet(paths: list[Any], columns: list[str], counts: Counts) -> pa.Schema:
    try:
        fragments = [part for path in paths for part in _fragments(Path(path))]
        schemas = [part.physical_schema for part in fragments]
        # DuckDB would turn numbers into text, to suit another file.
        _united([_plain(each, [c for c in columns if c in each.names]) for each in schemas])
        # A folder that is called NAME=VALUE gives its files a column.
        is_partitioned = any(all(c not in each.names for each in schemas) for c in columns)
        relation = counts.connection.read_parquet(
            [glob.escape(part.path) for part in fragments],
            union_by_name=True,
            hive_partitioning=is_partitioned,
        )
        schema = pa.table(relation.limit(0)).schema
    except (duckdb.Error, pa.ArrowException) as error:
        raise InvalidInputError(f"cannot read the data as Parquet: {error}") from None
    _check_names(columns, schema.names)
    counts.take(relation, schema)
    return _plain(schema, columns)


def is_frame(data: Any) -> bool:
    kinds = [getattr(sys.modules.get(name), "DataFrame", pa.Table) for name in ("pandas", "polars")]
    return isinstance(data, (pa.Table, pa.RecordBatch, *kinds))


def count(data: Any, columns: list[str], counts: Counts, threads: int | None) -> pa.Schema:
    """Gives the columns' types, each as `item_type` has it, or a list of that."""
    paths = data if isinstance(data, list | tuple) else [data]
    if paths and all(isinstance(path, str | os.PathLike) for path in paths):
        return _take_parquet(list(paths), columns, counts)
    if not is_frame(data):
        return _merge(_summaries(data, counts.needs, columns, threads), counts)
    table = _table_of(data, columns)
    counts.take_table(table)
    return _plain(table.schema, columns)
