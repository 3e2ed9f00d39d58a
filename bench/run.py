"""Runs the benchmarks, checks their outputs, and writes results.json and report.md.

usage: python -m bench.run OUTPUT_FOLDER
"""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path

import onnxruntime

from bench.loading import measure_loading
from bench.lookup import measure_lookups
from bench.report import render
from bench.tables import KEY_SETS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output", type=Path)
    parser.add_argument("--devices", nargs="+", choices=["cuda", "cpu"], default=["cuda", "cpu"])
    parser.add_argument("--key-sets", nargs="*", choices=KEY_SETS, default=KEY_SETS)
    parser.add_argument("--sizes", nargs="+", type=int, default=[10**n for n in range(2, 9)])
    parser.add_argument("--load-keys", type=int, default=10_000_000, help="0 skips loading")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    arguments.output.mkdir(parents=True, exist_ok=True)
    lookups = []
    for device in arguments.devices:
        for key_set in arguments.key_sets:
            print(f"{key_set} keys on {device}", file=sys.stderr)
            lookups += list(measure_lookups(device, key_set, arguments.sizes))
    loads = []
    if arguments.load_keys:
        loads = list(measure_loading(arguments.devices, arguments.load_keys))

    results = {
        "onnxruntime": onnxruntime.__version__,
        "lookup": [asdict(result) for result in lookups],
        "loading": [asdict(result) for result in loads],
    }
    report = f"ort is ONNX Runtime {onnxruntime.__version__}.\n\n{render(lookups, loads)}"
    (arguments.output / "results.json").write_text(json.dumps(results, indent=1))
    (arguments.output / "report.md").write_text(report)
    print(report)


if __name__ == "__main__":
    main()
