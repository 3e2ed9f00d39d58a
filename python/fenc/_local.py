"""A model that runs in this process."""

import json
import os
import re
import threading
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from fenc import _arrays, _native
from fenc._arrays import Port, ports_of
from fenc._frames import Labels, Transform, listed
from fenc._package import Package, size_of
from fenc.errors import InvalidInputError, ModelChangedError

Frame = TypeVar("Frame")

# A smaller model keeps a copy of its files, and so can be pickled whatever becomes of them.
_MAX_KEPT_BYTES = 64 << 20


class Placement(NamedTuple):
    """The arguments of `load` that say where a model runs."""

    device: str
    threads: int | None
    gpu_pool_bytes: int | None

    def load(self, path: str | os.PathLike[str], outputs: Labels = None) -> _native.LocalModel:
        match = re.fullmatch(r"(auto|cpu|cuda)|cuda:(\d{1,4})", self.device)
        if match is None:
            raise InvalidInputError(
                f"device is {self.device!r}; expected 'auto', 'cpu', 'cuda' or one such as 'cuda:1'"
            )
        if self.threads is not None and not 1 <= self.threads <= 1024:
            raise InvalidInputError(f"threads is {self.threads}; expected 1 to 1024")
        # Spark, Ray and joblib tell each worker its share of the cores in this way.
        share = re.fullmatch(r"[1-9]\d{0,2}", os.environ.get("OMP_NUM_THREADS", ""))
        threads = self.threads or (int(share[0]) if share else None)
        names = [] if outputs is None else listed(outputs)
        if outputs is not None and not names:
            raise InvalidInputError("outputs is empty; leave it out for the model's own")
        return _native.load(
            os.fsencode(path),
            match[1] or "cuda",
            int(match[2] or 0),
            threads,
            self.gpu_pool_bytes,
            names,
        )


class Model:
    """Made by `fenc.load`. Any number of threads may use it at once, and it can be pickled."""

    def __init__(
        self, native: _native.LocalModel, placement: Placement, package: Package | None
    ) -> None:
        self._native = native
        self._placement = placement
        self._package = package
        self._convert = partial(_arrays.convert, native)

    def run(
        self, inputs: Mapping[str, Any], outputs: Labels = None, *, like: Any = None
    ) -> dict[str, Any]:
        """Runs the model on one array for each input, and gives one for each output.

        An input is a NumPy array, a DLPack tensor, a list or a Texts. If any is on the GPU, the
        outputs are tensors of its framework, on the GPU. So they are if `like` is a tensor there,
        which suits image files. Otherwise they are NumPy arrays.

        >>> model.run({"city": ["Oslo", "Atlantis"]})
        {'city_index': array([ 1, -1])}
        """
        arrays = inputs if type(inputs) is dict else dict(inputs)
        wanted = () if outputs is None else listed(outputs)
        return self._native.run(arrays, wanted, self._convert, _arrays.allocate, like)

    def transform(
        self,
        frame: Frame,
        keep: Labels = None,
        *,
        columns: Labels = None,
        outputs: Labels = None,
        round: bool = False,
    ) -> Frame:
        """Runs the model on a pandas, Polars or Arrow frame, and gives the same kind of frame.

        The result has the columns in `keep`, and then one for each feature of the `outputs`. Inputs
        are found by name, unless `columns` lists those that fill them. A conversion that would
        change a number is an error; `round` allows those that only round to a float input.

        >>> model.transform(pandas.DataFrame({"city": ["Oslo", None], "y": [1, 0]}), keep=["y"])
           y  city_index
        0  1           1
        1  0          -1
        """
        result: Frame = Transform(frame, keep, columns, outputs, round).by(self._native)
        return result

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Writes it as the next version in a model's folder, or as a file that ends in .onnx.

        It appears in one step, so a server may be watching. The result is the ONNX file's path.

        >>> model.save("published/cities").as_posix()
        'published/cities/1/model.onnx'
        """
        return (self._package or Package.of(self._native)).save(Path(path))

    def unknown_keys(self) -> dict[str, int]:
        """For each feature, how many keys its tables have not known since the model was loaded."""
        return self._native.unknown_keys()

    def input_columns(self) -> list[str]:
        """The columns that `transform` reads."""
        return self._native.input_columns([])

    @property
    def name(self) -> str:
        return self._native.name

    @property
    def version(self) -> str:
        return self._native.version

    @property
    def fingerprint(self) -> str:
        """With `update`, it decides the answers. A server gives the same for the same files."""
        return self._native.fingerprint

    @property
    def update(self) -> int:
        """The number of the last update that its tables had when it was loaded, or 0."""
        number: int = self.plan.get("update", 0)
        return number

    @property
    def inputs(self) -> list[Port]:
        return ports_of(self._native.inputs)

    @property
    def outputs(self) -> list[Port]:
        return ports_of(self._native.outputs)

    @property
    def row_wise(self) -> bool:
        """Whether it is proved that each row's outputs depend on that row alone."""
        return self._native.row_wise

    @property
    def plan(self) -> dict[str, Any]:
        """Its steps, tables and memory, as `fenc-server --check --format json` gives them."""
        plan: dict[str, Any] = json.loads(self._native.plan)["models"][0]
        return plan

    def __repr__(self) -> str:
        return f"<fenc.Model {self.name!r} version {self.version}>"

    def __reduce__(self) -> tuple[object, tuple[Package, Placement]]:
        return load_package, (self._package or Package.of(self._native), self._placement)


def load(
    path: str | os.PathLike[str],
    device: str = "auto",
    *,
    outputs: Labels = None,
    threads: int | None = None,
    gpu_pool_bytes: int | None = None,
) -> Model:
    """Loads an ONNX file, a version's folder or a model's, with the model's fenc.yaml.

    `device` is "cpu", "cuda", one such as "cuda:1", or "auto", which uses a GPU if there is one,
    for the calls that it answers sooner. One call uses up to `threads` cores: by default
    OMP_NUM_THREADS, or all. `gpu_pool_bytes` is the GPU's working memory: by default 2 GiB.

    `outputs` names tensors to give in place of the model's own outputs. "before_estimator" stands
    for the features of a whole pipeline.

    >>> fenc.load("models/cities").outputs
    [Port(name='city_index', datatype='INT64', shape=(-1,))]
    """
    return open_model(path, Placement(str(device), threads, gpu_pool_bytes), outputs)


def open_model(
    path: str | os.PathLike[str],
    placement: Placement,
    outputs: Labels = None,
    *,
    is_scratch: bool = False,
) -> Model:
    """A model whose files are scratch keeps a copy of them, whatever their size."""
    native = placement.load(path, outputs)
    package = None
    with suppress(OSError, ModelChangedError):  # Pickling says so, if it is ever asked for.
        package = Package.of(native) if is_scratch or size_of(native) <= _MAX_KEPT_BYTES else None
    model = Model(native, placement, package)
    notes = model.plan["warnings"]
    # One is for each node that the GPU cannot run, causes first. With "auto", that is no surprise.
    fallbacks = [note for note in notes if ") runs on the CPU: " in note]
    spared = set(fallbacks if placement.device == "auto" else fallbacks[1:])
    for warning in (note for note in notes if note not in spared):
        warnings.warn(f"model {model.name!r}: {warning}", stacklevel=3)
    return model


_loading = threading.Lock()


@lru_cache(maxsize=8)
def _load_once(package: Package, placement: Placement, _process: int) -> Model:
    with package.unpacked() as folder:
        native = placement.load(folder)
    if (native.fingerprint, native.update_id) != (package.fingerprint, package.update_id):
        raise ModelChangedError(
            f"model {package.name!r} is not the one that was pickled; use one release of fenc in"
            " every process"
        )
    return Model(native, placement, package)


def load_package(package: Package, placement: Placement) -> Model:
    """A worker unpickles its model for every task, so the last few stay loaded."""
    with _loading:
        return _load_once(package, placement, os.getpid())
