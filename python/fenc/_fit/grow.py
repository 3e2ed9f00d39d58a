"""Adds the keys of new data to a fitted model's vocabularies."""

import json
import os
from dataclasses import asdict
from typing import Any

import numpy as np
import onnx
import pyarrow as pa

from fenc import _native, _updates
from fenc._fit import sources
from fenc._fit.counting import Counts, item_type, open_counts
from fenc._fit.outline import Need
from fenc.errors import InvalidInputError, ModelChangedError
from fenc.features import Vocabulary

# In a model's metadata: the arguments of each Vocabulary, by its table's name.
VOCABULARIES_KEY = "fenc.vocabularies"
_TRIES = 100


def describe(vocabularies: dict[Vocabulary, str]) -> str:
    return json.dumps({name: asdict(each) for each, name in vocabularies.items()}, default=int)


def _vocabularies_of(file: str) -> dict[str, Vocabulary]:
    for entry in onnx.load(file, "protobuf", load_external_data=False).metadata_props:
        if entry.key == VOCABULARIES_KEY and (stored := json.loads(entry.value)):
            return {name: Vocabulary(**arguments) for name, arguments in stored.items()}
    raise InvalidInputError(f"{file} has no vocabulary from fenc.fit; use fenc.update")


def _additions(
    name: str, vocabulary: Vocabulary, counts: Counts, old: pa.Array, highest: int | None
) -> _updates.Changes:
    first = max(vocabulary.unknown_buckets, 0 if highest is None else highest + 1)
    size = vocabulary.max_size
    room = None if size is None else max(vocabulary.unknown_buckets + size - first, 0)
    keys = counts.commonest(vocabulary.column, vocabulary.min_count, room, but_not=old)["key"]
    return _updates.Changes(name, (keys, np.arange(first, first + len(keys))))


def _as_arrow(keys: Any, datatype: str) -> pa.Array:
    if datatype == "BYTES":
        return pa.array(keys, pa.large_binary())
    return pa.array(keys.view(np.uint64) if datatype == "UINT64" else keys)


def grow(
    path: str | os.PathLike[str], data: Any, threads: int | None
) -> tuple[int, dict[str, int]]:
    writer = _native.UpdateWriter(os.fsencode(path))
    vocabularies = _vocabularies_of(os.fsdecode(writer.file))
    columns = list(dict.fromkeys(each.column for each in vocabularies.values()))
    key_types = {name: writer.table(name)[1] for name in vocabularies}
    with open_counts([Need("keys", column) for column in columns], threads) as counts:
        # As a part of the data, a frame may have a column of nulls in any type.
        parts = [data] if sources.is_frame(data) else data
        schema = sources.count(parts, columns, counts, threads)
        for name, each in vocabularies.items():
            kind = item_type(schema.field(each.column).type)
            if kind != pa.null() and (kind == pa.binary()) != (key_types[name] == "BYTES"):
                raise InvalidInputError(
                    f"column {each.column!r} holds {'text' if kind == pa.binary() else 'numbers'},"
                    f" but the keys of {name!r} are {key_types[name]}; cast it as before"
                )
        counts.keep()
        # Another writer may give the same codes to other keys meanwhile. Then this starts again.
        for _ in range(_TRIES):
            last_id, last_number, tables = writer.read(list(vocabularies))
            changes = [
                _additions(name, each, counts, _as_arrow(keys, key_types[name]), highest)
                for (name, each), (keys, highest) in zip(vocabularies.items(), tables, strict=True)
            ]
            added = {
                name: len(each.set[0])
                for name, each in zip(vocabularies, changes, strict=True)
                if each.set
            }
            if not any(added.values()):
                return last_number, added
            try:
                wanted = [each for each in changes if added[each.table or ""]]
                return _updates.write(writer, wanted, last_id), added
            except ModelChangedError:
                continue
    raise ModelChangedError(f"{path} was updated by others throughout; try again")
