"""Models for the tests, and their places in a repository."""

import hashlib
import json

import numpy as np
import onnx
from onnx import ModelProto, helper, numpy_helper

from tests.support.onnx_models import label_encoder, make_model, tensor


def encoder_model(key_type, value_type, shape=("N",), ml_opset=4, **attributes):
    """One LabelEncoder, "encoder", with exactly these attributes. An array becomes a tensor."""
    attributes = {
        name: numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
        for name, value in attributes.items()
    }
    node = helper.make_node(
        "LabelEncoder", ["X"], ["Y"], "encoder", domain="ai.onnx.ml", **attributes
    )
    inputs, outputs = [tensor("X", key_type, shape)], [tensor("Y", value_type, shape)]
    return make_model([node], inputs, outputs, ml_opset)


def table_model(keys, values, shape=("N",), **attributes):
    keys, values = np.asarray(keys), np.asarray(values)
    return encoder_model(
        keys.dtype, values.dtype, shape, keys_tensor=keys, values_tensor=values, **attributes
    )


def small_table(factor=10):
    return table_model([1, 2, 3], [factor, 2 * factor, 3 * factor])


def two_tables():
    """Maps the inputs user and price to the outputs user_code and price_code."""
    nodes = [
        label_encoder("user", "user_code", np.int64([1, 2]), np.int64([10, 20]), -1),
        label_encoder("price", "price_code", np.float32([0.5, 1.5]), np.int32([5, 15]), -2),
    ]
    inputs = [tensor("user", np.int64, ["N"]), tensor("price", np.float32, ["N", 2])]
    outputs = [tensor("user_code", np.int64, ["N"]), tensor("price_code", np.int32, ["N", 2])]
    return make_model(nodes, inputs, outputs)


def node_model(op_type, inputs, output_type, domain="", ml_opset=4, **attributes):
    """One node, "subject", with the output Y. `inputs` maps names to types; any shape will do."""
    node = helper.make_node(op_type, list(inputs), ["Y"], "subject", domain=domain, **attributes)
    ports = [tensor(name, dtype) for name, dtype in inputs.items()]
    return make_model([node], ports, [tensor("Y", output_type)], ml_opset)


def write_file(path, model):
    """`model` is a ModelProto or bytes. A polling server never sees half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    hidden = path.with_name(".incoming")
    hidden.write_bytes(model.SerializeToString() if isinstance(model, ModelProto) else model)
    hidden.replace(path)


def write_model(repository, name, model, version=1, **settings):
    """Writes NAME/VERSION/model.onnx, with the settings in fenc.yaml. Returns the file's folder."""
    folder = repository / name / str(version)
    write_file(folder / "model.onnx", model)
    if settings:
        text = "".join(f"{setting}: {value}\n" for setting, value in settings.items())
        write_file(repository / name / "fenc.yaml", text.encode())
    return folder


def write_external(folder, keys, values, checksum=False, location="tables.bin", name="model.onnx"):
    """Writes a table as onnx.save does: the keys and then the values, in one file beside it."""
    folder.mkdir(parents=True, exist_ok=True)
    model = table_model(np.int64(keys), np.int64(values))
    options = {"convert_attribute": True, "size_threshold": 0, "location": location}
    onnx.save(model, folder / name, save_as_external_data=True, **options)
    if checksum:
        digest = hashlib.sha1((folder / location).read_bytes()).hexdigest()
        for attribute in model.graph.node[0].attribute:
            attribute.t.external_data.add(key="checksum", value=digest)
        (folder / name).write_bytes(model.SerializeToString())
    return folder


def named_model(name):
    """Its node, and so its table, has this name."""
    node = label_encoder("x", "y", np.int64([1]), np.int64([2]), -1)
    node.name = name
    return make_model([node], [tensor("x", np.int64, ["N"])], [tensor("y", np.int64, ["N"])])


def text_table(keys, values=None):
    """From X to Y, by default each key's position. An unknown key gives -1."""
    values = np.arange(len(keys)) if values is None else np.asarray(values)
    return table_model(np.array(keys, object), values)


def identity_model(dtype, shape=("N",)):
    node = helper.make_node("Identity", ["X"], ["Y"])
    return make_model([node], [tensor("X", dtype, shape)], [tensor("Y", dtype, shape)])


def centred_model():
    """Takes the mean of all the rows from each, and so is not row-wise."""
    nodes = [
        helper.make_node("ReduceMean", ["X"], ["mean"]),
        helper.make_node("Sub", ["X", "mean"], ["Y"]),
    ]
    return make_model(nodes, [tensor("X", np.float32, ["N"])], [tensor("Y", np.float32, ["N"])])


def with_column_names(model, **names):
    helper.set_model_props(
        model,
        {f"fenc.columns.{port}": json.dumps(list(columns)) for port, columns in names.items()},
    )
    return model


def written(graph, opset=20):
    """From a graph in ONNX's text form."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "ai.onnx.ml" : 3]>'
    model = onnx.parser.parse_model(header + graph)
    others = {node.domain for node in model.graph.node} - {"", "ai.onnx.ml"}
    model.opset_import.extend(helper.make_opsetid(domain, 1) for domain in sorted(others))
    return model


def with_table(model, name, keys, values, default):
    """Fills in the LabelEncoder or Embedding that makes the value `name`, and calls it that."""
    (node,) = (node for node in model.graph.node if node.output[0] == name)
    node.name = name
    for part, array in {"keys": keys, "values": values, "default": default}.items():
        listed = numpy_helper.from_array(np.asarray(array))
        node.attribute.append(helper.make_attribute(f"{part}_tensor", listed))
    for opset in model.opset_import:
        opset.version = 4 if opset.domain == "ai.onnx.ml" else opset.version
    return model
