"""Times lookups and loading, checks the outputs, and writes lookup.json and lookup.md.

usage: python -m bench.lookup OUTPUT_FOLDER
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import onnxruntime

from bench.common.result_files import write_results
from bench.common.tables import KEY_SETS
from bench.lookup.loading import LoadResult, measure_loading
from bench.lookup.report import render
from bench.lookup.speed import LookupResult, measure_lookups


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench.lookup", description=__doc__.splitlines()[0]
    )
    parser.add_argument("output", type=Path)
    parser.add_argument("--devices", nargs="+", choices=["cuda", "cpu"], default=["cuda", "cpu"])
    parser.add_argument("--key-sets", nargs="*", choices=KEY_SETS, default=KEY_SETS)
    parser.add_argument("--sizes", nargs="+", type=int, default=[10**n for n in range(2, 9)])
    parser.add_argument("--load-keys", type=int, default=10_000_000, help="0 skips loading")
    return parser.parse_args()


def measure(arguments: argparse.Namespace) -> Iterator[LookupResult | LoadResult]:
    for device in arguments.devices:
        for key_set in arguments.key_sets:
            print(f"{key_set} keys on {device}", file=sys.stderr)
            yield from measure_lookups(device, key_set, arguments.sizes)
    if arguments.load_keys:
        yield from measure_loading(arguments.devices, arguments.load_keys)


def main() -> None:
    arguments = parse_arguments()
    folder = arguments.output
    folder.mkdir(parents=True, exist_ok=True)
    heading = f"ort is ONNX Runtime {onnxruntime.__version__}.\n\n"
    lookups, loads = [], []
    for result in measure(arguments):
        if isinstance(result, LookupResult):
            lookups.append(result)
        else:
            loads.append(result)
        results = {"onnxruntime": onnxruntime.__version__, "lookup": lookups, "loading": loads}
        report = heading + render(lookups, loads)
        write_results(folder / "lookup.json", results, folder / "lookup.md", report)
    print(heading + render(lookups, loads))


if __name__ == "__main__":
    main()
