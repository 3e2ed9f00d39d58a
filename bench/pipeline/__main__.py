"""Times a Criteo-shaped pipeline, checks its outputs, and writes pipeline.json and pipeline.md.

usage: python -m bench.pipeline OUTPUT_FOLDER
"""

import argparse
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import onnxruntime

from bench.common.result_files import write_results
from bench.pipeline.data import SMALLEST_TABLE
from bench.pipeline.report import load_rows, render, speed_row
from bench.pipeline.speed import CPU_TARGETS, SpeedResult, measure_cpu, measure_cuda
from bench.pipeline.string_loading import StringLoadResult, measure_string_loading


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench.pipeline", description=__doc__.splitlines()[0]
    )
    parser.add_argument("output", type=Path)
    parser.add_argument("--devices", nargs="+", choices=["cuda", "cpu"], default=["cuda", "cpu"])
    parser.add_argument("--largest", type=int, default=10_000_000, help="keys in the largest table")
    return parser.parse_args()


def measure(devices: list[str], largest: int) -> Iterator[SpeedResult | StringLoadResult]:
    if "cuda" in devices:
        yield from measure_cuda(largest)
    if "cpu" in devices:
        for key_set in CPU_TARGETS:
            yield from measure_cpu(key_set, largest)
        yield measure_string_loading(largest)


def main() -> None:
    arguments = parse_arguments()
    folder = arguments.output
    folder.mkdir(parents=True, exist_ok=True)
    # gRPC would send even loopback calls to an http_proxy.
    os.environ["no_grpc_proxy"] = "127.0.0.1"  # noqa: SIM112
    heading = (
        f"Tables of {SMALLEST_TABLE} to {arguments.largest:,} keys;"
        f" ONNX Runtime {onnxruntime.__version__}.\n\n"
    )
    speeds, loads = [], []
    for result in measure(arguments.devices, arguments.largest):
        if isinstance(result, SpeedResult):
            speeds.append(result)
            rows = [speed_row(result)]
        else:
            loads.append(result)
            rows = load_rows(result)
        for row in rows:
            print("; ".join(f"{name}: {cell}" for name, cell in row.items()), file=sys.stderr)

        results = {
            "onnxruntime": onnxruntime.__version__,
            "largest": arguments.largest,
            "speed": speeds,
            "loading": loads,
        }
        report = heading + render(speeds, loads)
        write_results(folder / "pipeline.json", results, folder / "pipeline.md", report)
    print(heading + render(speeds, loads))


if __name__ == "__main__":
    main()
