"""The standard's own test cases, which the onnx package ships."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from .harness import missing

CASES = Path(onnx.__file__).parent / "backend/test/data/node"
# LabelEncoder's cases all have strings, and Identity's others have sequences.
NAME_PATTERNS = [
    "averagepool_.*",
    "depthtospace.*",
    "globalaveragepool.*",
    "globalmaxpool.*",
    "identity",
    "maxpool_.*",
    "spacetodepth.*",
    "transpose_.*",
]


def read_tensors(case, role, values):
    files = (case / f"test_data_set_0/{role}_{i}.pb" for i in range(len(values)))
    arrays = (numpy_helper.to_array(onnx.load_tensor(file)) for file in files)
    return {value.name: array for value, array in zip(values, arrays, strict=True)}


@pytest.mark.parametrize("pattern", NAME_PATTERNS)
def test_node_cases(serve, pattern):
    if not CASES.is_dir():
        missing("the node test data of onnx 1.21")
    cases = [case for case in sorted(CASES.iterdir()) if re.fullmatch(f"test_{pattern}", case.name)]
    assert cases
    for case in cases:
        model = onnx.load(case / "model.onnx")
        outputs = serve(model, name=case.name).run(read_tensors(case, "input", model.graph.input))
        for name, expected in read_tensors(case, "output", model.graph.output).items():
            # The tolerances are those of onnx's own runner.
            np.testing.assert_allclose(
                outputs[name], expected, rtol=1e-3, atol=1e-7, strict=True, err_msg=case.name
            )
