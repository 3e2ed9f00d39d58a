"""Vectors by their keys, one by one and pooled, with everything in the GPU's memory."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import torch

import fenc
from bench.common.tables import DISTRIBUTIONS, Array, Table, make_queries, make_table
from bench.common.timing import Comparison, Work, take_turns
from bench.recommender.text_keys import waited_for
from fenc import features

KEYS, WIDTH, QUERIES = 10_000_000, 32, 2**23
BAGS, LONGEST_BAG = 2**18, 40


def _table(random: np.random.Generator, width: int) -> tuple[Table, Array, features.Embedding]:
    """The vectors end with a row of zeros, which position -1 names."""
    table = make_table("random", KEYS, random)
    vectors = random.random((KEYS + 1, width), np.float32)
    vectors[-1] = 0
    return table, vectors, features.Embedding("x", vectors[:-1], keys=table.keys)


def _calls(work: Callable[[], object]) -> Work:
    return waited_for(lambda _: work())


def rows(seconds: float) -> Iterator[Comparison]:
    random = np.random.default_rng(0)
    table, vectors, embedding = _table(random, WIDTH)
    model = fenc.fit({"y": embedding}, pa.table({"x": [0]}), "cuda")
    queries, positions = make_queries(table, "uniform", QUERIES, random)
    inputs = {"x": torch.from_numpy(queries).cuda()}
    result = model.run(inputs)["y"]
    np.testing.assert_array_equal(result[::97].cpu(), vectors[positions[::97]])
    weights, ids = torch.from_numpy(vectors).cuda(), torch.from_numpy(positions % (KEYS + 1)).cuda()
    ways = {
        "fenc": _calls(partial(model.run, inputs)),
        "a copy of its output": _calls(partial(torch.empty_like(result).copy_, result)),
        "embedding, with no lookup": _calls(partial(torch.nn.functional.embedding, ids, weights)),
    }
    times = take_turns(ways, seconds / 4)
    ours = times.pop("fenc")
    for (name, theirs), target in zip(times.items(), (0.7, None), strict=True):
        yield Comparison(f"{QUERIES:,} rows of {WIDTH} floats", ours, name, theirs, target)


def pools(seconds: float) -> Iterator[Comparison]:
    random = np.random.default_rng(0)
    for width in (WIDTH, 4 * WIDTH):
        table, vectors, embedding = _table(random, width)
        model = fenc.fit({"y": features.Pool(embedding)}, pa.table({"x": [[0]]}), "cuda")
        weights = torch.from_numpy(vectors).cuda()
        ends = np.cumsum(np.append(0, random.integers(0, LONGEST_BAG + 1, BAGS)))
        offsets = torch.from_numpy(ends).cuda()
        for distribution in DISTRIBUTIONS:
            queries, positions = make_queries(table, distribution, ends[-1], random)
            ours = partial(model.run, {"x": torch.from_numpy(queries).cuda(), "x_offsets": offsets})
            theirs = partial(
                torch.nn.functional.embedding_bag,
                *(torch.from_numpy(positions % (KEYS + 1)).cuda(), weights, offsets),
                mode="sum",
                include_last_offset=True,
            )
            torch.testing.assert_close(ours()["y"], theirs())
            times = take_turns({"fenc": _calls(ours), "peer": _calls(theirs)}, seconds / 4)
            case = f"{BAGS:,} sums of 0 to {LONGEST_BAG} rows of {width} floats, {distribution}"
            yield Comparison(case, times["fenc"], "embedding_bag, with no lookup", times["peer"], 1)
