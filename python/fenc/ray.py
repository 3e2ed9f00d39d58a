"""Runs a model on a Ray Dataset, with map_batches."""

from typing import TYPE_CHECKING, Any

import pyarrow as pa

from fenc._frames import Labels
from fenc._workers import Job, ModelOrPath, open_for_workers

if TYPE_CHECKING:
    from ray.data import Dataset


class FencTransform:
    """One for each actor. Ray names the dataset's stage after it."""

    def __init__(self, stored_job: list[Any]) -> None:
        import ray

        self._job: Job = ray.get(stored_job[0])
        # Ray hides the GPUs that it has not given to this actor.
        self._model = self._job.load("cuda" if ray.get_gpu_ids() else None)

    def __call__(self, batch: pa.Table) -> pa.Table:
        return self._job.run(self._model, batch)


def transform(
    dataset: "Dataset",
    model: ModelOrPath,
    keep: Labels = None,
    *,
    columns: Labels = None,
    outputs: Labels = None,
    round: bool = False,
    **map_batches: Any,
) -> "Dataset":
    """As `Model.transform`, lazily, on Ray's actors. Each loads the model once.

    Other keywords go to `Dataset.map_batches`. With `num_gpus`, an actor uses its GPU.
    """
    import ray

    job = Job.of(*open_for_workers(model), keep, columns, outputs, round)
    if map_batches.get("num_gpus"):
        map_batches.setdefault("batch_size", 65_536)  # Ray insists on one.
    return dataset.map_batches(
        FencTransform, batch_format="pyarrow", fn_constructor_args=([ray.put(job)],), **map_batches
    )
