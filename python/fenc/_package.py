"""A model's files as bytes, which is how it travels to a process that cannot see them."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from fenc import _native
from fenc.errors import ModelChangedError


def _paths_of(model: _native.LocalModel) -> dict[str, Path]:
    """By where each goes in a version's folder."""
    file, data, _, _ = model.files()
    onnx = Path(os.fsdecode(file))
    others = [Path(os.fsdecode(path)) for path in data]
    return {"model.onnx": onnx} | {str(path.relative_to(onnx.parent)): path for path in others}


def size_of(model: _native.LocalModel) -> int:
    return sum(path.stat().st_size for path in _paths_of(model).values())


@dataclass(frozen=True)
class Package:
    """Two are equal if they give the same answers under the same name."""

    name: str
    version: str
    fingerprint: str
    files: dict[str, bytes] = field(compare=False, repr=False)  # By path in the model's folder.

    @classmethod
    def of(cls, model: _native.LocalModel) -> "Package":
        changed = ModelChangedError(
            f"the files of model {model.name!r} have changed since it was loaded; load it again"
        )
        try:
            files = {
                f"{model.version}/{name}": path.read_bytes()
                for name, path in _paths_of(model).items()
            }
        except OSError as error:
            raise changed from error
        if model.files_changed():
            raise changed
        _, _, yaml, triton = model.files()
        files |= {
            name: text for name, text in [("fenc.yaml", yaml), ("config.pbtxt", triton)] if text
        }
        return cls(model.name, model.version, model.fingerprint, files)

    @contextmanager
    def unpacked(self) -> Iterator[Path]:
        """Its version's folder, for as long as a load takes."""
        with tempfile.TemporaryDirectory(prefix="fenc-") as scratch:
            folder = Path(scratch) / (self.name or "model")
            for name, contents in self.files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(contents)
            yield folder / self.version
