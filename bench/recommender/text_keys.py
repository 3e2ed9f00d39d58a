"""Text keys on the GPU: already in its memory, and from a frame on the host."""

import os
from collections.abc import Iterator
from pathlib import Path

import cupy
import numpy as np
import pyarrow as pa
import torch

import fenc
from bench.common.tables import make_queries, make_table, save_model
from bench.common.timing import Comparison, Work, take_turns
from bench.frames.criteo import table_of
from bench.pipeline.data import make_batch, make_pipeline
from bench.pipeline.models import save_pipeline

KEYS, QUERIES, KEY_BYTES, FRAME_ROWS = 1_000_000, 2**25, 16, 2**20

# The reads that a lookup needs, and no more: a query, a slot, and the key that the slot names.
FLOOR = """
extern "C" __global__ void floor_of(const int* offsets, const char* data, const uint4* slots,
                                    const uint4* records, unsigned keys, long long* results) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  const uint4 query = *reinterpret_cast<const uint4*>(data + offsets[i]);
  unsigned bits = (query.z * 0x9e3779b9u ^ query.w) * 0x85ebca6bu;
  bits = (bits ^ bits >> 15) * 0xc2b2ae35u;
  const uint4 slot = slots[__umulhi(bits, keys)];
  const uint4 record = records[slot.x];
  results[i] = record.x ^ record.y ^ record.z ^ record.w ^ slot.y ^ slot.z ^ slot.w;
}"""


def waited_for(work: Work) -> Work:
    def run(turn: int) -> None:
        work(turn)
        torch.cuda.synchronize()

    return run


def in_gpu_memory(folder: Path, seconds: float) -> Iterator[Comparison]:
    random = np.random.default_rng(0)
    table = make_table("long string", KEYS, random)
    model = fenc.load(save_model(table, "lists", folder / "texts.onnx"), "cuda")
    queries, expected = make_queries(table, "uniform", QUERIES, random)
    offsets = torch.arange(QUERIES + 1, dtype=torch.int32, device="cuda") * KEY_BYTES
    data = torch.from_numpy(queries.view(np.uint8)).cuda()
    inputs = {"x": fenc.Texts(offsets, data)}
    np.testing.assert_array_equal(model.run(inputs)["y"].cpu(), expected)

    kernel = cupy.RawKernel(FLOOR, "floor_of")
    slots, records = cupy.asarray(random.integers(0, KEYS, (2, KEYS, 4), np.uint32))
    results = cupy.empty(QUERIES, cupy.int64)
    arguments = (*map(cupy.asarray, (offsets, data)), slots, records, np.uint32(KEYS), results)
    ways: dict[str, Work] = {
        "fenc": waited_for(lambda _: model.run(inputs)),
        "floor": waited_for(lambda _: kernel((QUERIES // 256,), (256,), arguments)),
    }
    times = take_turns(ways, seconds / 4)
    case = f"{QUERIES:,} text keys of {KEY_BYTES} bytes, table of {KEYS:,}"
    note = f"{QUERIES / times['fenc'] / 1e9:.1f} billion a second"
    yield Comparison(case, times["fenc"], "20 billion a second", QUERIES / 20e9, 1, note=note)
    yield Comparison(case, times["fenc"], "its reads alone", times["floor"])


def _bus(bytes_in: int, bytes_out: int) -> Work:
    """From and to pinned memory, both ways at once."""
    there = [torch.empty(size, dtype=torch.uint8, device="cuda") for size in (bytes_in, bytes_out)]
    here = [tensor.cpu().pin_memory() for tensor in there]
    copies = [(torch.cuda.Stream(), there[0], here[0]), (torch.cuda.Stream(), here[1], there[1])]

    def copy(_: int) -> None:
        for stream, target, source in copies:
            with torch.cuda.stream(stream):
                target.copy_(source, non_blocking=True)

    return waited_for(copy)


def host_frame(folder: Path, seconds: float) -> Iterator[Comparison]:
    pipeline = make_pipeline("string", KEYS)
    file = save_pipeline(pipeline, "lists", folder / "criteo")
    batch = make_batch(pipeline, FRAME_ROWS)
    frame = table_of(batch)
    models = {device: fenc.load(file, device) for device in ("cuda", "cpu", "auto")}
    plan = models["cuda"].plan
    assert (len(plan["steps"]), plan["fallbacks"]) == (1, [])
    ways: dict[str, Work] = {}
    for device, model in models.items():
        result: pa.Table = model.transform(frame)
        batch.check(result.to_pandas().to_numpy())
        ways[device] = lambda _, model=model: model.transform(frame)  # type: ignore[misc]
    times = take_turns(ways | {"bus": _bus(frame.nbytes, result.nbytes)}, seconds)
    case = f"Criteo with text keys, an Arrow table of {FRAME_ROWS:,} rows"
    sizes = f"{frame.nbytes / 1e6:.0f} MB in, {result.nbytes / 1e6:.0f} MB out"
    yield Comparison(case, times["cuda"], "the bus", times["bus"], 0.6, note=sizes)
    cores = len(os.sched_getaffinity(0))
    yield Comparison(case, times["cuda"], f"fenc on {cores} cores", times["cpu"], 2)
    yield Comparison(case, times["cuda"], 'fenc with device="auto"', times["auto"])
