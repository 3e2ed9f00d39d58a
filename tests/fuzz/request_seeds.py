"""A request to each model of request_fuzzer.cc, in each of the ways that tensors can travel."""

import gzip
import json
from itertools import product

import numpy as np
from tritonclient.grpc import service_pb2
from tritonclient.utils import np_to_triton_dtype, serialize_byte_tensor

IMAGE = np.arange(24).reshape(1, 2, 3, 4)
TYPES = ["bool", "int8", "uint16", "uint64", "float16", "float64"]
INPUTS = {
    "numbers": [np.int64([[0, 1], [2, -5]]), np.float32([[1], [2]])],
    "types": [np.ones((1, 2), dtype) for dtype in TYPES],
    "strings": [np.array([b"a", b"", b"longer than a word"], object)],
    "reshape": [np.float32(IMAGE), np.int64([0, -1, 2]), np.int32([0, -1])],
    "slice": [np.float32(IMAGE), *np.int64([[0, -1], [2, -9], [1, 3], [1, -2]])],
    "pad": [np.uint8(IMAGE), np.int64([0, 0, 1, 2, 0, 0, -1, 1])],
    "scales": [np.uint8(IMAGE), np.float32([1, 1, 2, 0.5])],
    "sizes": [np.float32(IMAGE), np.float32([0, 0, 0, 0.2, 1, 1, 1, 0.9]), np.int64([1, 2, 5, 2])],
    "sample": [np.float32(IMAGE), np.float32(IMAGE).reshape(1, 3, 4, 2) / 9 - 1],
}
FIRST_OUTPUTS = {"numbers": "LabelEncoder0", "strings": "LabelEncoder0", "scales": "Resize0"}
CONTENTS = {
    "bool": "bool_contents",
    **dict.fromkeys(["int8", "int32"], "int_contents"),
    **dict.fromkeys(["uint8", "uint16"], "uint_contents"),
    **dict.fromkeys(["float16", "float32"], "fp32_contents"),
    "int64": "int64_contents",
    "uint64": "uint64_contents",
    "float64": "fp64_contents",
    "object": "bytes_contents",
}


def share(tensor, region, offset, size):
    tensor.parameters["shared_memory_region"].string_param = region
    tensor.parameters["shared_memory_offset"].int64_param = offset
    tensor.parameters["shared_memory_byte_size"].int64_param = size


def request_to(model, way):
    request = service_pb2.ModelInferRequest(model_name=model)
    for number, array in enumerate(INPUTS[model]):
        datatype = np_to_triton_dtype(array.dtype)
        tensor = request.inputs.add(name=f"input{number}", datatype=datatype, shape=array.shape)
        is_text = array.dtype == object
        if way == "typed":
            getattr(tensor.contents, CONTENTS[array.dtype.name]).extend(array.ravel().tolist())
        elif way != "raw" and number == 0:
            # So far in, the region holds zeros, which are also the lengths of empty strings.
            share(tensor, way, 2048, 4 * array.size if is_text else array.nbytes)
        else:
            raw = serialize_byte_tensor(array).item() if is_text else array.tobytes()
            request.raw_input_contents.append(raw)
    if way in ("region", "alias") and model in FIRST_OUTPUTS:
        share(request.outputs.add(name=FIRST_OUTPUTS[model]), "region", 3072, 512)
        request.parameters["timeout"].int64_param = 1000
    return request


def http_request_to(model, is_binary, is_compressed):
    inputs, tensors = [], b""
    for number, array in enumerate(INPUTS[model]):
        datatype, is_text = np_to_triton_dtype(array.dtype), array.dtype == object
        inputs.append({"name": f"input{number}", "datatype": datatype, "shape": array.shape})
        raw = serialize_byte_tensor(array).item() if is_text else array.tobytes()
        if is_binary:
            inputs[-1]["parameters"] = {"binary_data_size": len(raw)}
            tensors += raw
        else:
            inputs[-1]["data"] = np.atleast_1d(array).tolist()
    parameters = {"binary_data_output": is_binary, "timeout": 9, "other": [{}]}
    head = json.dumps({"id": "é", "parameters": parameters, "inputs": inputs}, default=bytes.decode)
    body = head.encode() + tensors
    path = f"/v2/models/{model}/infer{'?gzip' if is_compressed else ''}"
    lines = f"{path}\n{len(head) if is_binary else ''}\n".encode()
    return lines + (gzip.compress(body, compresslevel=0, mtime=0) if is_compressed else body)


def seeds():
    yield b"/v2/models/str%69ngs/versions/1/infer\n0\nbare"
    for model in INPUTS:
        yield from (http_request_to(model, *form) for form in product((False, True), repeat=2))
        for way in "raw", "typed", "region", "alias":
            yield request_to(model, way).SerializeToString(deterministic=True)
