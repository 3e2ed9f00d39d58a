"""`fenc.connect` for asyncio: the same calls, awaited.

Each call runs on a thread of the client's own, so converting a frame never holds up the event loop.
One that is cancelled is not waited for, and ends at its timeout at the latest.
"""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from fenc import _remote
from fenc._frames import Labels

Frame = TypeVar("Frame")
Result = TypeVar("Result")


class Client:
    def __init__(self, blocking: _remote.Client, max_calls: int) -> None:
        self.blocking = blocking
        self._threads = ThreadPoolExecutor(max_calls, "fenc")

    def model(self, name: str, version: int | str | None = None) -> "RemoteModel":
        return RemoteModel(self, self.blocking.model(name, version))

    async def models(self) -> list[_remote.ModelStatus]:
        return await self._call(self.blocking.models)

    async def ready(self) -> bool:
        return await self._call(self.blocking.ready)

    async def _call(self, work: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)


class RemoteModel:
    """`blocking` is the same model's plain form, which has its inputs, outputs and plan."""

    def __init__(self, client: Client, blocking: _remote.RemoteModel) -> None:
        self.blocking = blocking
        self._client = client

    async def run(
        self, inputs: Mapping[str, Any], outputs: Labels = None, *, timeout: float | None = None
    ) -> dict[str, Any]:
        left = _countdown(timeout)
        return await self._client._call(lambda: self.blocking.run(inputs, outputs, timeout=left()))

    async def transform(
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
        left = _countdown(timeout)
        return await self._client._call(
            lambda: self.blocking.transform(
                frame,
                keep,
                columns=columns,
                outputs=outputs,
                round=round,
                across_updates=across_updates,
                timeout=left(),
            )
        )


def _countdown(timeout: float | None) -> Callable[[], float | None]:
    """The wait for a free thread counts against a timeout too."""
    deadline = _remote.deadline_after(timeout)
    return lambda: _remote.seconds_left(deadline)


def connect(address: str = "127.0.0.1:8001", *, max_calls: int = 64, **options: Any) -> Client:
    """Takes the options of `fenc.connect`. Calls beyond `max_calls` at once wait for their turn."""
    return Client(_remote.connect(address, **options), max_calls)
