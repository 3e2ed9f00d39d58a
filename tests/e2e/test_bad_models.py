"""A bad model is refused with its cause, and the other models go on serving."""

import numpy as np
import pytest
from onnx.parser import parse_model
from tritonclient.utils import InferenceServerException

from tests.support.onnx_models import chain_model, tensor

from .harness import assert_mentions, refused
from .models import small_table

GOOD = small_table().SerializeToString()


def one_node(op_type, dtype=np.float32, **attributes):
    return chain_model([(op_type, attributes)], dtype)


@pytest.mark.parametrize(
    ("contents", "word"),
    [
        (b"", "empty"),
        (GOOD[: len(GOOD) // 2], "truncated"),
        (np.random.default_rng(10).bytes(1000), "corrupt"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS"),
    ],
    ids=["empty", "truncated", "corrupt", "lfs"],
)
def test_a_file_that_is_no_model(serve, contents, word):
    with refused("INVALID_ARGUMENT", "model.onnx", word):
        serve(contents)


def test_a_file_cut_at_any_byte(serve):
    for length in range(len(GOOD)):
        with pytest.raises(InferenceServerException, match=r"truncated|empty|opset|version"):
            serve(GOOD[:length], name="cut")


@pytest.mark.parametrize(
    ("model", "code", "words"),
    [
        (one_node("LSTM"), "UNIMPLEMENTED", ['"LSTM"', "not supported"]),
        (one_node("GlobalMaxPool", flavour=1), "UNIMPLEMENTED", ['"flavour"']),
        (one_node("DepthToSpace", blocksize=2, mode="RDC"), "UNIMPLEMENTED", ['"mode"', "RDC"]),
        (one_node("DepthToSpace", blocksize=0), "INVALID_ARGUMENT", ["blocksize 0"]),
        (one_node("MaxPool"), "INVALID_ARGUMENT", ["kernel_shape"]),
        (one_node("MaxPool", kernel_shape=[2]), "INVALID_ARGUMENT", ["rank 3"]),
        (one_node("MaxPool", kernel_shape=[2, 2], strides=[0, 1]), "INVALID_ARGUMENT", ["strides"]),
        (one_node("AveragePool", np.uint8, kernel_shape=[2, 2]), "INVALID_ARGUMENT", ["UINT8"]),
        (one_node("Transpose", perm=[0, 1, 1, 2]), "INVALID_ARGUMENT", ["perm"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_bad_node(serve, model, code, words):
    with refused(code, f'"{model.graph.node[0].op_type}_0"', *words):
        serve(model)


@pytest.mark.parametrize(
    ("domain", "newest", "node"),
    [
        ("", 29, "Neg(X)"),
        ("ai.onnx.ml", 5, "ai.onnx.ml.Binarizer(X)"),
        ("com.microsoft", 1, "com.microsoft.GridSample(X, X)"),
        ("com.ms.internal.nhwc", 29, "com.ms.internal.nhwc.GlobalMaxPool(X)"),
    ],
)
def test_an_opset_from_the_future(serve, domain, newest, node):
    def model(opset):
        # An import that no node uses decides nothing.
        return parse_model(f"""<ir_version: 10, opset_import: ["{domain}": {opset}, "unused": 1000]>
            graph (float[1,2,2,2] X) => (float[N,A,B,C] Y) {{ Y = {node} }}""")

    assert serve(model(newest))(np.ones((1, 2, 2, 2), np.float32)).ndim == 4
    with refused("UNIMPLEMENTED", f"opset {newest + 1})", f"since opset {newest},"):
        serve(model(newest + 1))


def test_a_value_that_nothing_defines(serve):
    model = small_table()
    model.graph.node[0].input[0] = "nowhere"
    with refused("INVALID_ARGUMENT", '"encoder"', '"nowhere"'):
        serve(model)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"index": "btree"}, ["btree", "sorted, hash"]),
        ({"indx": "hash"}, ['"indx"', "index"]),
        ({"index": "[hash"}, ["not valid YAML"]),
    ],
)
def test_bad_settings(serve, settings, words):
    with refused("INVALID_ARGUMENT", "fenc.yaml", "line", *words):
        serve(small_table(), **settings)


def test_the_quirks_of_real_exports_are_tolerated(serve):
    model = small_table()
    model.ir_version = 99
    model.opset_import.add(domain="", version=13)
    model.graph.output[0].CopyFrom(tensor("Y", np.int64, [None, 7]))
    served = serve(model)
    assert served(np.array([2])).tolist() == [20]
    (warning,) = served.plan()["warnings"]
    assert_mentions(warning, '"Y"', "[-1, 7]")
