"""A client's side of a region, in system or CUDA memory."""

import uuid
from pathlib import Path

import numpy as np
import pytest


class SystemMemory:
    """An object that only this test knows. It is not mapped here, so it may shrink."""

    def __init__(self, client, contents):
        self.client, self.size = client, len(contents)
        self.name, self.key = f"region_{uuid.uuid4().hex}", f"/fenc_test_{uuid.uuid4().hex}"
        self.file = Path(f"/dev/shm{self.key}")
        self.file.write_bytes(contents)
        self.status = client.get_system_shared_memory_status
        self.unregister = client.unregister_system_shared_memory
        self.read = self.file.read_bytes

    def register(self, size=None, offset=0, name=None):
        size = self.size if size is None else size
        self.client.register_system_shared_memory(name or self.name, self.key, size, offset)

    def write(self, contents):
        with self.file.open("r+b") as file:
            file.write(contents)

    def destroy(self):
        self.file.unlink(missing_ok=True)


class CudaMemory:
    BLOCK = 2 << 20  # CUDA shares no less than this.

    def __init__(self, client, contents):
        self.cuda = pytest.importorskip("tritonclient.utils.cuda_shared_memory")
        self.client, self.size, self.name = client, len(contents), f"region_{uuid.uuid4().hex}"
        self.allocated = (self.size // self.BLOCK + 1) * self.BLOCK
        self.region = self.cuda.create_shared_memory_region(self.name, self.allocated, 0)
        self.handle = self.cuda.get_raw_handle(self.region)
        self.status = client.get_cuda_shared_memory_status
        self.unregister = client.unregister_cuda_shared_memory
        self.write(contents)

    def register(self, size=None, name=None):
        size = self.size if size is None else size
        self.client.register_cuda_shared_memory(name or self.name, self.handle, 0, size)

    def write(self, contents):
        self.cuda.set_shared_memory_region(self.region, [np.frombuffer(contents, np.uint8)])

    def read(self):
        return self.cuda.get_contents_as_numpy(self.region, np.uint8, [self.size]).tobytes()

    def destroy(self):
        self.cuda.destroy_shared_memory_region(self.region)


def whole(memory):
    return memory.name, 0, memory.size
