"""Regions that a client rewrites, unregisters or shrinks while the server uses them."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Event

import grpc
import pytest

from ..harness import wait_until
from ..test_strings import length_prefixed
from .calls import BLANK, KEYS, MANY, VALUES, call, refused_in_confidence
from .memory import whole

# The protocol has no code for a region that has shrunk.
SHRUNK = ["INVALID_ARGUMENT", "FAILED_PRECONDITION", "OUT_OF_RANGE"]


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


@pytest.mark.parametrize("left", [0, 1 << 20])
def test_a_region_that_shrank_and_grew_has_its_new_contents(server, system_region, left):
    keys, values = system_region(BLANK * MANY), system_region(BLANK * MANY)
    call(server, whole(keys), whole(values), shape=[3 * MANY])
    for memory, contents in [(keys, KEYS), (values, BLANK)]:
        os.truncate(memory.file, left)
        memory.write(contents * MANY)
    call(server, whole(keys), whole(values), shape=[3 * MANY])
    assert values.read() == VALUES * MANY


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
