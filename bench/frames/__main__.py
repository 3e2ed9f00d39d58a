"""Times frames, rows, GPU tensors and files from Python, and writes frames.json and frames.md.

usage: PYTHONPATH=build/python python -m bench.frames OUTPUT_FOLDER
"""

import argparse
import importlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.common.timing import Comparison, write_comparisons

PARTS = ["frame", "row", "gpu", "remote", "files"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench.frames", description=__doc__.splitlines()[0]
    )
    add = parser.add_argument
    add("output", type=Path)
    add(
        "--only",
        nargs="+",
        choices=PARTS,
        default=[part for part in PARTS if part != "gpu"],
        help="by default, all but gpu",
    )
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for a frame in process")
    add("--largest", type=int, default=1_000_000, help="keys in the largest table")
    add("--seconds", type=float, default=1, help="for each way of doing one thing")
    add("--file-rows", type=int, default=100_000_000, help="they take 8 GB of temporary files")
    return parser.parse_args()


def measure(arguments: argparse.Namespace, folder: Path) -> Iterator[Comparison]:
    # Polars reads its number of threads as it is imported.
    os.environ["POLARS_MAX_THREADS"] = str(arguments.threads)
    # In a build folder, fenc needs the toolchain's libstdc++, and pyarrow would load the system's.
    importlib.import_module("fenc")
    from bench.frames import files, in_process, remote
    from bench.frames.criteo import KEY_SETS, Criteo

    repository, only, seconds = folder / "models", arguments.only, arguments.seconds
    repository.mkdir()
    criteos = [Criteo(keys, arguments.largest, repository) for keys in KEY_SETS]
    if "remote" in only:
        yield from remote.measure(criteos, repository, seconds)
    for criteo in criteos:
        if "frame" in only:
            yield from in_process.frames(criteo, arguments.threads, seconds)
        if "row" in only:
            yield from in_process.one_row(criteo, seconds)
        if "files" in only:
            yield from files.measure(criteo, folder, arguments.file_rows)
    if "gpu" in only:
        from bench.frames import gpu_tensors

        yield from gpu_tensors.measure(criteos[0], folder, seconds / 4)


def main() -> None:
    arguments = parse_arguments()
    output = arguments.output
    output.mkdir(parents=True, exist_ok=True)
    # gRPC would send even loopback calls to an http_proxy.
    os.environ["no_grpc_proxy"] = "127.0.0.1"  # noqa: SIM112
    with tempfile.TemporaryDirectory() as folder:
        write_comparisons(measure(arguments, Path(folder)), "From Python", output / "frames")


if __name__ == "__main__":
    main()
