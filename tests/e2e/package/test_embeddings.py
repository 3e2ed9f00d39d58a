"""Tables of vectors and their pools, against NumPy and PyTorch."""

import io
import subprocess
import warnings
from itertools import pairwise

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fenc
from tests.e2e.harness import assert_mentions, assert_same_bits, steps_of
from tests.e2e.models import with_table, written
from tests.support.local_server import CLIENT

KEYS = 500
TYPES = {"int64": np.int64, "string": object}


def keys_of(numbers, kind):
    numbers = np.asarray(numbers, np.int64) * 1_000_003
    return numbers if kind == "int64" else np.array([f"item-{n}" for n in numbers], object)


def embedding_model(kind, vectors, inputs="", shape="M", then="Identity(rows)"):
    """The last vector is that of unknown keys."""
    element = "float16" if vectors.dtype == np.float16 else "float"
    graph = written(f"""g ({kind}[{shape}] X {inputs}) => ({element}[] Y) {{
        rows = fenc.Embedding(X)
        Y = {then}
    }}""")
    return with_table(graph, "rows", keys_of(range(KEYS), kind), vectors[:-1], vectors[-1])


def random_vectors(width, dtype=np.float32):
    """Eighths, so that a sum is exact in any order."""
    return (np.random.default_rng(width).integers(-40, 40, (KEYS + 1, width)) / 8).astype(dtype)


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("width", [1, 3, 8, 32, 130, 1028])
def test_each_key_gets_its_row(load, device, kind, dtype, width):
    vectors = random_vectors(width, dtype)
    model = load(embedding_model(kind, vectors))
    for count in (0, 1, 33, 5000):
        numbers = np.random.default_rng(count).integers(0, KEYS + 50, count)
        result = model.run({"X": keys_of(numbers, kind)})["Y"]
        assert_same_bits(result, vectors[np.minimum(numbers, KEYS)])
    assert steps_of(model.plan) == [("gather", device)]


def pooled(rows, mode):
    return getattr(np, mode)(rows, axis=0) if len(rows) else np.zeros(rows.shape[1])


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize(
    ("kind", "dtype", "width", "weighs", "kept"),
    [
        ("int64", np.float32, 32, False, ""),
        ("int64", np.float32, 5, True, ""),
        ("string", np.float32, 64, True, ', most = 3, keep = "last"'),
        ("string", np.float16, 8, False, ", most = 3"),
        ("int64", np.float16, 3, True, ""),
        ("int64", np.float32, 516, False, ""),
    ],
)
def test_lookup_gather_and_pool_are_one_step(load, device, mode, kind, dtype, width, weighs, kept):
    vectors, random = random_vectors(width, dtype), np.random.default_rng(5)
    extra = ", float[M] weights" if weighs else ""
    node = f'fenc.ListPool <mode = "{mode}" {kept}> (rows, offsets {", weights" * weighs})'
    model = load(embedding_model(kind, vectors, f", int64[K] offsets {extra}", then=node))
    offsets = np.cumsum([0, *random.choice([0, 1, 2, 7, 31, 32, 33, 100], 700)])
    numbers = random.integers(0, KEYS + 50, offsets[-1])
    weights = random.integers(-4, 5, len(numbers)).astype(np.float32)
    inputs = {"X": keys_of(numbers, kind), "offsets": offsets}
    result = model.run(inputs | ({"weights": weights} if weighs else {}))["Y"]
    rows = vectors[np.minimum(numbers, KEYS)].astype(np.float32)
    rows = rows * weights[:, None] if weighs else rows
    part = slice(None) if not kept else slice(-3, None) if "last" in kept else slice(3)
    expected = np.array([pooled(rows[a:b][part], mode) for a, b in pairwise(offsets)], dtype)
    np.testing.assert_array_equal(result, expected, strict=True)
    assert steps_of(model.plan) == [("pool", device)]


def test_a_matrix_of_keys_pools_each_row_and_counts_its_misses(serve):
    vectors = random_vectors(4)
    model = serve(embedding_model("int64", vectors, shape="N, 2", then="fenc.ListPool(rows)"))
    result = model(keys_of([1, 2, 3, KEYS], "int64").reshape(2, 2))
    assert_same_bits(result, vectors[[1, 3]] + vectors[[2, KEYS]])
    assert model.metric("fenc_lookup_misses_total") == 1


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("form", ["offsets", "last offset", "matrix", "weights"])
def test_pytorchs_embedding_bag(load, device, torch, mode, form):
    mode = "sum" if form == "weights" else mode
    bag = torch.nn.EmbeddingBag.from_pretrained(
        torch.from_numpy(random_vectors(6)), mode=mode, include_last_offset=form == "last offset"
    )

    def inputs_of(lengths):
        random = np.random.default_rng(len(lengths))
        offsets = np.cumsum([0, *lengths])
        inputs = {"ids": random.integers(0, KEYS, offsets[-1])}
        if form == "matrix":
            return {"ids": random.integers(0, KEYS, (len(lengths), 3))}
        inputs["offsets"] = offsets if form == "last offset" else offsets[:-1]
        if form == "weights":
            inputs["weights"] = random.integers(-3, 4, offsets[-1]).astype(np.float32)
        return inputs

    file, example = io.BytesIO(), inputs_of([2, 1, 2])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            bag,
            tuple(map(torch.from_numpy, example.values())),
            file,
            input_names=list(example),
            output_names=["Y"],
            dynamic_axes={name: {0: f"{name}_n"} for name in example},
            dynamo=False,
        )
    model = load(onnx.load_from_string(file.getvalue()))
    inputs = inputs_of([3, 0, 40, 1, 0] * 50)
    expected = bag(*map(torch.from_numpy, inputs.values())).numpy()
    np.testing.assert_allclose(model.run(inputs)["Y"], expected, rtol=1e-6)
    assert steps_of(model.plan) == [("pool", device)]
    inputs["ids"].flat[7] = KEYS + 1
    with pytest.raises(fenc.InvalidInputError, match="out of range"):
        model.run(inputs)


@pytest.fixture
def command(tmp_path):
    def run(line, fails=False):
        result = subprocess.run(
            [CLIENT, *line.split()], cwd=tmp_path, capture_output=True, text=True, timeout=60
        )
        assert (result.returncode != 0) == fails, result.stderr
        return result.stdout + result.stderr

    return run


@pytest.mark.parametrize(
    "source",
    [
        "keys.csv --vectors rows.npy",
        "keys.csv --vectors columns_first.npy",
        "rows.parquet --value listed",
        "rows.parquet --value fixed",
    ],
)
def test_the_command_makes_and_updates_a_table_of_vectors(command, tmp_path, source):
    def write(keys, rows):
        (tmp_path / "keys.csv").write_text("".join(f"{key}\n" for key in ["item", *keys]))
        np.save(tmp_path / "rows.npy", np.float32(rows))
        np.save(tmp_path / "columns_first.npy", np.asfortranarray(rows, np.float32))
        fixed = pa.array(rows, pa.list_(pa.float32(), len(rows[0])))
        table = {"item": keys, "listed": pa.array(rows, pa.list_(pa.float64())), "fixed": fixed}
        pq.write_table(pa.table(table), tmp_path / "rows.parquet")

    def rows_of(*keys):
        (rows,) = fenc.load(tmp_path / "items", "cpu").run({"item": list(keys)}).values()
        return rows.tolist()

    write(["a", "b", "c"], [[1, 2], [3, 4], [5, 6]])
    command(f"table {source} --key item --default 9,8 -o items")
    assert rows_of("c", "x", "a") == [[5, 6], [9, 8], [1, 2]]
    write(["x", "a"], [[7, 7], [0, 1]])
    command(f"update items --set {source} --key item")
    assert rows_of("c", "x", "a", "y") == [[5, 6], [7, 7], [0, 1], [9, 8]]
    write(["x"], [[1, 2, 3]])
    assert_mentions(command(f"update items --set {source} --key item", True), "3 numbers", "2")


def test_the_command_pools_and_halves(command, tmp_path):
    (tmp_path / "keys.csv").write_text("item\n10\n20\n")
    np.save(tmp_path / "rows.npy", np.float32([[1, 2], [3, 8]]))
    command("table keys.csv --key item --vectors rows.npy --pool mean --value-type half -o items")
    result = fenc.load(tmp_path / "items", "cpu").transform(pa.table({"item": [[10, 20], [], [5]]}))
    assert [column.to_pylist() for column in result.columns] == [[2, 0, 0], [5, 0, 0]]
    assert result.schema.types == [pa.float16()] * 2


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (np.ones((3, 2), "f4"), ["3", "2"]),
        (np.ones(2, "f4"), ["[2]"]),
        (np.full((2, 1), 1e9), ["FP16"]),
    ],
)
def test_the_command_refuses_vectors_that_do_not_fit(command, tmp_path, rows, words):
    (tmp_path / "keys.csv").write_text("item\n10\n20\n")
    np.save(tmp_path / "rows.npy", rows)
    line = "table keys.csv --key item --vectors rows.npy --value-type half -o items"
    assert_mentions(command(line, fails=True), *words)
    assert not (tmp_path / "items/model.onnx").exists()
