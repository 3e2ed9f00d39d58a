"""The two files in which a benchmark leaves its results."""

import json
from dataclasses import asdict
from pathlib import Path


def write_results(json_file: Path, results: object, report_file: Path, report: str) -> None:
    """Call it after each measurement, so that a run that is cut short keeps what it has."""
    json_file.write_text(json.dumps(results, indent=1, default=asdict))
    report_file.write_text(report)
