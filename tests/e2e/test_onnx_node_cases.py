"""The standard's own test cases, which the onnx package ships."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from .harness import Served, connected_server, missing, operator_table
from .models import write_model


def standard_operators():
    """Those of the server's operators that are in one of ONNX's own domains."""
    rows = [line.strip("| ").split(" | ") for line in operator_table().splitlines()[2:]]
    lists = [names for domain, _, names in rows if domain.startswith("`ai.onnx")]
    return sorted({name for names in lists for name in names.split(", ")})


CASES = Path(onnx.__file__).parent / "backend/test/data/node"
OPERATORS = standard_operators()
TYPES = {
    *(TensorProto.INT8, TensorProto.INT16, TensorProto.INT32, TensorProto.INT64),
    *(TensorProto.UINT8, TensorProto.UINT16, TensorProto.UINT32, TensorProto.UINT64),
    *(TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE),
    *(TensorProto.BOOL, TensorProto.STRING),
}
OLDEST_OPSET = 7
# These two miss the last corner, against the standard's text, PyTorch and ONNX Runtime.
DISPUTED = {f"test_resize_downsample_scales_{mode}_align_corners" for mode in ("linear", "cubic")}
OTHER_FORMATS = {
    f"test_image_decoder_decode_{name}_rgb" for name in ("bmp", "jpeg2k", "pnm", "tiff")
}


def is_supported(name, model):
    graph = model.graph
    operators = {node.op_type for node in graph.node}
    types = {port.type.tensor_type.elem_type for port in (*graph.input, *graph.output)}
    return (
        operators.issubset(OPERATORS)
        and types <= TYPES
        and not (operators & {"Cast", "CastLike"} and TensorProto.STRING in types)
        and all(opset.domain or opset.version >= OLDEST_OPSET for opset in model.opset_import)
        # An "expanded" case is the function body of some other operator.
        and "expanded" not in name
        and "training" not in name
        and name not in DISPUTED | OTHER_FORMATS
    )


@pytest.fixture(scope="session")
def models():
    """The supported cases, by their last operator and then by name.

    Every operator that ends some case is a key, even if none of its cases is supported.
    """
    if not CASES.is_dir():
        missing("the node test data of onnx 1.21")
    found = {}
    for file in sorted(CASES.glob("*/model.onnx")):
        model = onnx.load(file)
        if file.parent.name.startswith("test_not_"):
            # Not has never changed, so all of its cases have opset 1.
            model.opset_import[0].version = OLDEST_OPSET
        cases = found.setdefault(model.graph.node[-1].op_type, {})
        if is_supported(file.parent.name, model):
            cases[file.parent.name] = model
    return found


@pytest.fixture(scope="session")
def suite_repository(models, tmp_path_factory):
    repository = tmp_path_factory.mktemp("node_cases")
    for cases in models.values():
        for name, model in cases.items():
            write_model(repository, name, model, jpeg_decoder="exact")
    return repository


@pytest.fixture(scope="module")
def suite_server(device, suite_repository):
    options = {"device": device, "exit_on_error": False, "poll_seconds": 0}
    with connected_server(suite_repository, **options) as server:
        yield server


def read_tensors(case, role, ports):
    files = (CASES / case / f"test_data_set_0/{role}_{i}.pb" for i in range(len(ports)))
    arrays = (numpy_helper.to_array(onnx.load_tensor(file)) for file in files)
    return {port.name: array for port, array in zip(ports, arrays, strict=True)}


def assert_matches(actual, expected, case):
    if expected.dtype == object:
        np.testing.assert_array_equal(actual.astype(str), expected, err_msg=case)
        assert actual.shape == expected.shape, case
    elif expected.dtype.kind == "f":
        # The tolerances are those of onnx's own runner.
        np.testing.assert_allclose(actual, expected, 1e-3, 1e-7, strict=True, err_msg=case)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True, err_msg=case)


def test_no_case_is_left_out(models):
    # A floor, counted with onnx 1.21, so that a new operator needs no change here.
    assert sum(map(len, models.values())) >= 611


@pytest.mark.parametrize("operator", OPERATORS)
def test_node_cases(suite_server, models, operator):
    if operator not in models:
        pytest.skip(f"the standard has no case for {operator}")
    if "Sequence" in operator:
        pytest.skip("its cases have sequences of floats, which the protocol cannot carry")
    assert models[operator], "is_supported leaves out every case"
    for case, model in models[operator].items():
        outputs = Served(suite_server, case).run(read_tensors(case, "input", model.graph.input))
        for name, expected in read_tensors(case, "output", model.graph.output).items():
            assert_matches(outputs[name], expected, case)
