"""Classifies photographs with PyTorch. Their pixels are made on the GPU, and never leave it.

usage: python -m examples.classify_photos [--through-server] PHOTO...

In this process, fenc hands its result to PyTorch through DLPack. With --through-server, a server in
another process writes it to CUDA shared memory. It needs a GPU, the fenc package, torchvision,
huggingface_hub and safetensors, and for the server tritonclient[cuda].
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import torch
import torchvision
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

import fenc
from tests.support.inference import to_inputs
from tests.support.local_server import local_server

# Its layers have torchvision's names.
RESNET = "timm/resnet18.a1_in1k"
LABELS = torchvision.models.ResNet18_Weights.DEFAULT.meta["categories"]


def load_resnet() -> torch.nn.Module:
    resnet: torch.nn.Module = torchvision.models.resnet18()
    resnet.load_state_dict(load_file(hf_hub_download(RESNET, "model.safetensors")))
    return resnet.eval()


def labels_of(resnet: torch.nn.Module, pixels: torch.Tensor) -> list[str]:
    with torch.inference_mode():
        return [LABELS[best] for best in resnet(pixels).argmax(1).tolist()]


def in_this_process(model: fenc.Model, resnet: torch.nn.Module, files: list[bytes]) -> list[str]:
    on_gpu = torch.empty(0, device="cuda")
    return labels_of(resnet, model.run({"image": files}, like=on_gpu)["pixel_values"])


def through_server(model: fenc.Model, resnet: torch.nn.Module, files: list[bytes]) -> list[str]:
    from tritonclient.grpc import InferenceServerClient, InferRequestedOutput

    from examples.cuda_shared_memory import shared_tensor

    shape = [len(files), *(model.outputs[0].shape or ())[1:]]
    with (
        tempfile.TemporaryDirectory() as folder,
        local_server(
            model.save(Path(folder, "photos.onnx")), device="cuda", allow_shared_memory=True
        ) as server,
        InferenceServerClient(server.address) as client,
        shared_tensor(client, "pixels", "FP32", shape) as pixels,
    ):
        output = InferRequestedOutput("pixel_values")
        output.set_shared_memory("pixels", pixels.nbytes)
        # The reply comes after the pixels have been written.
        client.infer("photos", to_inputs({"image": np.array(files, object)}), outputs=[output])
        return labels_of(resnet, pixels)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.classify_photos")
    parser.add_argument("--through-server", action="store_true")
    parser.add_argument("photos", nargs="+", type=Path)
    arguments = parser.parse_args()
    # gRPC would send even loopback calls to an http_proxy.
    os.environ["no_grpc_proxy"] = "127.0.0.1"  # noqa: SIM112
    model = fenc.from_image_processor(hf_hub_download(RESNET, "config.json"), "cuda")
    classify = through_server if arguments.through_server else in_this_process
    files = [photo.read_bytes() for photo in arguments.photos]
    for photo, label in zip(
        arguments.photos, classify(model, load_resnet().cuda(), files), strict=True
    ):
        print(f"{photo}: {label}")


if __name__ == "__main__":
    main()
