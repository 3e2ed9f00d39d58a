"""Runs a model on a Spark DataFrame, with mapInArrow."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from fenc._frames import Labels
from fenc._workers import Job, ModelOrPath, open_for_workers

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# Spark has no unsigned or 16-bit float types. These hold every value of each.
_WIDER = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
}


def _widened(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.cast(
        pa.schema(field.with_type(_WIDER.get(field.type, field.type)) for field in batch.schema)
    )


def _select(dataframe: "DataFrame", names: list[str]) -> "DataFrame":
    # Unquoted, a name with a dot would be a field of a struct.
    return dataframe.select([f"`{name.replace('`', '``')}`" for name in names])


def select_plainly(dataframe: "DataFrame", names: list[str]) -> "DataFrame":
    """mapInArrow does not quote its columns' names, so they travel under plain ones."""
    return _select(dataframe, names).toDF(*(f"c{i}" for i in range(len(names))))


def _run_partition(
    job: Job, names: list[str], batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    from pyspark import TaskContext

    gpus = TaskContext.get().resources().get("gpu")
    model = job.load(f"cuda:{gpus.addresses[0]}" if gpus else None)
    for batch in batches:
        yield _widened(job.run(model, batch.rename_columns(names)))


def transform(
    dataframe: "DataFrame",
    model: ModelOrPath,
    keep: Labels = None,
    *,
    columns: Labels = None,
    outputs: Labels = None,
    round: bool = False,
) -> "DataFrame":
    """As `Model.transform`, lazily, on Spark's workers. Each loads the model once.

    A task uses a GPU if Spark gives it one, by spark.task.resource.gpu.amount.
    """
    from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
    from pyspark.sql.types import StructType

    opened, placement = open_for_workers(model)
    job = Job.of(opened, placement, keep, columns, outputs, round)
    present = [name for name in job.needed_columns() if name in dataframe.columns]
    selected = _select(dataframe, present)
    # No rows are enough to find the result's columns, and to raise any error that they would.
    nothing = pa.RecordBatch.from_pylist([], to_arrow_schema(selected.schema))
    made = from_arrow_schema(_widened(job.run(opened, nothing)).schema)
    schema = StructType(
        [selected.schema[field.name] if field.name in job.keep else field for field in made]
    )

    # A broadcast goes to each worker once. Spark Connect has none, and sends it with every task.
    is_connect = type(dataframe).__module__.startswith("pyspark.sql.connect")
    sent: Any = job if is_connect else dataframe.sparkSession.sparkContext.broadcast(job)
    return select_plainly(dataframe, present).mapInArrow(
        lambda batches: _run_partition(sent if is_connect else sent.value, present, batches), schema
    )
