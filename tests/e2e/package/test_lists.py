"""Lists, as items with offsets and as Arrow columns, against plain Python."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

import fenc
from tests.e2e.harness import refused
from tests.e2e.models import with_table, written

CODES = {"a": 1, "b": 2, "c": 3}


def random_lists(seed, rows, choices="abcxy"):
    random = np.random.default_rng(seed)
    return [random.choice(list(choices), random.integers(7)).tolist() for _ in range(rows)]


def flat(lists, dtype=object, offsets_type=np.int64):
    items = np.array([item for each in lists for item in each], dtype)
    return {"X": items, "offsets": np.cumsum([0, *map(len, lists)]).astype(offsets_type)}


def codes_of(items):
    return [CODES.get(item, 0) for item in items]


def after_lookup(outputs, nodes, offsets="int64"):
    graph = written(f"""g (string[M] X, {offsets}[K] offsets) => ({outputs}) <int64 pad = {{-1}}> {{
        code = ai.onnx.ml.LabelEncoder(X)
        {nodes}
    }}""")
    return with_table(graph, "code", np.array(list(CODES), object), list(CODES.values()), [0])


def padded_model(attributes="", **options):
    nodes = f"Y = fenc.ListPad <length = 3 {attributes}> (code, offsets, pad)"
    return after_lookup("int64[N, 3] Y", nodes, **options)


def everything_model():
    return after_lookup(
        "int64[M] codes, int64[N] length, int64[N, 2] padded, float[N, 4] counts",
        """codes = fenc.List(code, offsets)
        length = fenc.ListLength(X, offsets)
        padded = fenc.ListPad <length = 2> (code, offsets, pad)
        counts = fenc.ListCount <depth = 4> (code, offsets)""",
    )


def everything_of(lists):
    codes = [codes_of(each) for each in lists]
    return {
        "codes": [code for each in codes for code in each],
        "length": [len(each) for each in lists],
        "padded": [[*each, -1, -1][:2] for each in codes],
        "counts": [[each.count(code) for code in range(4)] for each in codes],
    }


def listed(result):
    return {name: array.tolist() for name, array in result.items()}


@pytest.mark.parametrize("offsets", ["int32", "int64"])
@pytest.mark.parametrize("keep", ["first", "last"])
@pytest.mark.parametrize("side", ["after", "before"])
def test_keeping_and_padding(load, keep, side, offsets):
    model = load(padded_model(f', keep = "{keep}", side = "{side}"', offsets=offsets))
    lists = random_lists(1, 3000)
    kept = [codes_of(each[:3] if keep == "first" else each[-3:]) for each in lists]
    pads = [[-1] * (3 - len(each)) for each in kept]
    expected = [a + b if side == "after" else b + a for a, b in zip(kept, pads, strict=True)]
    assert model.run(flat(lists, offsets_type=offsets))["Y"].tolist() == expected


@pytest.mark.parametrize("lists", [random_lists(2, 2000), [[], []], [], [["a"] * 5000]], ids=len)
def test_every_operator(open_model, lists):
    assert listed(open_model(everything_model()).run(flat(lists))) == everything_of(lists)


def test_padding_is_not_an_unknown_key(serve):
    model = serve(padded_model(), unknown_keys="error")
    assert model.run(flat([["a"], [], ["b", "c"]]))["Y"].tolist() == [
        [1, -1, -1],
        [-1, -1, -1],
        [2, 3, -1],
    ]
    assert model.metric("fenc_lookup_keys_total") == 3
    assert model.metric("fenc_lookup_misses_total") == 0
    with refused("INVALID_ARGUMENT", "unknown", "zebra"):
        model.run(flat([["a", "zebra"]]))


def test_weighted_counts(load):
    model = load(
        written("""g (int64[M] X, int64[K] offsets, float[M] weights) => (float[N, 3] Y) {
            Y = fenc.ListCount <depth = 3> (X, offsets, weights)
        }""")
    )
    inputs = flat([[0, 2, 0], [], [1]], np.int64) | {"weights": np.float32([1, 2, 0.5, 4])}
    assert model.run(inputs)["Y"].tolist() == [[1.5, 0, 2], [0, 0, 0], [0, 4, 0]]


BAD_OFFSETS = [[1, 2, 3], [0, 2, 2], [0, 2, 4], [0, 3, 2, 3], [0, -1, 3], [0, 2**62, 3], [0], []]
READERS = {
    "List": ("float[M] Y", "fenc.List(X, offsets)"),
    "ListLength": ("int64[N] Y", "fenc.ListLength(X, offsets)"),
    "ListPad": ("float[N, 2] Y", "fenc.ListPad <length = 2> (X, offsets, pad)"),
    "ListCount": ("float[N, 2] Y", "fenc.ListCount <depth = 2> (codes, offsets)"),
    "ListPool": ("float[N] Y", "fenc.ListPool(X, offsets)"),
}


@pytest.mark.parametrize("operator", READERS)
def test_bad_offsets_are_refused(open_model, operator):
    output, node = READERS[operator]
    model = open_model(
        written(f"""g (float[M] X, int64[K] offsets) => ({output}) <float pad = {{0}}> {{
            codes = Cast <to = 7> (X)
            Y = {node}
        }}""")
    )
    items = np.ones(3, np.float32)
    for offsets in BAD_OFFSETS:
        with pytest.raises(fenc.InvalidInputError, match="offsets"):
            model.run({"X": items, "offsets": np.int64(offsets)})
    assert len(model.run({"X": items, "offsets": np.int64([0, 0, 1, 3])})["Y"]) == 3


@pytest.mark.parametrize("bad_sizes", [(), (1, 3)])
def test_requests_with_lists_merge_and_a_bad_one_fails_alone(serve, bad_sizes):
    model = serve(everything_model(), max_queue_delay="500ms")
    assert model.plan()["row_wise"]
    lists = [random_lists(rows, rows) for rows in range(7)] + [[[], []]]
    # Together, these two would make good offsets.
    bad = [{"X": np.array(["a"] * n, object), "offsets": np.int64([0, 2])} for n in bad_sizes]
    with ThreadPoolExecutor(10) as pool:
        failures = [pool.submit(model.run, request) for request in bad]
        replies = list(pool.map(model.run, map(flat, lists)))
    assert list(map(listed, replies)) == list(map(everything_of, lists))
    for failure in failures:
        with refused("INVALID_ARGUMENT", "offsets"):
            failure.result()
    (counts,) = model.server.client.get_inference_statistics(model.name).model_stats
    assert counts.inference_stats.success.count == 8
    assert bad_sizes or counts.execution_count < 8
    assert counts.inference_count == sum(map(len, lists))


LIST_TYPES = [
    pa.list_(pa.string()),
    pa.large_list(pa.large_string()),
    pa.list_(pa.dictionary(pa.int32(), pa.string())),
]


@pytest.mark.parametrize("kind", LIST_TYPES, ids=str)
def test_arrow_lists_in_and_out(open_model, kind):
    lists = random_lists(3, 70_000)
    lists[5] = None
    whole = pa.array([["b"], *lists], kind)
    cuts = [1, 3, 3, 50_000, len(whole)]
    column = pa.chunked_array([whole[start:end] for start, end in pairwise(cuts)])
    result = open_model(everything_model()).transform(pa.table({"X": column}))
    lists[5] = []
    expected = everything_of(lists)
    assert result["codes"].to_pylist() == list(map(codes_of, lists))
    assert result["length"].to_pylist() == expected["length"]
    assert result["padded_1"].to_pylist() == [row[1] for row in expected["padded"]]


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_the_lists_of_other_frames(load, library):
    frame = pytest.importorskip(library).DataFrame({"X": [["a", None, "c"], [], ["b"]]})
    result = pa.table(load(everything_model()).transform(frame, outputs=["codes"]))
    assert result["codes"].to_pylist() == [[1, 0, 3], [], [2]]


def test_weights_must_be_as_long_as_their_lists(load):
    model = load(
        written("""g (float[M] X, int64[K] offsets, float[M] weights) => (float[N] Y) {
            Y = fenc.ListPool(X, offsets, weights)
        }""")
    )
    good = pa.table({"X": [[1.0, 2.0], [3.0]], "weights": [[2.0, 1.0], [3.0]]})
    assert model.transform(good)["Y"].to_pylist() == [4, 9]
    with pytest.raises(fenc.InvalidInputError, match="weights"):
        model.transform(good.set_column(1, "weights", pa.array([[2.0], [1.0, 3.0]])))
    with pytest.raises(fenc.InvalidInputError, match="list"):
        model.transform(good.set_column(0, "X", pa.array([1.0, 2.0])))
