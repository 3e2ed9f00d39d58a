"""fenc.fit and fenc.refit, against pandas and NumPy."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

import fenc
from fenc import features as f
from tests.e2e.harness import assert_mentions, import_package

ROWS = 3000


def random_table(seed=0, rows=ROWS):
    random = np.random.default_rng(seed)
    return pa.table(
        {
            "city": pa.array(
                [f"c{n}" for n in random.zipf(1.5, rows)], mask=random.random(rows) < 0.05
            ),
            "user": pa.array(
                random.zipf(1.3, rows) % 2**20 + 2**60, mask=random.random(rows) < 0.05
            ),
            "price": pa.array(random.lognormal(size=rows) - 1, mask=random.random(rows) < 0.1),
            "tags": [[f"t{n}" for n in random.zipf(2, random.integers(5))] for _ in range(rows)],
        }
    )


FEATURES = {
    "city_code": f.Vocabulary("city", min_count=2, unknown_buckets=3),
    "user_code": f.Vocabulary("user", max_size=50),
    "scaled": f.Standardize(f.Log("price")),
    "bin": f.QuantileBins("price", 10),
    "last_tags": f.List(f.Vocabulary("tags"), 2, keep="last"),
}


def codes_of(keys, first, min_count=1, most=None):
    counts = Counter(key for key in keys if key is not None)
    ranked = sorted(
        (key for key in counts if counts[key] >= min_count), key=lambda k: (-counts[k], k)
    )
    return {key: first + rank for rank, key in enumerate(ranked[:most])}


def assert_fitted(model, table):
    """To FEATURES."""
    result, given = model.transform(table).to_pydict(), table.to_pydict()
    fingerprint = import_package("farmhash").fingerprint64
    cities, users = codes_of(given["city"], 3, 2), codes_of(given["user"], 1, most=50)
    assert result["city_code"] == [cities.get(k, fingerprint(k or "") % 3) for k in given["city"]]
    assert result["user_code"] == [users.get(key, 0) for key in given["user"]]
    price = np.array(given["price"], float)
    logs = np.sign(price) * np.log1p(abs(price))
    scaled = np.nan_to_num((logs - np.nanmean(logs)) / np.nanstd(logs))
    np.testing.assert_allclose(result["scaled"], scaled, rtol=1e-6, atol=1e-9)
    known = np.sort(price[~np.isnan(price)])
    edges = known[np.arange(1, 10) * len(known) // 10]
    bins = np.where(np.isnan(price), 10, np.searchsorted(edges, price, "right"))
    assert result["bin"] == bins.tolist()
    tags = codes_of((tag for each in given["tags"] for tag in each), 1)
    last = [[*map(tags.get, each[-2:]), -1, -1][:2] for each in given["tags"]]
    assert list(map(list, zip(result["last_tags_0"], result["last_tags_1"], strict=True))) == last


def in_files(table, folder):
    for start in range(0, len(table), 700):
        (folder / f"day={start}").mkdir(parents=True)
        pq.write_table(table.slice(start, 700), folder / f"day={start}/part.parquet")
    return folder


FORMS = {
    "arrow": lambda table, _: table,
    "pandas": lambda table, _: table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get),
    "polars": lambda table, _: import_package("polars").from_arrow(table),
    "folder": in_files,
    "pattern": lambda table, folder: f"{in_files(table, folder)}/*/*.parquet",
    "dataset": lambda table, folder: pyarrow.dataset.dataset(in_files(table, folder)),
    "stream": lambda table, _: iter(table.to_batches(500)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_data_gives_the_same_model(tmp_path, form):
    table = random_table()
    assert_fitted(
        fenc.fit(
            FEATURES,
            FORMS[form](table, tmp_path / "data [1]"[: 4 if form == "pattern" else 8]),
            "cpu",
        ),
        table,
    )


def test_a_saved_model_serves_the_same_with_no_fallback(server, device, tmp_path):
    table = random_table()
    model = fenc.fit(FEATURES, table, device)
    assert_fitted(model, table)
    assert model.plan["fallbacks"] == []
    model.save(server.repository / "fitted")
    server.client.load_model("fitted")
    assert_fitted(fenc.connect(server.local.address).model("fitted"), table)
    server.client.unload_model("fitted")
    (server.repository / "fitted").rename(tmp_path / "fitted")


def test_hashes_and_crosses(device):
    fingerprint = import_package("farmhash").fingerprint64
    table = pa.table({"a": ["x", "y", "x", None], "b": [1, 1, -2, 1]})
    features = {"ha": f.Hash("a", 1000), "hb": f.Hash("b", 1000), "ab": f.Cross(["a", "b"], 9973)}
    result = fenc.fit(features, table, device).transform(table).to_pydict()
    assert result["ha"] == [fingerprint(key) % 1000 for key in ["x", "y", "x", ""]]
    assert result["hb"] == [fingerprint(key) % 1000 for key in ["1", "1", "-2", "1"]]

    def crossed(a, b):
        mixed = fingerprint(a) % (2**63 - 1) * 1_000_003 + fingerprint(b) % (2**63 - 1)
        return fingerprint(str((mixed + 2**63) % 2**64 - 2**63)) % 9973

    assert result["ab"] == list(map(crossed, ["x", "y", "x", ""], ["1", "1", "-2", "1"]))


def test_lists_and_embeddings(device):
    table = pa.table({"items": [["a", "b", "a"], [], ["z"]], "w": [[1.0, 2, 3], [], [4]]})
    vectors = f.Embedding("items", [[1, 2], [10, 20]], keys=["a", "b"], unknown=-1)
    features = {
        "length": f.Length("items"),
        "counts": f.Counts(f.Vocabulary("items", max_size=2), weights="w"),
        "sum": f.Pool(vectors, weights="w"),
        "last": f.Pool(vectors, "max", most=1, keep="last"),
        "mean_w": f.Pool("w", "mean"),
        "hashed": f.Pool(f.Embedding(f.Hash("items", 1), [[0.5]])),
        "codes": f.Vocabulary("items", max_size=2),
    }
    model = fenc.fit(features, table, device)
    assert model.transform(table).to_pydict() == {
        "length": [3, 0, 1],
        **{"counts_0": [0, 0, 4], "counts_1": [4, 0, 0], "counts_2": [2, 0, 0]},
        **{"sum_0": [24, 0, -4], "sum_1": [48, 0, -4], "last_0": [1, 0, -1], "last_1": [2, 0, -1]},
        "mean_w": [2, 0, 4],
        "hashed": [1.5, 0, 0.5],
        "codes": [[1, 2, 1], [], [0]],
    }


def test_a_mapping_makes_one_output_in_one_step(device):
    table = pa.table({"a": ["x", "y", "x"], "b": [5, 5, 6]})
    model = fenc.fit({"sparse": {"a": f.Vocabulary("a"), "b": f.Vocabulary("b")}}, table, device)
    assert model.run({"a": ["y"], "b": [5]})["sparse"].tolist() == [[2, 1]]
    assert model.transform(table).to_pydict() == {"a": [1, 2, 1], "b": [1, 1, 2]}
    assert [(step["kind"], step["device"]) for step in model.plan["steps"]] == [("columns", device)]


@pytest.mark.parametrize(
    "keys",
    [
        pa.array([2**64 - 1, 3, 3], pa.uint64()),
        pa.array([b"\xff\0", b"\0", b"\0"]),
        pa.array(["a'; --", "A", "A"]).dictionary_encode(),
        pa.array([7.0, 2.0, 2.0]),
        pa.array([False, True, True]),
    ],
    ids=lambda keys: str(keys.type),
)
def test_keys_of_every_kind_under_any_name(tmp_path, keys):
    name = 'the "key"'
    table = pa.table({name: keys, name.upper(): [0, 0, 0]})
    file = fenc.fit({"code": f.Vocabulary(name)}, table.slice(1), "cpu").save(tmp_path / "m")
    assert fenc.load(file, "cpu").transform(table)["code"].to_pylist() == [0, 1, 1]
    assert fenc.refit(file, table) == (1, {"code": 1})
    assert fenc.load(file, "cpu").transform(table)["code"].to_pylist() == [2, 1, 1]


def test_fitting_again_keeps_every_code_and_reuses_none(tmp_path):
    features = {"code": f.Vocabulary("k", min_count=2, max_size=5, unknown_buckets=0)}
    file = fenc.fit(features, pa.table({"k": list("aabbbc")}), "cpu").save(tmp_path / "m")

    def codes():
        return fenc.load(file, "cpu").run({"k": list("abcdefg")})["code"].tolist()

    assert fenc.refit(file, pa.table({"k": list("aaaaccddde")})) == (1, {"code": 2})
    assert codes() == [1, 0, 3, 2, -1, -1, -1]
    assert fenc.refit(file, pa.table({"k": list("ccdd")})) == (1, {"code": 0})
    fenc.update(file, delete=["c"])
    fenc.compact(file)
    assert fenc.refit(file, pa.table({"k": list("ffgggee")})) == (3, {"code": 1})
    assert codes() == [1, 0, -1, 2, -1, -1, 4]
    with pytest.raises(fenc.InvalidInputError, match="cast it"):
        fenc.refit(file, pa.table({"k": [1, 1]}))


def test_a_null_keeps_its_codes_whatever_keys_come(tmp_path):
    features = {
        "code": f.Vocabulary("s", unknown_buckets=100),
        "often": f.Vocabulary("s", min_count=2),
        "hashed": f.Hash("s", 1000),
        "crossed": f.Cross(["s", "n", "u"], 1000),
        "n_code": f.Vocabulary("n", unknown_buckets=100),
        "n_scaled": f.Standardize("n"),
    }
    schema = pa.schema({"s": pa.string(), "n": pa.int64(), "u": pa.uint64()})
    table = pa.table([["None", "None", None], [1, 2, None], [0, 1, None]], schema=schema)
    file = fenc.fit(features, table, "cpu").save(tmp_path / "m")
    before = fenc.load(file, "cpu").transform(table).to_pydict()
    assert (before["often"], before["n_scaled"]) == ([1, 1, 0], [-1, 1, 0])
    grown = fenc.refit(file, pa.table({"s": ["", "nan", "nan"], "n": [-(2**63), 3, 3]}))
    assert grown.added == {"code": 1, "often": 1, "n_code": 1}
    assert not any(fenc.refit(file, pd.DataFrame({"s": [np.nan], "n": [np.nan]})).added.values())
    assert fenc.load(file, "cpu").transform(table).to_pydict() == before


@pytest.mark.parametrize(("zeros", "bins"), [(60, 2), (91, 10), (80, 4)])
def test_a_column_that_is_mostly_zeros_has_a_bin_of_them(zeros, bins):
    table = pa.table({"c": [0] * zeros + list(range(1, 101 - zeros))})
    result = fenc.fit({"y": f.QuantileBins("c", bins)}, table, "cpu").transform(table)
    assert result["y"].to_pylist() == [0] * zeros + [1] * (100 - zeros)


def test_a_folder_is_read_as_pyarrow_reads_it(tmp_path):
    for name, key in {
        "c=x/000000_0": "a",
        "c=y/p.parquet": "b",
        "_temporary/p.parquet": "z",
    }.items():
        (tmp_path / name).parent.mkdir()
        pq.write_table(pa.table({"k": [key]}), tmp_path / name)
    (tmp_path / "_SUCCESS").touch()
    features = {"code": f.Vocabulary("k"), "part": f.Vocabulary("c")}
    result = fenc.fit(features, tmp_path, "cpu").transform(
        pa.table({"k": list("abz"), "c": list("yxz")})
    )
    assert result.to_pydict() == {"code": [1, 2, 0], "part": [2, 1, 0]}
    pq.write_table(pa.table({"k": [1.0]}), tmp_path / "c=x/numbers")
    with pytest.raises(fenc.InvalidInputError, match="differ"):
        fenc.fit(features, tmp_path, "cpu")


def test_refits_at_once_give_no_code_twice(tmp_path):
    file = fenc.fit({"code": f.Vocabulary("k")}, pa.table({"k": [0]}), "cpu").save(tmp_path / "m")
    parts = [pa.table({"k": range(start, start + 20)}) for start in range(0, 60, 10)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda part: fenc.refit(file, part), parts))
    codes = fenc.load(file, "cpu").run({"k": np.arange(70)})["code"]
    assert sorted(codes) == list(range(1, 71))


@pytest.mark.parametrize(
    ("feature", "words"),
    [
        (lambda: f.Vocabulary("nope"), ["nope"]),
        (lambda: f.Vocabulary("price"), ["price", "fraction"]),
        (lambda: f.Vocabulary("city", min_count=0), ["min_count"]),
        (lambda: f.Standardize("city"), ["city", "numbers"]),
        (lambda: f.List(f.Hash("city", 3), 2), ["takes lists"]),
        (lambda: f.Cross(["city", "tags"], 3), ["lists"]),
        (lambda: f.Embedding("city", [[1.0]], keys=["a", "b"]), ["a row for each of 2"]),
        (lambda: "city", ["fenc.features"]),
    ],
)
def test_mistakes_are_named(feature, words):
    with pytest.raises(fenc.InvalidInputError) as raised:
        fenc.fit({"y": feature()}, random_table(rows=50), "cpu")
    assert_mentions(str(raised.value), *words)
