"""The client's side of a shared-memory region, of either kind."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count

import numpy as np
from tritonclient.grpc import InferenceServerClient
from tritonclient.utils import shared_memory

from bench.common.tables import Array
from bench.serving.results import CUDA

REGION_NUMBERS = count()
# CUDA shares whole blocks of this size, so a smaller region would have neighbours.
CUDA_BLOCK_BYTES = 2 << 20


class SystemRegion:
    def __init__(self, name: str, size: int) -> None:
        self.name, self.size = name, size
        self._handle = shared_memory.create_shared_memory_region(name, f"/{name}", size)

    def register(self, client: InferenceServerClient, stack: ExitStack) -> None:
        client.register_system_shared_memory(self.name, f"/{self.name}", self.size)
        stack.callback(client.unregister_system_shared_memory, self.name)

    def write(self, arrays: list[Array]) -> None:
        shared_memory.set_shared_memory_region(self._handle, arrays)

    def read(self, like: Array) -> Array:
        return np.array(shared_memory.get_contents_as_numpy(self._handle, like.dtype, like.shape))

    def address(self) -> int:
        return int(shared_memory.get_contents_as_numpy(self._handle, np.uint8, [1]).ctypes.data)

    def destroy(self) -> None:
        shared_memory.destroy_shared_memory_region(self._handle)


class CudaRegion:
    def __init__(self, name: str, size: int) -> None:
        # It cannot be imported without CUDA's Python bindings.
        from tritonclient.utils import cuda_shared_memory

        self.name, self.size = name, -(-size // CUDA_BLOCK_BYTES) * CUDA_BLOCK_BYTES
        self._library = cuda_shared_memory
        self._handle = self._library.create_shared_memory_region(name, self.size, 0)

    def register(self, client: InferenceServerClient, stack: ExitStack) -> None:
        raw_handle = self._library.get_raw_handle(self._handle)
        client.register_cuda_shared_memory(self.name, raw_handle, 0, self.size)
        stack.callback(client.unregister_cuda_shared_memory, self.name)

    def write(self, arrays: list[Array]) -> None:
        self._library.set_shared_memory_region(self._handle, arrays)

    def read(self, like: Array) -> Array:
        contents: Array = self._library.get_contents_as_numpy(self._handle, like.dtype, like.shape)
        return contents

    def destroy(self) -> None:
        self._library.destroy_shared_memory_region(self._handle)
        del self._handle  # The last reference frees the memory.


Region = SystemRegion | CudaRegion


@contextmanager
def registered_region(client: InferenceServerClient, path: str, size: int) -> Iterator[Region]:
    name = f"fenc_{os.getpid()}_{next(REGION_NUMBERS)}"
    region = CudaRegion(name, size) if path == CUDA else SystemRegion(name, size)
    with ExitStack() as stack:
        stack.callback(region.destroy)
        region.register(client, stack)
        yield region
