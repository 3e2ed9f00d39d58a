"""Writes the Criteo-shaped pipeline as ONNX, in the shape that skl2onnx gives it."""

from pathlib import Path

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from bench.common.tables import Storage, add_table, element_type, opsets_for
from bench.pipeline.data import CATEGORICAL_COLUMNS, NUMERIC_COLUMNS, Pipeline

ML = "ai.onnx.ml"
NUMBERS = [f"I{i}" for i in range(NUMERIC_COLUMNS)]
KEYS = [f"C{i}" for i in range(CATEGORICAL_COLUMNS)]
CODES = [f"{name}_code" for name in KEYS]


def _columns(names: list[str], element: int) -> list[ValueInfoProto]:
    return [helper.make_tensor_value_info(name, element, [None, 1]) for name in names]


def _encoders() -> list[NodeProto]:
    return [
        helper.make_node("LabelEncoder", [key], [code], domain=ML, default_int64=-1)
        for key, code in zip(KEYS, CODES, strict=True)
    ]


def _save(graph: GraphProto, pipeline: Pipeline, storage: Storage, folder: Path) -> Path:
    model = helper.make_model(graph, opset_imports=opsets_for(storage), ir_version=10)
    encoders = [node for node in model.graph.node if node.op_type == "LabelEncoder"]
    folder.mkdir()
    for node, table in zip(encoders, pipeline.tables, strict=True):
        add_table(node, table, storage, folder, prefix=f"{node.input[0]}.")
    file = folder / "model.onnx"
    file.write_bytes(model.SerializeToString())
    return file


def save_pipeline(pipeline: Pipeline, storage: Storage, folder: Path) -> Path:
    """One input for each column, and one matrix out."""
    ordinals = [f"{name}_ordinal" for name in KEYS]
    medians, offsets, scales = (
        array.tolist() for array in (pipeline.medians, pipeline.offsets, pipeline.scales)
    )
    nodes = [
        helper.make_node("Concat", NUMBERS, ["numbers"], axis=1),
        helper.make_node(
            "Imputer",
            ["numbers"],
            ["imputed"],
            domain=ML,
            imputed_value_floats=medians,
            replaced_value_float=np.nan,
        ),
        helper.make_node(
            "Scaler", ["imputed"], ["scaled"], domain=ML, offset=offsets, scale=scales
        ),
        *_encoders(),
        *(
            helper.make_node("Reshape", [code, "column_shape"], [ordinal])
            for code, ordinal in zip(CODES, ordinals, strict=True)
        ),
        helper.make_node("Concat", ordinals, ["ordinals"], axis=1),
        helper.make_node("Cast", ["ordinals"], ["encoded"], to=TensorProto.FLOAT),
        helper.make_node("Concat", ["scaled", "encoded"], ["features"], axis=1),
    ]
    key_type = element_type(pipeline.tables[0].keys)
    inputs = _columns(NUMBERS, TensorProto.FLOAT) + _columns(KEYS, key_type)
    output = helper.make_tensor_value_info("features", TensorProto.FLOAT, [None, len(inputs)])
    column_shape = numpy_helper.from_array(np.array([-1, 1], np.int64), "column_shape")
    graph = helper.make_graph(nodes, "criteo", inputs, [output], [column_shape])
    return _save(graph, pipeline, storage, folder)


def save_separate_tables(pipeline: Pipeline, storage: Storage, folder: Path) -> Path:
    """The tables alone. Each has its own input and output, and so the single-table kernel."""
    inputs = _columns(KEYS, element_type(pipeline.tables[0].keys))
    graph = helper.make_graph(_encoders(), "tables", inputs, _columns(CODES, TensorProto.INT64))
    return _save(graph, pipeline, storage, folder)
