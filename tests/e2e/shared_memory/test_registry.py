"""Registering, listing and unregistering regions."""

import base64
import os

import pytest

from ..harness import refused
from .calls import (
    BLANK,
    KEYS,
    UNTOUCHED,
    VALUES,
    call,
    refused_in_confidence,
)
from .memory import SystemMemory, whole

EXTENSIONS = {"system_shared_memory", "cuda_shared_memory"}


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
    ["", "/", "..", "//{}", "/./{}", "/../shm/{}", "/dev/shm/{}", "/{}/", "/{}\0x", "/{} "],
    ids=repr,
)
def test_bad_keys(system_region, pattern):
    memory = system_region(KEYS, registered=False)
    memory.key = pattern.format(memory.file.name)
    with refused_in_confidence("INVALID_ARGUMENT"):
        memory.register()
    assert not memory.status().regions


@pytest.mark.parametrize("pattern", ["{}", "/{}_input:0", "{} é+=,@"])
def test_a_key_is_any_name_with_or_without_its_slash(server, system_region, pattern):
    memory = system_region(KEYS, registered=False)
    memory.key = pattern.format(memory.file.name)
    memory.file = memory.file.rename(memory.file.with_name(memory.key.lstrip("/")))
    memory.register()
    assert memory.status().regions[memory.name].key == memory.key
    assert call(server, whole(memory)) == [VALUES]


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
