from collections.abc import Callable, Sequence
from typing import Any

import numpy.typing as npt

version: str

Port = tuple[str, str, list[int] | None]
Convert = Callable[[str, Any], object]

class OutputFrame:
    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]: ...
    def blocks(self) -> list[tuple[list[str], npt.NDArray[Any] | None]]: ...

class RowModel:
    @property
    def name(self) -> str: ...
    @property
    def inputs(self) -> list[Port]: ...
    @property
    def outputs(self) -> list[Port]: ...
    @property
    def row_wise(self) -> bool: ...
    def input_columns(self, named: Sequence[str], /) -> list[str]: ...
    def transform(
        self, columns: list[Any], named: Sequence[str], outputs: Sequence[str], rounds: bool, /
    ) -> OutputFrame: ...

class LocalModel(RowModel):
    @property
    def plan(self) -> str: ...
    @property
    def version(self) -> str: ...
    @property
    def fingerprint(self) -> str: ...
    def run(
        self,
        inputs: dict[str, Any],
        outputs: Sequence[str],
        convert: Convert,
        allocate: Callable[[Any, tuple[int, ...], str], object],
        like: object,
        /,
    ) -> dict[str, Any]: ...
    def unknown_keys(self) -> dict[str, int]: ...
    def files(self) -> tuple[bytes, list[bytes], bytes, bytes]: ...
    def files_changed(self) -> bool: ...

class Described:
    @property
    def fingerprint(self) -> str | None: ...
    @property
    def plan(self) -> str | None: ...

class PinnedModel(RowModel):
    def run(
        self, inputs: dict[str, Any], outputs: Sequence[str], convert: Convert, /
    ) -> dict[str, Any]: ...

class Client:
    def ready(self) -> bool: ...
    def models(self) -> list[tuple[str, str, str, str]]: ...
    def describe(self, name: str, version: str, seconds: float | None, /) -> Described: ...
    def pin(
        self,
        name: str,
        version: str,
        described: Described,
        threads: int,
        tries: int,
        seconds: float | None,
        /,
    ) -> PinnedModel: ...

def load(
    path: bytes,
    device: str,
    gpu: int,
    threads: int | None,
    pool_bytes: int | None,
    outputs: list[str],
    /,
) -> LocalModel: ...
def connect(options: dict[str, object], /) -> Client: ...
