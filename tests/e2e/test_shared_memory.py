"""System and CUDA shared memory: the registry, tensors in regions, and clients that misbehave."""

import base64
import os
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Event

import grpc
import numpy as np
import pytest
from onnx import helper
from tritonclient.grpc.service_pb2 import ModelInferRequest

from bench.serving_calls import point_at
from examples.local_server import ROOT
from examples.onnx_models import chain_model, label_encoder, make_model, tensor

from .harness import connected_server, refused, wait_until
from .models import small_table, two_tables, write_model
from .test_streams import stream
from .test_strings import length_prefixed, strings

TIMEOUT = 60
KEYS, VALUES = np.int64([3, 7, 1]).tobytes(), np.int64([30, -1, 10]).tobytes()
UNTOUCHED = b"\xaa"
BLANK = UNTOUCHED * len(VALUES)
MANY = 100_000  # Repeats of KEYS: enough for a request to be shared among threads.
# The protocol has no code for a region that has shrunk.
SHRUNK = ["INVALID_ARGUMENT", "FAILED_PRECONDITION", "OUT_OF_RANGE"]
EXTENSIONS = {"system_shared_memory", "cuda_shared_memory"}


class SystemMemory:
    """An object that only this test knows. It is not mapped here, so it may shrink."""

    def __init__(self, client, contents):
        self.client, self.size = client, len(contents)
        self.name, self.key = f"region_{uuid.uuid4().hex}", f"/fenc_test_{uuid.uuid4().hex}"
        self.file = Path(f"/dev/shm{self.key}")
        self.file.write_bytes(contents)
        self.status = client.get_system_shared_memory_status
        self.unregister = client.unregister_system_shared_memory
        self.read = self.file.read_bytes

    def register(self, size=None, offset=0, name=None):
        size = self.size if size is None else size
        self.client.register_system_shared_memory(name or self.name, self.key, size, offset)

    def write(self, contents):
        with self.file.open("r+b") as file:
            file.write(contents)

    def destroy(self):
        self.file.unlink(missing_ok=True)


class CudaMemory:
    BLOCK = 2 << 20  # CUDA shares no less than this.

    def __init__(self, client, contents):
        self.cuda = pytest.importorskip("tritonclient.utils.cuda_shared_memory")
        self.client, self.size, self.name = client, len(contents), f"region_{uuid.uuid4().hex}"
        self.allocated = (self.size // self.BLOCK + 1) * self.BLOCK
        self.region = self.cuda.create_shared_memory_region(self.name, self.allocated, 0)
        self.handle = self.cuda.get_raw_handle(self.region)
        self.status = client.get_cuda_shared_memory_status
        self.unregister = client.unregister_cuda_shared_memory
        self.write(contents)

    def register(self, size=None, name=None):
        size = self.size if size is None else size
        self.client.register_cuda_shared_memory(name or self.name, self.handle, 0, size)

    def write(self, contents):
        self.cuda.set_shared_memory_region(self.region, [np.frombuffer(contents, np.uint8)])

    def read(self):
        return self.cuda.get_contents_as_numpy(self.region, np.uint8, [self.size]).tobytes()

    def destroy(self):
        self.cuda.destroy_shared_memory_region(self.region)


def reshape_model():
    inputs = [tensor("X", np.int64, ["N"]), tensor("shape", np.int64, [2])]
    node = helper.make_node("Reshape", ["X", "shape"], ["Y"])
    return make_model([node], inputs, [tensor("Y", np.int64, ["H", "W"])])


def cities_model():
    node = label_encoder("X", "Y", strings(b"JFK", b"SFO"), strings(b"New York", b""), b"?")
    return make_model([node], [tensor("X", object, ["N"])], [tensor("Y", object, ["N"])])


@pytest.fixture(scope="module")
def server(device, tmp_path_factory):
    repository = tmp_path_factory.mktemp("shared")
    write_model(repository, "small", small_table())
    write_model(repository, "two", two_tables())
    write_model(repository, "reshape", reshape_model())
    write_model(repository, "cities", cities_model())
    write_model(repository, "transpose", chain_model([("Transpose", {})], np.int64, rank=2))
    with connected_server(repository, device=device, allow_shared_memory=True) as server:
        yield server


@contextmanager
def regions_of(server, kind):
    with ExitStack() as stack:

        def make(contents, registered=True):
            memory = kind(server.client, contents)
            stack.callback(memory.destroy)
            stack.callback(memory.unregister)
            if registered:
                memory.register()
            return memory

        yield make
    server.assert_serving()


@pytest.fixture
def system_region(server):
    with regions_of(server, SystemMemory) as make:
        yield make


@pytest.fixture
def cuda_region(server, device):
    if device != "cuda":
        pytest.skip("CUDA shared memory needs a server on a GPU")
    with regions_of(server, CudaMemory) as make:
        yield make


@pytest.fixture(params=["system", "cuda"])
def region(request, server):
    """region(contents) makes and registers a region, of each kind in turn."""
    return request.getfixturevalue(f"{request.param}_region")


def whole(memory):
    return memory.name, 0, memory.size


def add_input(request, name, datatype, shape, data):
    """`data` is the bytes themselves, or a place: a region's name, an offset and a size."""
    port = request.inputs.add(name=name, datatype=datatype, shape=shape)
    if isinstance(data, bytes):
        request.raw_input_contents.append(data)
    else:
        point_at(port, *data)


def make_request(source, target=None, model="small", datatype="INT64", shape=(3,)):
    request = ModelInferRequest(model_name=model)
    add_input(request, "X", datatype, shape, source)
    if target:
        point_at(request.outputs.add(name="Y"), *target)
    return request


def send(server, request):
    return server.stub.ModelInfer(request, timeout=TIMEOUT)


def call(server, *places, **options):
    return list(send(server, make_request(*places, **options)).raw_output_contents)


@contextmanager
def refused_in_confidence(code, *words):
    """As `refused`, and the message gives away no key, path or address."""
    with refused(code, *words):
        try:
            yield
        except Exception as error:
            message = error.details() if isinstance(error, grpc.RpcError) else error.message()
            for secret in ("fenc_test_", "/dev/shm", "0x7"):
                assert secret not in message
            raise


@contextmanager
def under_load(action, threads=3):
    """Repeats `action` during the block. Yields a list that gathers what it returns."""
    stop, outcomes = Event(), []

    def repeat():
        while not stop.is_set():
            try:
                outcomes.append(action())
            except grpc.RpcError as error:
                outcomes.append(error.code().name)

    with ThreadPoolExecutor(threads) as pool:
        running = [pool.submit(repeat) for _ in range(threads)]
        try:
            yield outcomes
        finally:
            stop.set()
    for each in running:
        each.result()


def wait_for_next(outcome, outcomes):
    seen = len(outcomes)
    wait_until(lambda: outcome in outcomes[seen:])


def test_shared_memory_is_off_by_default(cpu_server):
    client = cpu_server.client
    assert not EXTENSIONS & set(client.get_server_metadata().extensions)
    memory = SystemMemory(client, KEYS)
    try:
        for attempt in (
            memory.register,
            memory.status,
            memory.unregister,
            lambda: client.register_cuda_shared_memory("r", base64.b64encode(bytes(64)), 0, 8),
            client.get_cuda_shared_memory_status,
            client.unregister_cuda_shared_memory,
            lambda: call(cpu_server, whole(memory)),
            lambda: call(cpu_server, KEYS, whole(memory)),
        ):
            with refused("UNIMPLEMENTED", "--allow-shared-memory"):
                attempt()
    finally:
        memory.destroy()


def test_only_what_works_is_advertised(server, device):
    advertised = EXTENSIONS & set(server.client.get_server_metadata().extensions)
    assert advertised == (EXTENSIONS if device == "cuda" else {"system_shared_memory"})


def test_regions_are_listed_until_they_are_unregistered(server, region):
    first, second, third = region(KEYS), region(KEYS * 2), region(KEYS * 3)

    def sizes(*name):
        return {status.name: status.byte_size for status in first.status(*name).regions.values()}

    assert sizes() == {first.name: 24, second.name: 48, third.name: 72}
    assert sizes(second.name) == {second.name: 48}
    first.unregister(first.name)
    assert set(sizes()) == {second.name, third.name}
    with refused("NOT_FOUND", first.name):
        sizes(first.name)
    with refused("NOT_FOUND", first.name):
        call(server, whole(first))
    first.unregister()
    assert sizes() == {}
    first.register()
    assert call(server, whole(first)) == [VALUES]


def test_unregistering_all_cuda_regions_spares_system_ones(server, system_region):
    keys = system_region(KEYS)
    server.client.unregister_cuda_shared_memory()
    assert call(server, whole(keys)) == [VALUES]


def test_a_name_in_use(server, region, system_region):
    first, second = system_region(KEYS), region(BLANK, registered=False)
    with refused_in_confidence("ALREADY_EXISTS", first.name):
        second.register(name=first.name)
    assert call(server, whole(first)) == [VALUES]


@pytest.mark.parametrize(
    "pattern",
    ["", "/", "{}", "//{}", "/./{}", "/../shm/{}", "/dev/shm/{}", "/{}/", "/{}\0x", "/{} "],
    ids=repr,
)
def test_bad_keys(system_region, pattern):
    memory = system_region(KEYS, registered=False)
    memory.key = pattern.format(memory.file.name)
    with refused_in_confidence("INVALID_ARGUMENT"):
        memory.register()
    assert not memory.status().regions


@pytest.mark.parametrize("instead", ["nothing", "link", "pipe"])
def test_a_key_that_is_no_shared_memory_object(system_region, tmp_path, instead):
    memory = system_region(KEYS, registered=False)
    memory.file.unlink()
    if instead == "link":
        (tmp_path / "file").write_bytes(KEYS)
        memory.file.symlink_to(tmp_path / "file")
    elif instead == "pipe":
        os.mkfifo(memory.file)
    with refused_in_confidence(["INVALID_ARGUMENT", "NOT_FOUND"]):
        memory.register()
    assert os.path.lexists(memory.file) == (instead != "nothing")


@pytest.mark.parametrize(
    ("offset", "size"),
    [(0, 25), (1, 24), (25, 0), (4096, 8), (8, 2**64 - 8), (2**64 - 8, 16), (2**63, 2**63)],
)
def test_a_region_must_lie_within_its_object(system_region, offset, size):
    memory = system_region(KEYS, registered=False)
    with refused_in_confidence("INVALID_ARGUMENT"):
        memory.register(size, offset)
    assert not memory.status().regions


@pytest.mark.parametrize("offset", [5, 4096, 8192 + 16])
def test_a_region_may_start_anywhere_in_its_object(server, system_region, offset):
    before = UNTOUCHED * offset
    memory = system_region(before + KEYS + BLANK * 2, registered=False)
    memory.register(48, offset)
    assert memory.status().regions[memory.name].offset == offset
    call(server, (memory.name, 0, 24), (memory.name, 24, 24))
    with refused("INVALID_ARGUMENT"):
        call(server, KEYS, (memory.name, 48, 24))
    assert memory.read() == before + KEYS + VALUES + BLANK


def test_the_number_of_regions_is_capped(system_region):
    memory = system_region(KEYS, registered=False)

    def register_many():
        for i in range(20_000):
            memory.register(name=f"alias_{i}")

    with refused("RESOURCE_EXHAUSTED"):
        register_many()
    memory.unregister("alias_0")
    memory.register()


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


def test_strings_that_are_rewritten_during_a_request(server, system_region):
    count = 20_000
    good = length_prefixed(b"JFK") * count
    keys = system_region(good)
    expected = [length_prefixed(b"New York") * count]
    options = {"model": "cities", "datatype": "BYTES", "shape": [count]}
    with under_load(lambda: call(server, whole(keys), **options) == expected) as outcomes:
        deadline = time.monotonic() + 0.5
        while time.monotonic() < deadline:
            keys.write(good.replace(b"\0JFK", b"\x7fJFK"))
            keys.write(good)
            time.sleep(0.001)
        wait_for_next(True, outcomes)
    assert set(outcomes) <= {True, "INVALID_ARGUMENT"}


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


def test_unregistering_under_load(server, region):
    keys, values = region(KEYS * MANY), region(BLANK * MANY)
    expected = [VALUES * MANY]

    def look_up():
        call(server, whole(keys), whole(values), shape=[3 * MANY])
        return call(server, whole(keys), shape=[3 * MANY]) == expected

    with under_load(look_up) as outcomes:
        for memory in [keys, values] * 5:
            wait_for_next(True, outcomes)
            memory.unregister(memory.name)
            wait_for_next("NOT_FOUND", outcomes)
            memory.register()
    assert set(outcomes) == {True, "NOT_FOUND"}
    assert [values.read()] == expected


def test_an_unregistered_region_is_unmapped(server, system_region):
    keys = system_region(KEYS)
    mappings = Path(f"/proc/{server.local.process.pid}/maps")
    assert call(server, whole(keys)) == [VALUES]
    assert keys.key in mappings.read_text()
    keys.unregister(keys.name)
    wait_until(lambda: keys.key not in mappings.read_text())


@pytest.mark.parametrize(("repeats", "left"), [(1, 0), (MANY, 0), (MANY, 1 << 20)])
@pytest.mark.parametrize("side", ["input", "output"])
def test_a_shrunk_region_fails_its_request_alone(server, system_region, side, repeats, left):
    keys, values = system_region(KEYS * repeats), system_region(BLANK * repeats)
    other = system_region(KEYS)
    os.truncate((keys if side == "input" else values).file, left)
    for _ in range(2):
        with refused_in_confidence(SHRUNK):
            call(server, whole(keys), whole(values), shape=[3 * repeats])
    assert call(server, whole(other)) == [VALUES]


def test_shrinking_in_the_middle_of_requests(server, system_region):
    keys, values = system_region(KEYS * MANY), system_region(BLANK * MANY)
    places = whole(keys), whole(values)
    with (
        under_load(lambda: call(server, *places, shape=[3 * MANY]) == [b""]) as outcomes,
        under_load(lambda: call(server, KEYS) == [VALUES], threads=1) as bystander,
    ):
        for memory in [keys, values] * 8:
            wait_for_next(True, outcomes)
            os.truncate(memory.file, 0)
            time.sleep(0.01)
            memory.unregister(memory.name)
            memory.write(KEYS * MANY)
            memory.register()
    assert set(outcomes) <= {True, "NOT_FOUND", *SHRUNK}
    assert set(bystander) == {True}


def test_cuda_regions_need_a_gpu(start_server, small_repository):
    server = start_server(small_repository, allow_shared_memory=True)
    with refused(["UNIMPLEMENTED", "FAILED_PRECONDITION", "INVALID_ARGUMENT"], "GPU"):
        server.client.register_cuda_shared_memory("r", base64.b64encode(bytes(64)), 0, 8)
    server.assert_serving()


@pytest.mark.parametrize("length", [0, 63, 65])
def test_a_cuda_handle_of_the_wrong_length(cuda_region, length):
    memory = cuda_region(KEYS, registered=False)
    memory.handle = base64.b64encode((base64.b64decode(memory.handle) + b"\0")[:length])
    with refused("INVALID_ARGUMENT", "64"):
        memory.register()


def test_a_cuda_handle_that_means_nothing(server, cuda_region):
    memory = cuda_region(KEYS, registered=False)
    for handle, gpu in ((base64.b64encode(bytes(64)), 0), (memory.handle, 999)):
        with refused_in_confidence("INVALID_ARGUMENT"):
            server.client.register_cuda_shared_memory(memory.name, handle, gpu, memory.size)
    memory.register()
    assert call(server, whole(memory)) == [VALUES]


def test_a_cuda_region_must_lie_within_its_allocation(cuda_region):
    memory = cuda_region(KEYS, registered=False)
    for size in (memory.allocated + 1, 2**64 - 1):
        with refused_in_confidence("INVALID_ARGUMENT"):
            memory.register(size)
    memory.register(memory.allocated)


def test_the_pytorch_example(gpu):
    pytest.importorskip("torch")
    command = [sys.executable, "-m", "examples.cuda_shared_memory"]
    output = subprocess.check_output(command, cwd=ROOT, text=True, timeout=300)
    assert output.count("on cuda:0, all correct") == 3


def test_outputs_that_overlap_each_other_are_refused(server, region):
    memory = region(BLANK * 2)
    request = ModelInferRequest(model_name="two")
    for name, offset in (("user_code", 0), ("price_code", 4)):
        parameters = request.outputs.add(name=name).parameters
        parameters["shared_memory_region"].string_param = memory.name
        parameters["shared_memory_offset"].int64_param = offset
        parameters["shared_memory_byte_size"].int64_param = 8
    with refused("INVALID_ARGUMENT", '"price_code" overlaps'):
        server.stub.ModelInfer(request, timeout=TIMEOUT)
