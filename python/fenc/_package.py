"""A model's files as bytes, which is how it travels to a process that cannot see them."""

import errno
import glob
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from fenc import _native
from fenc.errors import InvalidInputError, ModelChangedError


def _paths_of(model: _native.LocalModel) -> dict[str, Path]:
    """By where each goes in a version's folder."""
    file, data, deltas, _, _ = model.files()
    onnx = Path(os.fsdecode(file))
    others = [Path(os.fsdecode(path)) for path in data]
    updates = [Path(os.fsdecode(path)) for path in deltas]
    return (
        {"model.onnx": onnx}
        | {str(path.relative_to(onnx.parent)): path for path in others}
        | {"model" + path.name.removeprefix(onnx.stem): path for path in updates}
    )


def size_of(model: _native.LocalModel) -> int:
    return sum(path.stat().st_size for path in _paths_of(model).values())


@dataclass(frozen=True)
class Package:
    """Two are equal if they give the same answers under the same name."""

    name: str
    version: str
    fingerprint: str
    update_id: str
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
        *_, yaml, triton = model.files()
        files |= {
            name: text for name, text in [("fenc.yaml", yaml), ("config.pbtxt", triton)] if text
        }
        return cls(model.name, model.version, model.fingerprint, model.update_id, files)

    @contextmanager
    def unpacked(self) -> Iterator[Path]:
        """Its version's folder, for as long as a load takes."""
        with tempfile.TemporaryDirectory(prefix="fenc-") as scratch:
            folder = Path(scratch) / (self.name or "model")
            for name, contents in self.files.items():
                _write(folder / name, contents)
            yield folder / self.version

    def save(self, path: Path) -> Path:
        """See Model.save. Everything is written under a hidden name, which servers pass over."""
        onnx = f"{self.version}/model.onnx"
        is_one_file = path.suffix == ".onnx"
        if is_one_file and len(self.files) > 1:
            raise InvalidInputError(
                f"model {self.name!r} has settings, updates or external data; save it to a folder"
            )
        if not is_one_file:
            self._check_folder(path)
        folder = path.parent if is_one_file else path
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".fenc-", dir=folder) as hidden:
            for name, contents in self.files.items():
                _write(Path(hidden, name), contents, durably=True)
            if is_one_file:
                Path(hidden, onnx).replace(path)
                # The old file's updates would apply to one with the same bytes.
                for delta in folder.glob(f"{glob.escape(path.stem)}.{'[0-9a-f]' * 16}.*.delta"):
                    delta.unlink(missing_ok=True)
                return path
            for name in self._settings():
                Path(hidden, name).replace(path / name)
            return _publish(Path(hidden, self.version), path) / "model.onnx"

    def _settings(self) -> list[str]:
        return [name for name in self.files if "/" not in name]

    def _check_folder(self, path: Path) -> None:
        if (path / "model.onnx").exists():
            raise InvalidInputError(
                f"{path} has a model.onnx of its own, and so no versions; save to a new folder"
            )
        for name in self._settings():
            if (path / name).exists() and (path / name).read_bytes() != self.files[name]:
                raise InvalidInputError(
                    f"{path / name} is not this model's, and its versions would share it; delete"
                    " it, or save to a new folder"
                )


def _write(path: Path, contents: bytes, durably: bool = False) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(contents)
        if durably:
            file.flush()
            os.fsync(file.fileno())


def _publish(version: Path, model: Path) -> Path:
    """Makes it the model's newest version, also if another writer is doing the same."""
    while True:
        numbers = [int(entry.name) for entry in model.iterdir() if entry.name.isdecimal()]
        try:
            return version.rename(model / str(max(numbers, default=0) + 1))
        except OSError as error:
            if error.errno != errno.ENOTEMPTY:
                raise
