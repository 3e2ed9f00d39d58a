"""Nodes that fenc lacks go to ONNX Runtime, within the request's limits, and never silently."""

import signal

import grpc
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import fenc
from tests.support.inference import infer
from tests.support.local_server import run_server

from .harness import assert_mentions, refused, wait_until
from .models import write_model, written
from .test_limits import MB, request_for

REFUSED = ("INVALID_ARGUMENT", "UNIMPLEMENTED")

# Each table gives ten times its key. The sizes after Compress depend on the data.
POSITIVE_CODES = """g (int64[N] X) => (int64[M] Y, int64[N] codes) <int64 zero = {0}> {
  codes = ai.onnx.ml.LabelEncoder <keys_int64s = [1, 2], values_int64s = [10, 20]> (X)
  known = Greater (codes, zero)
  kept = Compress (codes, known)
  Y = Neg (kept)
}"""

# Its body hands back its own inputs, so it has no node to be stopped at.
ENDLESS = """g (int64[N] X) => (Y) <bool yes = {1}> {
  Y = Loop (, yes, X) <body = turn (int64 i, bool go, int64[N] x) => (bool go, int64[N] x) {}>
}"""

GROWING = """g (int64[N] X) => (Y) <bool yes = {1}> {
  Y = Loop (, yes, X) <body = turn (int64 i, bool go, int64[?] x) => (bool on, int64[?] twice) {
    on = Identity (go)
    twice = Concat <axis = 0> (x, x)
  }>
}"""


KEEPING = """g (int64[N] X) => (Y) <bool yes = {1}> {
  Y = Loop (, yes) <body = turn (int64 i, bool go) => (bool go, int64[N] same) {
    same = Identity (X)
  }>
}"""

GROWING_TEXT = """g (int64[N] X) => (Y) <bool yes = {1}> {
  text = Cast <to = 8> (X)
  Y = Loop (, yes, text) <body = turn (int64 i, bool go, string[?] x) => (bool go, string[?] more) {
    more = StringConcat (x, x)
  }>
}"""


def after_compress(nodes, types="float[N] X"):
    """The nodes read `x`, which is all of X, and go to ONNX Runtime since it makes that."""
    return written(f"""g ({types}) => (Y) <bool[9] all = {{1, 1, 1, 1, 1, 1, 1, 1, 1}}> {{
      x = Compress <axis = 0> (X, all)
      {nodes}
    }}""")


def test_fencs_own_steps_run_in_front_and_the_rest_is_reported(serve, device):
    served = serve(written(POSITIVE_CODES))
    for keys, kept in ([1, 7, 2], [-10, -20]), ([7], []), ([], []):
        reply = served.run({"X": np.int64(keys)})
        assert (reply["Y"].tolist(), len(reply["codes"])) == (kept, len(keys))
    plan = served.plan()
    assert served.steps()[0] == ("lookup", device)
    assert plan["steps"][-1] == {
        "kind": "delegated",
        "device": "cpu",
        "library": "ONNX Runtime",
        "nodes": ["Compress_2", "Neg_3"],
    }
    assert [node["runs_on"] for node in plan["fallbacks"]] == ["onnxruntime"] * 2
    assert_mentions(" ".join(plan["warnings"]), '"Compress_2"', "in ONNX Runtime", "rules: Neg")
    assert served.metric("fenc_cpu_fallback_nodes") == 2
    assert served.metric("fenc_lookup_misses_total") == 2
    assert not plan["row_wise"]


def test_strict_placement_refuses_it_on_any_device(tmp_path):
    write_model(tmp_path, "m", written(POSITIVE_CODES))
    for device in ("cpu", "cuda"):
        result = run_server(tmp_path, check=True, device=device, strict_placement=True)
        assert result.returncode == 1
        assert_mentions(result.stdout, "--strict-placement", "Compress_2")


def test_an_attribute_or_a_shape_that_fenc_cannot_follow(serve):
    model = written("""g (int64[1] X) => (Y) {
      size = ai.onnx.ml.LabelEncoder <keys_int64s = [7], values_int64s = [3]> (X)
      Y = ConstantOfShape (size)
    }""")
    assert serve(model)(np.int64([7])).tolist() == [0, 0, 0]


@pytest.mark.parametrize("locale", ["", 'locale = "xx_YY.UTF-8",'])
def test_text_whatever_the_hosts_locales(serve, locale):
    nodes = f'Y = StringNormalizer <{locale} case_change_action = "LOWER"> (X)'
    served = serve(written(f"g (string[N] X) => (Y) {{ {nodes} }}"))
    texts = np.array(["ÉTÉ", "", "A" * 100], object)
    assert served(texts).tolist() == ["été".encode(), b"", b"a" * 100]


def test_a_nan_key_is_found_there_too(serve):
    model = after_compress(
        "Y = ai.onnx.ml.LabelEncoder <keys_floats = [1.0, 2.0], values_int64s = [5, 6]> (x)"
    )
    model.graph.node[1].attribute[0].floats[1] = np.nan
    assert serve(model)(np.float32([1, np.nan, 2])).tolist() == [5, 6, -1]


def test_a_nan_that_fenc_has_cast_does_not_become_zero(serve):
    model = written("g (float[N] X) => (Y) { whole = Cast <to = 7> (X) Y = NonZero (whole) }")
    assert serve(model)(np.float32([0, np.nan])).tolist() == [[1]]


def test_the_max_norm_is_scikit_learns(serve):
    model = after_compress('Y = ai.onnx.ml.Normalizer <norm = "MAX"> (x)', "float[N, 2] X")
    assert serve(model)(np.float32([[-4, 2], [0, 0]])).tolist() == [[-1, 0.5], [0, 0]]


@pytest.mark.parametrize("operator", ["Div", "Mod"])
def test_a_division_that_would_trap_fails_its_request(serve, operator):
    served = serve(after_compress(f"Y = {operator} (x, by)", "int64[N] X, int64[N] by"))
    divide = lambda x, by: served.run({"X": np.int64([x]), "by": np.int64([by])})  # noqa: E731
    assert divide(7, 2)["Y"].tolist() == [3 if operator == "Div" else 1]
    with refused("INVALID_ARGUMENT", "divided by 0"):
        divide(7, 0)
    with refused("INVALID_ARGUMENT", "divided by -1"):
        divide(-(2**63), -1)


def test_floats_may_be_divided_by_zero(serve):
    served = serve(after_compress("zero = Sub (x, x) Y = Div (x, zero)"))
    assert served(np.float32([1])).tolist() == [np.inf]


def ints(name, *values):
    return f"{name} = Constant <value_ints = {list(values)}> ()"


@pytest.mark.parametrize(
    "nodes",
    [
        f"{ints('k', 1)} Y, places = TopK (x, k)",
        'Y = Einsum <equation = "ijk,ilk->ijl"> (x, x)',
        f"{ints('size', 3)} {ints('ends', 0, 1)} i = Cast <to = 7> (x) Y = OneHot (i, size, ends)",
        "w = Constant <value = float[1, 3, 2] {1, 2, 3, 4, 5, 6}> ()"
        " r = Constant <value = float[1, 3, 1] {1, 2, 3}> () Y = GRU <hidden_size = 1> (x, w, r)",
    ],
    ids=["TopK", "Einsum", "OneHot", "GRU"],
)
def test_an_empty_tensor_that_would_crash_it_fails_its_request(serve, nodes):
    served = serve(after_compress(nodes, "float[N, 1, 2] X"))
    with refused("INVALID_ARGUMENT", "empty"):
        served(np.ones((0, 1, 2), np.float32))
    assert len(served(np.ones((2, 1, 2), np.float32))) == 2


@pytest.mark.parametrize(
    ("nodes", "good", "bad", "cause"),
    [
        ('Y = STFT (x, n, "", n)', 2, 0, "sizes"),
        (
            f"{ints('one', 1)} {ints('size', 2)} block = Reshape (n, one)"
            " planes = Transpose <perm = [0, 2, 1]> (x) Y = Col2Im (planes, size, block)",
            1,
            0,
            "sizes",
        ),
        ('Y = DFT (x, "", n)', 1, -1, "last"),
        (
            "shape = Shape (x) i = Expand (n, shape) Y = MaxUnpool <kernel_shape = [2]> (x, i)",
            3,
            4,
            "outside",
        ),
    ],
    ids=["STFT", "Col2Im", "DFT", "MaxUnpool"],
)
def test_a_number_that_would_crash_it_fails_its_request(serve, nodes, good, bad, cause):
    served = serve(after_compress(nodes, "float[N, 2, 1] X, int64 n"))
    x = np.ones((1, 2, 1), np.float32)
    with refused("INVALID_ARGUMENT", cause):
        served.run({"X": x, "n": np.array(bad)})
    assert served.run({"X": x, "n": np.array(good)})["Y"].any()


def test_resized_integers_are_rounded_there_too(serve):
    nodes = f'{ints("sizes", 1, 7)} Y = Resize <mode = "linear"> (x, "", "", sizes)'
    row = [[0, 10, 21, 255]]
    exact = serve(after_compress(nodes, "float[N, 4] X"))(np.float32(row))
    assert exact[0, 1] == pytest.approx(25 / 7)
    rounded = serve(after_compress(nodes, "uint8[N, 4] X"))(np.uint8(row))
    assert (rounded.dtype, rounded.tolist()) == (np.uint8, np.rint(exact).tolist())


def test_a_resize_there_loses_no_digits(serve):
    nodes = f'{ints("sizes", 1, 3)} Y = Resize <mode = "linear"> (x, "", "", sizes)'
    with refused(REFUSED, "Resize", "double"):
        serve(after_compress(nodes, "double[N, 2] X"))
    for name in ("int32", "int64"):
        served = serve(after_compress(nodes, f"{name}[N, 2] X"))
        assert served(np.array([[0, 2**24]], name)).tolist() == [[0, 2**23, 2**24]]
        with refused("INVALID_ARGUMENT", "Resize", "past 2^24"):
            served(np.array([[0, 2**24 + 1]], name))


def test_a_max_pool_there_loses_no_special_value(serve):
    pool = "Y = MaxPool <kernel_shape = [2], strides = [2], ceil_mode = 1> (x)"
    served = serve(after_compress(pool, "float[N, 1, 5] X"))
    assert served(np.float32([[[-np.inf] * 3 + [1, 2]]])).tolist() == [[[-np.inf, 1, 2]]]
    with refused("INVALID_ARGUMENT", "MaxPool", "NaN"):
        served(np.float32([[[np.nan, 1, 2, 3, 4]]]))


def test_one_row_of_coefficients_gives_two_probabilities(serve):
    model = written("""g (float[N, 2] X) => (label, Y) {
      label, Y = ai.onnx.ml.LinearClassifier <coefficients = [1.0, 2.0], intercepts = [-1.0],
        classlabels_ints = [4, 7], post_transform = "LOGISTIC"> (X)
    }""")
    reply = serve(model).run({"X": np.float32([[1, 2], [0, 0]])})
    assert reply["label"].tolist() == [7, 4]
    np.testing.assert_allclose(reply["Y"], 1 / (1 + np.exp([[4, -4], [-1, 1]])), 1e-5)


def test_what_it_would_answer_otherwise_is_refused(serve):
    for attributes, cause in [
        ("strides = [2], pads = [1, 1], ceil_mode = 1", "ceil_mode"),
        ("strides = [2], count_include_pad = 1, ceil_mode = 1", "ceil_mode"),
        ('dilations = [2], auto_pad = "SAME_UPPER"', "dilations"),
    ]:
        pool = f"Y = AveragePool <kernel_shape = [2], {attributes}> (x)"
        with refused(REFUSED, "AveragePool", cause):
            serve(after_compress(pool, "float[N, 1, 3] X"))
    table = "Y = ai.onnx.ml.LabelEncoder <keys_floats = [1.0], values_int64s = [5]> (x)"
    with refused(REFUSED, "LabelEncoder", "unknown_keys"):
        serve(after_compress(table), unknown_keys="error")


def test_an_output_must_be_a_tensor(serve):
    with refused(REFUSED, '"Y" is no tensor'):
        serve(written("g (float[N] X) => (Y) { Y = SplitToSequence (X) }"))


def test_external_data_is_read_by_fencs_rule(serve, tmp_path):
    model = written("g (float[2] X) => (Y) { Y = PRelu (X, slope) }")
    slope = numpy_helper.from_array(np.float32([2, 3]), "slope")
    data = slope.raw_data
    (tmp_path / "outside.bin").write_bytes(data)
    onnx.external_data_helper.set_external_data(slope, "slope.bin")
    slope.ClearField("raw_data")
    model.graph.initializer.append(slope)
    served = serve(model, beside=lambda folder: (folder / "slope.bin").write_bytes(data))
    assert served(np.float32([-1, -1])).tolist() == [-2, -3]
    model.graph.initializer[0].external_data[0].value = str(tmp_path / "outside.bin")
    with refused(REFUSED, "slope", "outside.bin"):
        serve(model)


@pytest.fixture(scope="module")
def loops(tmp_path_factory):
    repository = tmp_path_factory.mktemp("loops")
    write_model(repository, "endless", written(ENDLESS))
    write_model(repository, "growing", written(GROWING))
    write_model(repository, "keeping", written(KEEPING))
    write_model(repository, "growing_text", written(GROWING_TEXT))
    return repository


def test_an_endless_loop_ends_with_its_request(start_server, loops):
    server = start_server(loops, max_work_seconds=2)
    pending = lambda: server.metrics().total("fenc_pending_requests")  # noqa: E731
    with pytest.raises(grpc.RpcError):
        server.stub.ModelInfer(request_for("endless", [1]), timeout=0.2)
    wait_until(lambda: pending() == 0)
    call = server.stub.ModelInfer.future(request_for("endless", [1]))
    wait_until(lambda: pending() == 1)
    call.cancel()
    wait_until(lambda: pending() == 0)
    assert not server.metrics().select("fenc_requests_total", code="RESOURCE_EXHAUSTED")
    with refused("RESOURCE_EXHAUSTED", "--max-work-seconds"):
        infer(server.client, "endless", {"X": np.int64([1])})


@pytest.mark.parametrize("flag", ["max_intermediate_bytes", "max_in_flight_bytes"])
def test_its_memory_counts_against_the_limits(start_server, loops, flag):
    server = start_server(loops, **{flag: 8 * MB})
    for model in ("growing", "keeping", "growing_text"):
        with refused("RESOURCE_EXHAUSTED", flag.replace("_", "-")):
            infer(server.client, model, {"X": np.int64([1])})
        wait_until(lambda: server.metrics().total("fenc_in_flight_bytes") == 0)


@pytest.mark.filterwarnings("ignore:.*ONNX Runtime")
def test_a_signal_ends_it_in_python(loops):
    def interrupt(*_):
        raise TimeoutError

    model = fenc.load(loops / "endless", "cpu")
    before = signal.signal(signal.SIGALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        with pytest.raises(TimeoutError):
            model.run({"X": np.int64([1])})
    finally:
        signal.signal(signal.SIGALRM, before)
