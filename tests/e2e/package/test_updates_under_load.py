"""Random updates, compactions and kills, while two replicas serve, against a plain dictionary."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fenc
from tests.e2e.harness import wait_until
from tests.e2e.models import small_table, with_table, write_model, written
from tests.support.local_server import ROOT, LocalServer, server_command

KEYS = np.arange(400)
TEXTS = np.array([f"{'long' * (key % 7)}{key}" for key in KEYS], object)
# Each update gives this key its own number, so a reply says which state it must show.
STAMP = 0


def changes_of(number):
    random = np.random.default_rng(number)
    changed, deleted = np.split(random.choice(KEYS[1:], 40, replace=False), [25])
    return np.append(changed, STAMP), np.append(random.integers(1, 10**12, 25), number), deleted


class States:
    """The values of KEYS after each update."""

    def __init__(self):
        self._table = {key: 0 if key == STAMP else 7 for key in KEYS[::2]}
        self._states = [self._listed()]
        self._lock = threading.Lock()

    def _listed(self):
        return [self._table.get(key, -1) for key in KEYS]

    def __getitem__(self, number):
        with self._lock:
            while len(self._states) <= number:
                keys, values, deleted = changes_of(len(self._states))
                self._table |= dict(zip(keys, values, strict=True))
                for key in deleted:
                    self._table.pop(key, None)
                self._states.append(self._listed())
            return self._states[number]


def write_for_ever(folder):
    """Prints each update's number once it is acknowledged."""
    number = fenc.load(folder, "cpu").update
    while True:
        keys, values, deleted = changes_of(number + 1)
        number = fenc.update(
            folder,
            fenc.Changes("by_number", (keys, values), deleted),
            fenc.Changes("by_text", (TEXTS[keys], values), TEXTS[deleted]),
        )
        print(number, flush=True)
        if np.random.default_rng(number).random() < 0.1:
            fenc.compact(folder)
        time.sleep(0.002)


def two_table_model(states):
    graph = written("""g (int64[N] key, string[N] text) => (int64[N] by_number, int64[N] by_text) {
        by_number = ai.onnx.ml.LabelEncoder(key)
        by_text = ai.onnx.ml.LabelEncoder(text)
    }""")
    with_table(graph, "by_number", KEYS[::2], states[0][::2], [-1])
    return with_table(graph, "by_text", TEXTS[::2], states[0][::2], [-1])


def checked_number(model, states):
    result = model.run({"key": KEYS, "text": TEXTS})
    number = int(result["by_number"][STAMP])
    assert result["by_number"].tolist() == result["by_text"].tolist() == states[number]
    return number


def call_until(stop, model, states):
    seen = [0]
    while not stop.is_set():
        seen.append(checked_number(model, states))
        assert seen[-1] >= seen[-2]
    return len(set(seen))


def kill_a_writer(folder, random):
    """Gives the number of its last acknowledged update."""
    command = [sys.executable, "-m", "tests.e2e.package.test_updates_under_load", folder]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as writer:
        first = writer.stdout.readline()
        time.sleep(random.uniform(0.05, 0.6))
        writer.kill()
        return int((first + writer.stdout.read()).split()[-1])


def test_replicas_restarts_and_killed_writers_agree(start_server, device, tmp_path):
    states, random, stop = States(), np.random.default_rng(0), threading.Event()
    repository = tmp_path / "models"
    folder = write_model(repository, "m", two_table_model(states))
    options = {"device": device, "poll_seconds": 0.01}
    addresses = [start_server(repository, **options).local.address for _ in range(2)]
    replicas = [fenc.connect(address).model("m") for address in addresses]
    with ThreadPoolExecutor(2) as pool:
        callers = [pool.submit(call_until, stop, replica, states) for replica in replicas]
        try:
            for _ in range(6):
                with (tmp_path / "log").open("w") as log:
                    third = subprocess.Popen(server_command(repository, **options), stderr=log)
                try:
                    acknowledged = kill_a_writer(folder, random)
                    stored = checked_number(fenc.load(folder, "cpu"), states)
                    assert stored in (acknowledged, acknowledged + 1)
                    # If it meets a compaction as it starts, it is ready only later.
                    started = fenc.connect(LocalServer(third, tmp_path / "log").address)
                    wait_until(started.ready)
                    for model in [*replicas, started.model("m")]:
                        wait_until(lambda m=model, n=stored: checked_number(m, states) == n)
                finally:
                    third.kill()
                    third.wait()
        finally:
            stop.set()
        assert all(caller.result() > 6 for caller in callers)


@pytest.mark.parametrize("compacts", [False, True])
def test_two_writers_lose_nothing(tmp_path, compacts):
    folder = write_model(tmp_path, "m", small_table())
    code = f"""if True:
        import sys, fenc
        for key in range(int(sys.argv[1]), 200, 2):
            print(fenc.update({str(folder)!r}, set={{key: -key, 1: key}}), key)
            if {compacts} and key % 7 == 0:
                fenc.compact({str(folder)!r})"""
    commands = [[sys.executable, "-c", code, start] for start in ("10", "11")]
    with ThreadPoolExecutor(2) as pool:
        lines = b"".join(pool.map(subprocess.check_output, commands)).splitlines()
    key_of = dict(map(int, line.split()) for line in lines)
    assert sorted(key_of) == list(range(1, 191))
    result = fenc.load(folder, "cpu").run({"X": [1, *range(10, 200)]})["Y"]
    assert result.tolist() == [key_of[190], *range(-10, -200, -1)]


if __name__ == "__main__":
    write_for_ever(sys.argv[1])
