"""Load for the soak: `fenc bench` presses, and a Python caller checks every reply that it gets."""

import json
import subprocess
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from tritonclient.grpc import InferenceServerClient
from tritonclient.utils import InferenceServerException

from bench.common.tables import Array
from tests.soak.figures import Figure, none_of
from tests.soak.watch import WAIT_SECONDS, answered, wait_for
from tests.support.inference import to_inputs
from tests.support.local_server import CLIENT, LocalServer

# For a load that is stopped when its part is done. It ends by itself if the soak is killed.
UNTIL_STOPPED = 900
PAUSE_SECONDS = 0.005

Report = dict[str, Any]  # As `fenc bench --format json` prints it.


class Question(Protocol):
    x: Array

    def answer(self, version: int) -> Array: ...


class Bench:
    """A running `fenc bench`."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process

    def await_calls(self, server: LocalServer, total: int) -> None:
        """Until the server has answered this many since it started."""
        ended = self.process.poll
        wait_for("calls from fenc bench", lambda: answered(server) >= total or ended() is not None)
        if ended() is not None:
            raise RuntimeError(f"fenc bench ended early: {self.process.communicate()[1]}")

    def report(self, seconds_left: float = 0) -> Report:
        output, errors = self.process.communicate(timeout=seconds_left + WAIT_SECONDS)
        if not output:
            raise RuntimeError(f"fenc bench gave no report: {errors}")
        report: Report = json.loads(output)
        return report

    def stop(self) -> Report:
        if self.process.poll() is not None:
            raise RuntimeError(f"fenc bench ended early: {self.process.communicate()[1]}")
        self.process.terminate()
        return self.report()


class Load:
    """Requests that each send all of `x`."""

    def __init__(self, model: str, x: Array, folder: Path) -> None:
        file = folder / f"{model}.npy"
        np.save(file, x)
        self._command = [str(CLIENT), "bench", model, f"--input=x={file}", f"--rows={len(x)}"]

    @contextmanager
    def start(self, address: str, **options: float) -> Iterator[Bench]:
        """An option is a flag's name with underscores."""
        flags = [
            f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
            for name, value in {"seconds": UNTIL_STOPPED, "warmup_seconds": 0, **options}.items()
            if value is not False
        ]
        command = [*self._command, f"--url={address}", "--format=json", *flags]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as process:
            try:
                yield Bench(process)
            finally:
                process.kill()

    def run(self, address: str, seconds: float, **options: float) -> Report:
        with self.start(address, seconds=seconds, **options) as bench:
            return bench.report(seconds)


def failed_calls(name: str, *reports: Report) -> Figure:
    errors = sum(report["errors"] for report in reports)
    example = next((report["first_error"] for report in reports if report["errors"]), "")
    note = example or f"of {sum(report['calls'] for report in reports):,}"
    return Figure(name, errors, "calls", at_most=0, note=note)


class Checker:
    """Compares each reply with the answer of the version that it names."""

    def __init__(self, client: InferenceServerClient, model: str, question: Question) -> None:
        inputs = to_inputs({"x": question.x})
        self._call: Callable[[], Any] = lambda: client.infer(
            model, inputs, client_timeout=WAIT_SECONDS
        )
        self._question = question
        self.right = 0
        self.wrong = 0
        self.version = 0  # Of the last reply. An older one after it is wrong.
        self.failures: Counter[str] = Counter()

    def check(self) -> None:
        try:
            result = self._call()
        except InferenceServerException as error:
            self.failures[f"{error.status()}: {error.message()}"] += 1
            return
        version = int(result.get_response().model_version)
        expected = self._question.answer(version)
        if version >= self.version and np.array_equal(result.as_numpy("y"), expected):
            self.right += 1
        else:
            self.wrong += 1
        self.version = version

    @contextmanager
    def checking(self) -> Iterator[None]:
        done = threading.Event()

        def check_until_done() -> None:
            while not done.wait(PAUSE_SECONDS):
                self.check()

        with ThreadPoolExecutor(1) as thread:
            checks = thread.submit(check_until_done)
            try:
                yield
            finally:
                done.set()
        checks.result()

    def figures(self, when: str) -> Iterator[Figure]:
        example = next(iter(self.failures), "")
        yield none_of(f"Failed checks {when}", self.failures.total(), example)
        note = f"of {self.right + self.wrong:,}"
        yield Figure(f"Wrong replies {when}", self.wrong, "calls", at_most=0, note=note)


def check_once(server: LocalServer, model: str, question: Question, when: str) -> Iterator[Figure]:
    with InferenceServerClient(server.address) as client:
        checker = Checker(client, model, question)
        checker.check()
    return checker.figures(when)
