"""A model on a server, with the same calls as one in this process."""

import json
import math
import os
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeVar

from fenc import _arrays, _native
from fenc._arrays import Port, ports_of
from fenc._frames import Labels, Transform, listed
from fenc.errors import Error, InvalidInputError, ModelChangedError

Frame = TypeVar("Frame")
Result = TypeVar("Result")
Path = str | os.PathLike[str]

# While a new version rolls out, replicas differ. A block is sent to this many before its frame is
# started again, after the next of these waits.
_REPLICAS_TRIED = 8
_WAITS = [0, 0.05, 0.2, 1]
_CALLS_ON_A_CONNECTION = 2
_MAX_CALLS = 32

_process_with_grpc: int | None = None


def _check_not_forked() -> None:
    if _process_with_grpc not in (None, os.getpid()):
        raise Error(
            "gRPC cannot be used after a fork of a process that has used it; connect only after"
            " the fork, or start workers with the 'spawn' or 'forkserver' method"
        )


def _seconds(timeout: float | None) -> float:
    if timeout is not None and not timeout > 0:
        raise InvalidInputError(f"timeout is {timeout}; expected seconds above 0, or None")
    return math.inf if timeout is None else float(timeout)


class ModelStatus(NamedTuple):
    name: str
    version: str
    state: str  # Such as "READY".
    reason: str  # Why it is not ready.


class Client:
    """Made by `fenc.connect`. Any number of threads may use it at once, and it can be pickled."""

    def __init__(self, options: dict[str, Any]) -> None:
        global _process_with_grpc
        _check_not_forked()
        _process_with_grpc = os.getpid()
        self._options = options
        self._native = _native.connect(options)

    def model(self, name: str, version: int | str | None = None) -> "RemoteModel":
        """With no version, each call goes to the one that the server prefers at that time."""
        return RemoteModel(self, name, "" if version is None else str(version))

    def models(self) -> list[ModelStatus]:
        _check_not_forked()
        return [ModelStatus(*model) for model in self._native.models()]

    def ready(self) -> bool:
        _check_not_forked()
        return self._native.ready()

    def __repr__(self) -> str:
        return f"<fenc.Client {self._options['address']}>"

    def __reduce__(self) -> tuple[object, ...]:
        return Client, (self._options,)


class RemoteModel:
    """Made by `Client.model`. It asks the server nothing until it is used."""

    def __init__(self, client: Client, name: str, version: str) -> None:
        self.name = name
        self._client = client
        self._version = version
        self._described: _native.Described | None = None

    def run(
        self, inputs: Mapping[str, Any], outputs: Labels = None, *, timeout: float | None = None
    ) -> dict[str, Any]:
        """As `Model.run`, in one call. A `timeout` in seconds replaces the client's."""
        arrays, wanted = dict(inputs), listed(outputs)
        return self._on_one_version(
            lambda model: model.run(arrays, wanted, partial(_arrays.convert, model)), timeout
        )

    def transform(
        self,
        frame: Frame,
        keep: Labels = None,
        *,
        columns: Labels = None,
        outputs: Labels = None,
        round: bool = False,
        across_updates: bool = False,
        timeout: float | None = None,
    ) -> Frame:
        """As `Model.transform`. A large frame goes in several calls at once, all to one version.

        The client's timeout is for each call. A `timeout` here is for the whole frame. With
        `across_updates`, its calls may see different updates of the tables.
        """
        result: Frame = self._on_one_version(
            Transform(frame, keep, columns, outputs, round).by, timeout, across_updates
        )
        return result

    def input_columns(self) -> list[str]:
        return self._current().input_columns([])

    @property
    def fingerprint(self) -> str | None:
        """Equal to that of a model that is loaded from the same files. Only fenc gives one."""
        return self._describe().fingerprint

    @property
    def update(self) -> int:
        """The number of the last update that the server's tables have now, or 0."""
        return int(self._describe().update or 0)

    @property
    def inputs(self) -> list[Port]:
        return ports_of(self._current().inputs)

    @property
    def outputs(self) -> list[Port]:
        return ports_of(self._current().outputs)

    @property
    def row_wise(self) -> bool:
        return self._current().row_wise

    @property
    def plan(self) -> dict[str, Any] | None:
        text = self._describe().plan
        return json.loads(text)["models"][0] if text else None

    def __repr__(self) -> str:
        return f"<fenc.RemoteModel {self.name!r} at {self._client._options['address']}>"

    def __reduce__(self) -> tuple[object, ...]:
        return RemoteModel, (self._client, self.name, self._version)

    def _describe(self, deadline: float | None = None) -> _native.Described:
        _check_not_forked()
        self._described = self._client._native.describe(
            self.name, self._version, seconds_left(deadline)
        )
        return self._described

    def _current(self) -> _native.PinnedModel:
        return self._pin(self._describe(), 1, None)

    def _pin(
        self,
        described: _native.Described,
        tries: int,
        deadline: float | None,
        across_updates: bool = False,
    ) -> _native.PinnedModel:
        options = self._client._options
        connections = options["connections"] * (options["address"].count(",") + 1)
        calls = min(_CALLS_ON_A_CONNECTION * connections, _MAX_CALLS)
        return self._client._native.pin(
            self.name,
            self._version,
            described,
            calls,
            tries,
            across_updates,
            seconds_left(deadline),
        )

    def _on_one_version(
        self,
        work: Callable[[_native.PinnedModel], Result],
        timeout: float | None,
        across_updates: bool = False,
    ) -> Result:
        """The description is kept from call to call. Each reply shows whether it still holds."""
        _check_not_forked()
        deadline = deadline_after(timeout)
        described, tries = self._described or self._describe(deadline), 1
        for wait in _WAITS:
            try:
                return work(self._pin(described, tries, deadline, across_updates))
            except (InvalidInputError, ModelChangedError) as error:
                # A new version may take other inputs than the one that was described.
                before, described = described, self._describe(deadline)
                if (
                    isinstance(error, InvalidInputError)
                    and described.fingerprint == before.fingerprint
                ):
                    raise
            time.sleep(wait)
            tries = _REPLICAS_TRIED
        return work(self._pin(described, tries, deadline, across_updates))


def deadline_after(timeout: float | None) -> float | None:
    return None if timeout is None else time.monotonic() + _seconds(timeout)


def seconds_left(deadline: float | None) -> float | None:
    return None if deadline is None else max(deadline - time.monotonic(), 1e-3)


def connect(
    address: str = "127.0.0.1:8001",
    *,
    timeout: float | None = 60,
    connections: int = 4,
    max_attempts: int = 7,
    tls: bool = False,
    ca_cert: Path | None = None,
    cert: Path | None = None,
    key: Path | None = None,
    server_name: str | None = None,
    token: str | None = None,
    token_file: Path | None = None,
) -> Client:
    """A client of the server at HOST:PORT or unix:PATH, or of several with commas between.

    It connects at its first call. `timeout` is the seconds for each call, with its attempts; only
    an unavailable server is tried again. Any of `ca_cert`, `cert`, `key` and `server_name` turns
    TLS on. A `token_file` is read again when it changes.
    """
    given = {
        "ca_cert": ca_cert,
        "cert": cert,
        "key": key,
        "server_name": server_name,
        "token": token,
        "token_file": token_file,
    }
    # An unset environment variable must not turn TLS off.
    if empty := [name for name, value in given.items() if value == ""]:
        raise InvalidInputError(f"{empty[0]} is empty; give it a value, or None")
    texts = {name: os.fspath(value or "") for name, value in given.items()}
    return Client(
        {
            "address": address,
            "timeout": _seconds(timeout),
            "connections": connections,
            "max_attempts": max_attempts,
            "tls": tls,
            **texts,
        }
    )
