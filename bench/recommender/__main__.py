"""Times text keys, embeddings, updates and fitting, and writes recommender.json and recommender.md.

usage: PYTHONPATH=build/python python -m bench.recommender OUTPUT_FOLDER
"""

import argparse
import importlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.common.timing import Comparison, write_comparisons

ON_GPU = ["text", "frame", "rows", "pool"]
PARTS = [*ON_GPU, "updates", "fit"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench.recommender", description=__doc__.splitlines()[0]
    )
    add = parser.add_argument
    add("output", type=Path)
    add("--only", nargs="+", choices=PARTS, default=PARTS, help=f"{ON_GPU} need PyTorch and CuPy")
    add("--device", choices=["cpu", "cuda"], default="cuda", help="the server's, for updates")
    add("--update-keys", type=int, default=100_000_000, help="in the larger table")
    add("--fit-rows", type=int, default=100_000_000, help="they take 6 GB of temporary files")
    add("--seconds", type=float, default=2, help="for each way of doing one thing")
    return parser.parse_args()


def measure(arguments: argparse.Namespace, folder: Path) -> Iterator[Comparison]:
    # In a build folder, fenc needs the toolchain's libstdc++, and pyarrow would load the system's.
    importlib.import_module("fenc")
    for part in arguments.only:
        if part == "updates":
            from bench.recommender import updates

            yield from updates.measure(
                folder, arguments.device, arguments.update_keys, arguments.seconds
            )
        elif part == "fit":
            from bench.recommender import fitting

            yield from fitting.measure(folder, arguments.fit_rows)
        elif part in ("text", "frame"):
            from bench.recommender import text_keys

            yield from (text_keys.in_gpu_memory if part == "text" else text_keys.host_frame)(
                folder, arguments.seconds
            )
        else:
            from bench.recommender import embeddings

            yield from (embeddings.rows if part == "rows" else embeddings.pools)(arguments.seconds)


def main() -> None:
    arguments = parse_arguments()
    arguments.output.mkdir(parents=True, exist_ok=True)
    # gRPC would send even loopback calls to an http_proxy.
    os.environ["no_grpc_proxy"] = "127.0.0.1"  # noqa: SIM112
    with tempfile.TemporaryDirectory() as folder:
        comparisons = measure(arguments, Path(folder))
        write_comparisons(comparisons, "Recommender features", arguments.output / "recommender")


if __name__ == "__main__":
    main()
