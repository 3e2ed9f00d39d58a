"""Times image preprocessing, checks its outputs, and writes images.json and images.md.

usage: python -m bench.images OUTPUT_FOLDER
"""

import argparse
import re
import sys
import time
from pathlib import Path

from bench.common.result_files import write_results
from bench.images.cases import TYPES, make_cases
from bench.images.report import compiled_row, render, speed_row
from bench.images.speed import ImageResult, measure_cpu, measure_cuda

MEASURE = {"cuda": measure_cuda, "cpu": measure_cpu}
USUAL_MEGABYTES = {"cuda": 200, "cpu": 12}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench.images", description=__doc__.splitlines()[0]
    )
    parser.add_argument("output", type=Path)
    parser.add_argument("--devices", nargs="+", choices=list(MEASURE), default=list(MEASURE))
    parser.add_argument(
        "--only", metavar="REGEX", default="", help='of names such as "LRN 5 C=12 float32"'
    )
    parser.add_argument(
        "--types", nargs="*", choices=TYPES, default=TYPES, help="of the single operators"
    )
    parser.add_argument(
        "--megabytes", type=float, help=f"of images in a batch; by default {USUAL_MEGABYTES}"
    )
    return parser.parse_args()


def print_progress(result: ImageResult, elapsed_seconds: float) -> None:
    row = compiled_row(result) if result.compiled_seconds else speed_row(result)
    cells = [f"{elapsed_seconds:.0f} s", result.device, *row.values(), *result.errors]
    print(" | ".join(cells), file=sys.stderr)


def main() -> None:
    arguments = parse_arguments()
    cases = [case for case in make_cases(arguments.types) if re.search(arguments.only, case.name)]
    if not cases:
        sys.exit(f"no case matches {arguments.only}")
    folder = arguments.output
    folder.mkdir(parents=True, exist_ok=True)
    start = time.perf_counter()
    latest: dict[tuple[str, str], ImageResult] = {}
    for device in arguments.devices:
        for result in MEASURE[device](cases, arguments.megabytes or USUAL_MEGABYTES[device]):
            print_progress(result, time.perf_counter() - start)
            latest[device, result.name] = result
            results = list(latest.values())
            write_results(folder / "images.json", results, folder / "images.md", render(results))
    print(render(list(latest.values())))
    if failures := sum(bool(result.errors) for result in latest.values()):
        sys.exit(f"{failures} of {len(latest)} cases failed")


if __name__ == "__main__":
    main()
