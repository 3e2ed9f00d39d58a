"""What fenc.spark and fenc.ray share: a model and its arguments, on their way to a worker."""

import os
from dataclasses import dataclass

import pyarrow as pa

from fenc._frames import Labels, listed
from fenc._local import Model, Placement, load, load_package
from fenc._package import Package
from fenc.errors import InvalidInputError

ModelOrPath = Model | str | os.PathLike[str]


def open_for_workers(model: ModelOrPath) -> tuple[Model, Placement]:
    """The model for the driver, and where the workers should run it."""
    if isinstance(model, Model):
        opened, placement = model, model._placement
    elif isinstance(model, str | os.PathLike):
        opened, placement = load(model, "cpu"), Placement("auto", None, None)
    else:
        raise TypeError(f"the model must be a path, or come from fenc.load, not {model!r}")
    if not opened.row_wise:
        raise InvalidInputError(
            f"model {opened.name!r} is not proved row-wise, so its values would depend on how the"
            " rows are cut into batches; run all of them at once, with its transform"
        )
    return opened, placement


@dataclass(frozen=True)
class Job:
    package: Package
    placement: Placement
    keep: list[str]
    columns: list[str]
    outputs: list[str]
    rounds: bool

    @classmethod
    def of(
        cls,
        model: Model,
        placement: Placement,
        keep: Labels,
        columns: Labels,
        outputs: Labels,
        rounds: bool,
    ) -> "Job":
        inputs = model._native.input_columns(listed(columns))
        package, _ = model.__reduce__()[1]
        return cls(package, placement, listed(keep), inputs, listed(outputs), rounds)

    def needed_columns(self) -> list[str]:
        return list(dict.fromkeys(self.keep + self.columns))

    def load(self, gpu: str | None) -> Model:
        """`gpu` is the one that the scheduler gave this worker, such as "cuda:1"."""
        if self.placement.device == "cpu":
            device = "cpu"
        else:
            device = gpu or ("cpu" if self.placement.device == "auto" else self.placement.device)
        return load_package(self.package, self.placement._replace(device=device))

    def run(self, model: Model, batch: pa.Table | pa.RecordBatch) -> pa.Table | pa.RecordBatch:
        return model.transform(
            batch, self.keep, columns=self.columns, outputs=self.outputs, round=self.rounds
        )
