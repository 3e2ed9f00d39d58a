"""Encodes PyTorch tensors that never leave the GPU, through CUDA shared memory.

usage: python -m examples.cuda_shared_memory

It needs a GPU, PyTorch and tritonclient[cuda]. The client and the server must share that GPU.
"""

import math
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from tritonclient.grpc import InferenceServerClient, InferInput, InferRequestedOutput
from tritonclient.utils import cuda_shared_memory, triton_to_np_dtype

from tests.support.local_server import local_server
from tests.support.onnx_models import label_encoder, make_model, tensor

GPU = 0
USERS, ID_SPACING, UNKNOWN = 1_000_000, 7, -1
BATCH = 4_000_000
BATCH_BYTES = BATCH * torch.int64.itemsize


def write_model(file: Path) -> None:
    """Every seventh number is a user's ID, and its code is its position."""
    codes = np.arange(USERS)
    node = label_encoder("id", "code", codes * ID_SPACING, codes, UNKNOWN)
    model = make_model([node], [tensor("id", np.int64, ["N"])], [tensor("code", np.int64, ["N"])])
    file.write_bytes(model.SerializeToString())


@contextmanager
def shared_tensor(
    client: InferenceServerClient, name: str, datatype: str, shape: list[int]
) -> Iterator[torch.Tensor]:
    """A tensor whose memory the server also sees, as the region `name`."""
    size = math.prod(shape) * np.dtype(triton_to_np_dtype(datatype)).itemsize
    region = cuda_shared_memory.create_shared_memory_region(name, size, GPU)
    handle = cuda_shared_memory.get_raw_handle(region)
    client.register_cuda_shared_memory(name, handle, GPU, size)
    try:
        view = cuda_shared_memory.as_shared_memory_tensor(region, datatype, shape)
        yield torch.from_dlpack(view.__dlpack__())
    finally:
        client.unregister_cuda_shared_memory(name)
        cuda_shared_memory.destroy_shared_memory_region(region)


def encode_batches(client: InferenceServerClient) -> None:
    source, target = InferInput("id", [BATCH], "INT64"), InferRequestedOutput("code")
    source.set_shared_memory("ids", BATCH_BYTES)
    target.set_shared_memory("codes", BATCH_BYTES)
    with (
        shared_tensor(client, "ids", "INT64", [BATCH]) as ids,
        shared_tensor(client, "codes", "INT64", [BATCH]) as codes,
    ):
        for batch in range(3):
            ids.random_(USERS * ID_SPACING)
            # The server knows nothing of PyTorch's streams, so their work must be over first.
            torch.cuda.synchronize(GPU)
            client.infer("users", [source], outputs=[target])
            # The reply comes after the output has been written.
            expected = torch.where(ids % ID_SPACING == 0, ids // ID_SPACING, UNKNOWN)
            if not torch.equal(codes, expected):
                raise SystemExit(f"batch {batch}: {int((codes != expected).sum())} codes are wrong")
            print(f"batch {batch}: {BATCH:,} IDs encoded on {codes.device}, all correct")


def main() -> None:
    # gRPC would send even loopback calls to an http_proxy.
    os.environ["no_grpc_proxy"] = "127.0.0.1"  # noqa: SIM112
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "users.onnx")
        write_model(model)
        with (
            local_server(model, device=f"cuda:{GPU}", allow_shared_memory=True) as server,
            InferenceServerClient(server.address) as client,
        ):
            encode_batches(client)


if __name__ == "__main__":
    main()
