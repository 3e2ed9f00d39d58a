"""Writes each fuzz target's first inputs to FOLDER/TARGET/."""

import argparse
from pathlib import Path

from . import file_seeds, model_seeds, request_seeds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    root = parser.parse_args().folder
    for target, maker in {
        "file": file_seeds,
        "model": model_seeds,
        "request": request_seeds,
    }.items():
        (root / target).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(maker.seeds()):
            (root / target / str(number)).write_bytes(seed)


if __name__ == "__main__":
    main()
