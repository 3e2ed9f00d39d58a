"""Hashes have the bits that the training libraries give, and text keys are compared whole."""

import numpy as np
import pytest

from tests.e2e.harness import import_package, steps_of
from tests.e2e.models import text_table, with_table, written

LONGEST = 300
INT64_MAX = 2**63 - 1
INTEGERS = np.int64(
    [sign * (10**power + step) for power in range(19) for step in (-1, 0) for sign in (1, -1)]
    + [INT64_MAX, -INT64_MAX - 1]
)


def texts_of_every_length(seed, each=4):
    """In a random order, so that they start at every alignment."""
    random = np.random.default_rng(seed)
    lengths = random.permutation(np.repeat(np.arange(LONGEST + 1), each))
    return np.array([random.bytes(length) for length in lengths], object)


@pytest.fixture(scope="module")
def fingerprint():
    # pyfarmhash takes bytes as they are.
    return import_package("farmhash").fingerprint64


@pytest.fixture(scope="module")
def mmh3():
    return import_package("mmh3")


@pytest.mark.parametrize("buckets", [1, 1000, 2**32 + 15, INT64_MAX])
@pytest.mark.parametrize("then", ["Identity(h)", "Neg(h)"], ids=["alone", "fused"])
def test_fingerprint64_at_every_length(open_model, fingerprint, buckets, then):
    model = open_model(
        written(f"""g (string[N] X) => (int64[N] Y) <int64[1] buckets = {{{buckets}}}> {{
            h = ai.onnx.contrib.StringToHashBucketFast(X, buckets)
            Y = {then}
        }}""")
    )
    texts = texts_of_every_length(1)
    assert abs(model.run({"X": texts})["Y"]).tolist() == [fingerprint(t) % buckets for t in texts]


@pytest.mark.parametrize("seed", [0, 42, 2**32 - 1])
@pytest.mark.parametrize(("positive", "result"), [(1, "uint32"), (0, "int32")])
def test_murmur3_at_every_length(open_model, mmh3, seed, positive, result):
    model = open_model(
        written(f"""g (string[N] X) => ({result}[N] Y) {{
            Y = com.microsoft.MurmurHash3 <seed = {seed}, positive = {positive}> (X)
        }}""")
    )
    texts = texts_of_every_length(seed)
    expected = [mmh3.hash(text, seed, signed=not positive) for text in texts]
    assert model.run({"X": texts})["Y"].tolist() == expected


@pytest.mark.parametrize("kind", ["int32", "uint32", "int64", "uint64", "float", "double"])
def test_murmur3_of_a_number_is_that_of_its_bytes(load, mmh3, kind):
    model = load(
        written(f"g ({kind}[N] X) => (uint32[N] Y) {{ Y = com.microsoft.MurmurHash3(X) }}")
    )
    numbers = INTEGERS.astype({"float": "f4", "double": "f8"}.get(kind, kind))
    expected = [mmh3.hash(number.tobytes(), signed=False) for number in numbers]
    assert model.run({"X": numbers})["Y"].tolist() == expected


@pytest.mark.parametrize("kind", ["int8", "uint8", "int32", "uint32", "int64", "uint64"])
def test_an_integer_is_hashed_as_its_decimal_text_in_one_step(
    load, device, fingerprint, mmh3, kind
):
    model = load(
        written(f"""g ({kind}[N] X) => (int64[N] farm, uint32[N] murmur) <int64[1] n = {{99991}}> {{
            text = Cast <to = 8> (X)
            farm = ai.onnx.contrib.StringToHashBucketFast(text, n)
            murmur = com.microsoft.MurmurHash3 <seed = 7> (text)
        }}""")
    )
    numbers = INTEGERS.astype(kind)
    result = model.run({"X": numbers})
    assert result["farm"].tolist() == [fingerprint(str(n)) % 99991 for n in numbers]
    assert result["murmur"].tolist() == [mmh3.hash(str(n), 7, signed=False) for n in numbers]
    assert all(kind in ("hash", "columns") and at == device for kind, at in steps_of(model.plan))


def test_keras_gives_these_buckets(load):
    model = load(
        written("""g (string[N] X) => (int64[N] Y) <int64[1] n = {1000}> {
            Y = ai.onnx.contrib.StringToHashBucketFast(X, n)
        }""")
    )
    assert model.run({"X": ["a", "b", "zebra"]})["Y"].tolist() == [939, 822, 162]


def test_a_lookup_with_buckets_is_one_step_and_counts_its_misses(serve, device, fingerprint):
    graph = written("""g (string[N] X) => (int64[N] Y) <int64[1] n = {5}, int64 none = {-1}> {
        code = ai.onnx.ml.LabelEncoder(X)
        bucket = ai.onnx.contrib.StringToHashBucketFast(X, n)
        unknown = Equal(code, none)
        Y = Where(unknown, bucket, code)
    }""")
    model = serve(with_table(graph, "code", np.array(["a", "b"], object), [5, 6], [-1]))
    keys = np.array(["b", "x", "a", "y", ""], object)
    expected = [6, fingerprint("x") % 5, 5, fingerprint("y") % 5, fingerprint("") % 5]
    assert model(keys).tolist() == expected
    assert model.steps() == [("columns", device)]
    assert model.metric("fenc_lookup_misses_total") == 3
    assert model.metric("fenc_lookup_keys_total") == 5


def test_text_keys_of_every_length_differ_in_any_one_byte(open_model):
    keys = list(dict.fromkeys(texts_of_every_length(2, each=1))) + [bytes(n) for n in range(2, 40)]
    model = open_model(text_table(keys))
    known = {key: position for position, key in enumerate(keys)}
    near = [
        key[:at] + bytes([key[at] ^ 1]) + key[at + 1 :]
        for key in keys
        for at in range(len(key))
        if len(key) < 70 or at in (0, len(key) // 2, len(key) - 1)
    ]
    asked = np.array(
        [*keys, *near, *(key + b"\0" for key in keys), *(k[:-1] for k in keys)], object
    )
    assert model.run({"X": asked})["Y"].tolist() == [known.get(key, -1) for key in asked]


def test_text_columns_beside_numbers_are_one_launch(gpu_plan, load):
    graph = written("""g (string[N, 2] C, float[N, 1] I) => (float[N, 3] Y)
        <int64[1] zero = {0}, int64[1] one = {1}, int64[1] n = {1000}, float half = {0.5}> {
        first = Gather <axis = 1> (C, zero)
        second = Gather <axis = 1> (C, one)
        code = ai.onnx.ml.LabelEncoder(first)
        bucket = ai.onnx.contrib.StringToHashBucketFast(second, n)
        a = Cast <to = 1> (code)
        b = Cast <to = 1> (bucket)
        c = Mul(I, half)
        Y = Concat <axis = 1> (a, b, c)
    }""")
    model = with_table(graph, "code", np.array(["x" * 40, ""], object), [7, 8], [-1])
    plan = gpu_plan(model)
    assert [(step["kind"], step["device"]) for step in plan["steps"]] == [("columns", "cuda")]
    assert plan["fallbacks"] == []
    rows = np.array([["x" * 40, "a"], ["", "b"], ["x" * 39, "zebra"]] * 500, object)
    result = load(model).run({"C": rows, "I": np.full((1500, 1), 3, np.float32)})["Y"]
    assert result.tolist() == [[7, 939, 1.5], [8, 822, 1.5], [-1, 162, 1.5]] * 500
