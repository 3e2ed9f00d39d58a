"""A second opinion, on cases where ONNX Runtime follows the standard."""

import numpy as np
import pytest

from tests.support.onnx_models import between_transposes, chain_model

from .harness import assert_same_bits, import_package
from .models import table_model


@pytest.fixture(scope="module")
def second_opinion():
    onnxruntime = import_package("onnxruntime")

    def run(model, x):
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), providers=["CPUExecutionProvider"]
        )
        return session.run(["Y"], {"X": x})[0]

    return run


def test_a_table_with_duplicates(serve, second_opinion):
    rng = np.random.default_rng(8)
    keys, queries = rng.integers(-5000, 5000, (2, 8000))
    model = table_model(keys, np.arange(len(keys)), default_tensor=np.array([-9]))
    assert_same_bits(serve(model)(queries), second_opinion(model, queries))


def test_an_nhwc_pipeline(serve, second_opinion):
    operators = [
        ("MaxPool", {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]}),
        ("SpaceToDepth", {"blocksize": 2}),
        ("AveragePool", {"kernel_shape": [2, 3], "auto_pad": "SAME_LOWER"}),
        ("DepthToSpace", {"blocksize": 2, "mode": "CRD"}),
    ]
    model = chain_model(between_transposes(operators), np.float32)
    x = np.random.default_rng(9).random((2, 20, 14, 3), np.float32)
    np.testing.assert_allclose(serve(model)(x), second_opinion(model, x), rtol=1e-5, strict=True)
