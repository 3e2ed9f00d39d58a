"""Times JPEG files to normalised 224x224 tensors, and writes photos.json and photos.md.

usage: PYTHONPATH=build/python python -m bench.photos OUTPUT_FOLDER

It needs scikit-image, PyTorch and torchvision; and for its part "dali", nvidia-dali-cuda130.
"""

import argparse
import importlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.common.timing import Comparison, write_comparisons

PARTS = ["cpu", "chain", "served", "dali"]


def measure(parts: list[str], folder: Path, seconds: float) -> Iterator[Comparison]:
    # In a build folder, fenc needs the toolchain's libstdc++, and others would load the system's.
    importlib.import_module("fenc")
    from bench.photos import on_cpu, on_gpu, served

    if "cpu" in parts:
        yield from on_cpu.measure(folder, seconds)
    if "chain" in parts:
        yield from on_gpu.against_copy(folder)
    if "served" in parts:
        yield from served.measure(folder, seconds)
    if "dali" in parts:
        yield from on_gpu.against_dali(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bench.photos", description=__doc__.splitlines()[0]
    )
    parser.add_argument("output", type=Path)
    parser.add_argument(
        "--only", nargs="+", choices=PARTS, default=PARTS, help="all but cpu need a GPU"
    )
    parser.add_argument("--seconds", type=float, default=1, help="for each way of doing one thing")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    # gRPC would send even loopback calls to an http_proxy.
    os.environ["no_grpc_proxy"] = "127.0.0.1"  # noqa: SIM112
    with tempfile.TemporaryDirectory() as folder:
        write_comparisons(
            measure(arguments.only, Path(folder), arguments.seconds),
            "Photographs",
            arguments.output / "photos",
        )


if __name__ == "__main__":
    main()
