"""Inputs and outputs that lie in regions."""

import subprocess
import sys
from importlib.machinery import PathFinder

import numpy as np
import pytest
from tritonclient.grpc.service_pb2 import ModelInferRequest

from bench.serving.calls import point_at
from tests.support.local_server import ROOT

from ..harness import refused
from ..test_streams import stream
from ..test_strings import length_prefixed
from .calls import (
    BLANK,
    KEYS,
    MANY,
    UNTOUCHED,
    VALUES,
    add_input,
    call,
    make_request,
    refused_in_confidence,
    send,
)
from .memory import whole


@pytest.mark.parametrize("repeats", [1, MANY])
@pytest.mark.parametrize("offset", [0, 1, 4, 8])
def test_tensors_at_any_offset(server, region, offset, repeats):
    margin, size, shape = UNTOUCHED * offset, 24 * repeats, [3 * repeats]
    keys, values = region(margin + KEYS * repeats), region(margin + BLANK * (repeats + 1))
    # The output has more room than it needs.
    request = make_request((keys.name, offset, size), (values.name, offset, size + 8), shape=shape)
    reply = send(server, request)
    assert [(y.name, y.datatype, y.shape) for y in reply.outputs] == [("Y", "INT64", shape)]
    assert list(reply.raw_output_contents) == [b""]
    assert values.read() == margin + VALUES * repeats + BLANK
    assert keys.read() == margin + KEYS * repeats


def test_a_region_is_read_afresh_for_each_request(server, region):
    keys = region(KEYS)
    request = make_request(whole(keys))
    del request.inputs[0].parameters["shared_memory_offset"]
    assert list(send(server, request).raw_output_contents) == [VALUES]
    keys.write(np.int64([2, 2, 2]).tobytes())
    assert list(send(server, request).raw_output_contents) == [np.int64([20, 20, 20]).tobytes()]


def test_regions_in_a_stream_and_of_different_kinds(server, region, system_region):
    keys, values = region(KEYS), system_region(BLANK * 2)
    requests = [make_request(whole(keys), (values.name, offset, 24)) for offset in (0, 24)]
    assert [reply.error_message for reply in stream(server, requests)] == ["", ""]
    assert values.read() == VALUES * 2


@pytest.mark.parametrize("shared_output", ["user_code", "price_code"])
@pytest.mark.parametrize("shared_input", ["user", "price"])
def test_a_shared_input_takes_no_raw_slot_and_a_shared_output_an_empty_one(
    server, region, shared_input, shared_output
):
    inputs = {"user": ("INT64", np.int64([2])), "price": ("FP32", np.float32([[1.5, 9]]))}
    outputs = {"user_code": np.int64([20]).tobytes(), "price_code": np.int32([15, -2]).tobytes()}
    request, target = ModelInferRequest(model_name="two"), region(UNTOUCHED * 8)
    for name, (datatype, array) in inputs.items():
        data = whole(region(array.tobytes())) if name == shared_input else array.tobytes()
        add_input(request, name, datatype, array.shape, data)
    ports = {name: request.outputs.add(name=name) for name in outputs}
    point_at(ports[shared_output], *whole(target))

    slots = send(server, request).raw_output_contents
    assert list(slots) == [b"" if name == shared_output else outputs[name] for name in outputs]
    assert target.read() == outputs[shared_output]
    request.raw_input_contents.append(bytes(8))
    with refused("INVALID_ARGUMENT"):
        send(server, request)


@pytest.mark.parametrize("side", ["input", "output"])
@pytest.mark.parametrize(
    ("offset", "size"),
    [(-8, 24), (0, -24), (25, 24), (49, 0), (2**63 - 8, 24), (8, 2**63 - 1), (-(2**63), 24)],
)
def test_a_tensor_must_lie_within_its_region(server, region, side, offset, size):
    memory = region(KEYS * 3, registered=False)
    memory.register(48)
    place = (memory.name, offset, size)
    with refused_in_confidence("INVALID_ARGUMENT", '"X"' if side == "input" else '"Y"'):
        call(server, *([place] if side == "input" else [KEYS, place]))
    assert memory.read() == KEYS * 3


@pytest.mark.parametrize("side", ["inputs", "outputs"])
@pytest.mark.parametrize(
    ("parameter", "value"),
    [("byte_size", None), ("byte_size", "24"), ("offset", "0"), ("region", 1)],
)
def test_missing_and_mistyped_parameters(server, system_region, side, parameter, value):
    request = make_request(whole(system_region(KEYS)), whole(system_region(BLANK)))
    parameters, name = getattr(request, side)[0].parameters, f"shared_memory_{parameter}"
    del parameters[name]
    if value is not None:
        setattr(parameters[name], "int64_param" if value == 1 else "string_param", value)
    with refused("INVALID_ARGUMENT", name):
        send(server, request)


def test_a_region_excludes_contents(server, system_region):
    request = make_request(whole(system_region(KEYS)))
    request.inputs[0].contents.int64_contents.extend([1, 2, 3])
    with refused("INVALID_ARGUMENT", '"X"'):
        send(server, request)


def test_an_unknown_region(server):
    for places in ([("absent", 0, 24)], [KEYS, ("absent", 0, 24)]):
        with refused("NOT_FOUND", "absent"):
            call(server, *places)


@pytest.mark.parametrize("size", [0, 16, 32])
def test_an_input_must_have_the_size_of_its_shape(server, region, size):
    with refused_in_confidence("INVALID_ARGUMENT", '"X"', "24"):
        call(server, (region(KEYS * 2).name, 0, size))


def test_an_output_that_is_too_small_is_told_the_size_needed(server, region):
    values = region(BLANK * 1000)
    with refused_in_confidence("INVALID_ARGUMENT", '"Y"', "24000"):
        call(server, KEYS * 1000, (values.name, 0, 23_999), shape=[3000])
    assert values.read() == BLANK * 1000


def test_empty_tensors(server, region):
    memory = region(BLANK)
    assert call(server, (memory.name, 24, 0), (memory.name, 0, 0), shape=[0]) == [b""]
    assert memory.read() == BLANK


@pytest.mark.parametrize("shift", [0, 8, -8, 4096])
@pytest.mark.parametrize("model", ["small", "transpose"])
def test_an_output_over_its_input_is_right_or_refused(server, region, model, shift):
    x = np.random.default_rng(0).integers(1, 4, (500, 600))
    x, y = (x.ravel(), x * 10) if model == "small" else (x, x.T)
    margin = UNTOUCHED * 4096
    contents, start = margin + x.tobytes() + margin, len(margin) + shift
    memory = region(contents)
    places = (memory.name, len(margin), x.nbytes), (memory.name, start, x.nbytes)
    (reply,) = stream(server, [make_request(*places, model=model, shape=x.shape)])
    if "overlap" not in reply.error_message:
        assert reply.error_message == ""
        contents = contents[:start] + y.tobytes() + contents[start + x.nbytes :]
    assert memory.read() == contents


def test_outputs_that_overlap_each_other_are_refused(server, region):
    memory = region(BLANK * 2)
    request = ModelInferRequest(model_name="two")
    for name, offset in (("user_code", 0), ("price_code", 4)):
        point_at(request.outputs.add(name=name), memory.name, offset, 8)
    with refused("INVALID_ARGUMENT", '"price_code" overlaps'):
        send(server, request)


def test_strings_in_and_out(server, region):
    keys = region(length_prefixed(b"SFO", b"", b"JFK"))
    expected = length_prefixed(b"", b"?", b"New York")
    values = region(UNTOUCHED * len(expected))
    options = {"model": "cities", "datatype": "BYTES"}
    with refused("INVALID_ARGUMENT", '"Y"', str(len(expected))):
        call(server, whole(keys), (values.name, 0, len(expected) - 1), **options)
    assert call(server, whole(keys), whole(values), **options) == [b""]
    assert values.read() == expected


def test_a_string_may_not_run_past_its_tensor(server, region):
    keys = region(length_prefixed(b"JFK"))
    with refused("INVALID_ARGUMENT", '"X"'):
        call(server, (keys.name, 0, keys.size - 1), model="cities", datatype="BYTES", shape=[1])


def test_an_input_that_decides_a_shape(server, region):
    keys, shape, target = region(KEYS * 2), region(bytes(16)), region(BLANK * 2)
    request = make_request(whole(keys), whole(target), model="reshape", shape=[6])
    add_input(request, "shape", "INT64", [2], whole(shape))
    for wanted in ([2, 3], [6, 1]):
        shape.write(np.int64(wanted).tobytes())
        assert send(server, request).outputs[0].shape == wanted
    assert target.read() == KEYS * 2
    shape.write(np.int64([2**40, 3]).tobytes())
    with refused("INVALID_ARGUMENT"):
        send(server, request)


def test_the_pytorch_example(gpu):
    # Not importorskip: another test may have imported the CPU's build, which a child cannot see.
    if PathFinder.find_spec("torch") is None:
        pytest.skip("this environment has no PyTorch of its own")
    command = [sys.executable, "-m", "examples.cuda_shared_memory"]
    output = subprocess.check_output(command, cwd=ROOT, text=True, timeout=300)
    assert output.count("on cuda:0, all correct") == 3
