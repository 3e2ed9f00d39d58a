"""Times whole pipelines against ONNX Runtime, and writes estimators.json and estimators.md.

usage: PYTHONPATH=build/python python -m bench.estimators OUTPUT_FOLDER

Both get the same file and the same arrays from Python, on one thread. It needs lightgbm and
onnxmltools.
"""

import argparse
import importlib
import tempfile
from pathlib import Path

from bench.common.timing import write_comparisons


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bench.estimators", description=__doc__.splitlines()[0]
    )
    parser.add_argument("output", type=Path)
    parser.add_argument("--seconds", type=float, default=1, help="for each way of doing one thing")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    # In a build folder, fenc needs the toolchain's libstdc++, and others would load the system's.
    importlib.import_module("fenc")
    from bench.estimators.pipelines import measure

    with tempfile.TemporaryDirectory() as folder:
        comparisons = measure(Path(folder), arguments.seconds)
        write_comparisons(comparisons, "Whole pipelines", arguments.output / "estimators")


if __name__ == "__main__":
    main()
