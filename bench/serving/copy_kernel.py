"""The most that system shared memory can give: a kernel that only copies through the mapping."""

import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product

import cupy
import numpy as np
from cuda.bindings import runtime

SOURCE = """
extern "C" __global__ void copy(const WORD* from, WORD* to, long long words) {
  const long long stride = (long long)gridDim.x * blockDim.x;
  for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < words; i += stride) {
    to[i] = from[i];
  }
}
"""
WORD_BYTES = {"long long": 8, "longlong2": 16}
BLOCK_COUNTS = (32, 128, 1024, 8192, 65536)
THREADS = 256
REPETITIONS = 5


def _must(status: runtime.cudaError_t) -> None:
    if status != runtime.cudaError_t.cudaSuccess:
        raise RuntimeError(f"mapping the region failed: {status!r}")


@contextmanager
def mapped(address: int, size: int) -> Iterator[int]:
    """Yields the address at which kernels see this host memory."""
    cupy.cuda.Device(0).synchronize()  # Creates the context.
    _must(runtime.cudaHostRegister(address, size, runtime.cudaHostRegisterMapped)[0])
    try:
        status, device_address = runtime.cudaHostGetDevicePointer(address, 0)
        _must(status)
        yield int(device_address)
    finally:
        _must(runtime.cudaHostUnregister(address)[0])


def _seconds(launch: partial[None]) -> float:
    start, end = cupy.cuda.Event(), cupy.cuda.Event()
    start.record()
    launch()
    end.record()
    end.synchronize()
    return float(cupy.cuda.get_elapsed_time(start, end)) / 1000


def copy_seconds(source: int, target: int, size: int) -> float:
    """The median time of whichever word size and grid is fastest."""
    medians = []
    for (word, word_bytes), blocks in product(WORD_BYTES.items(), BLOCK_COUNTS):
        kernel = cupy.RawKernel(SOURCE.replace("WORD", word), "copy")
        arguments = (np.uint64(source), np.uint64(target), np.int64(size // word_bytes))
        launch = partial(kernel, (blocks,), (THREADS,), arguments)
        launch()
        medians.append(statistics.median(_seconds(launch) for _ in range(REPETITIONS)))
    return min(medians)
