"""Shows that the server stays right and flat through swaps, updates, overload, kills and restarts.

Writes soak.json and soak.md. A failed call, a wrong reply or an unfinished part makes it exit 1.
"""

import argparse
import os
import sys
import tempfile
from dataclasses import asdict, fields
from pathlib import Path

from tests.soak.figures import write_report
from tests.soak.parts import PARTS, run_part
from tests.soak.plan import Plan

FLAG_HELP = {
    "swaps": "how many swaps, and how many failed loads",
    "swap_keys": "keys in the swapped table, and in the updated one",
    "keys": "keys in the large table",
    "rate": "calls a second during swaps and the large load; the most lookups in mixed traffic",
    "seconds": "how long the overload and the mixed traffic last",
    "sample_seconds": "how long to measure a speed that another is compared with",
    "kills": "how many clients to kill",
    "restarts": "how many times to restart a replica",
    "clients": "how many processes send the mixed traffic",
}


def parse_arguments() -> tuple[Path, list[str], Plan]:
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("output", type=Path, help="the folder for the report")
    parser.add_argument("--device", choices=["cpu", "cuda"], default=Plan.device)
    parser.add_argument("--only", default=",".join(PARTS), help="some of %(default)s")
    parser.add_argument(
        "--scrapes",
        default=Plan.scrapes,
        metavar="FILE",
        help="each second of the mixed traffic, add a line of JSON with the time and the metrics",
    )
    numbers = [field for field in fields(Plan) if field.name in FLAG_HELP]
    for field in numbers:
        flag, text = f"--{field.name.replace('_', '-')}", f"{FLAG_HELP[field.name]} (%(default)s)"
        parser.add_argument(flag, type=field.type, default=field.default, help=text)
    arguments = parser.parse_args()
    names = list(dict.fromkeys(arguments.only.split(",")))
    if not set(names) <= PARTS.keys():
        parser.error(f"--only takes some of {','.join(PARTS)}")
    sizes = {field.name: getattr(arguments, field.name) for field in numbers}
    if not all(size > 0 for size in sizes.values()):
        parser.error("every number must be above 0")
    return arguments.output, names, Plan(arguments.device, scrapes=arguments.scrapes, **sizes)


def main() -> int:
    output, names, plan = parse_arguments()
    output.mkdir(parents=True, exist_ok=True)
    # gRPC would send even loopback calls to an http_proxy.
    os.environ["no_grpc_proxy"] = "127.0.0.1"  # noqa: SIM112
    setting = {**asdict(plan), "cores": len(os.sched_getaffinity(0))}
    outcomes = {}
    with tempfile.TemporaryDirectory(prefix="fenc-soak-") as scratch:
        for name in names:
            outcomes[name] = run_part(name, plan, Path(scratch))
            print(outcomes[name].markdown(), flush=True)
            write_report(output, setting, outcomes)
    return int(any(outcome.failed for outcome in outcomes.values()))


if __name__ == "__main__":
    sys.exit(main())
