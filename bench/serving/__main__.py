"""Times fenc as its clients see it, checks its outputs, and writes serving.json and serving.md.

usage: python -m bench.serving OUTPUT_FOLDER
"""

import argparse
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bench.common.result_files import write_results
from bench.serving import comparisons, peer
from bench.serving.report import render
from bench.serving.results import Comparison, Results
from bench.serving.servers import Fenc, fenc_server
from bench.serving.sweep import Sweep
from bench.serving.workloads import TABLE, Workload, make_criteo_workload, make_table_workload

DEVICES = ["auto", "cpu", "cuda"]
GPU_PARTS = ["system-memory", "cuda-memory"]
PARTS = ["echo", *GPU_PARTS, "peer", "sweep"]
SWEEP_TURN_SHARE = 1 / 8


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench.serving", description=__doc__.splitlines()[0]
    )
    add = parser.add_argument
    add("output", type=Path)
    add("--devices", nargs="+", choices=DEVICES, default=DEVICES, help="the first meets baselines")
    add("--only", nargs="+", choices=PARTS, help="by default, all that the machine is set up for")
    add("--seconds", type=float, default=0.6, help="of a turn; a sweep's turn is an eighth of it")
    add("--sweep-seconds", type=float, default=90, help="after which the sweep repeats no more")
    add("--largest", type=int, default=10_000_000, help="keys in the largest table")
    arguments = parser.parse_args()
    if arguments.only is None:
        left_out = [] if "cuda" in arguments.devices else GPU_PARTS.copy()
        if "cpu" not in arguments.devices or not peer.ENVIRONMENT.exists():
            left_out.append("peer")
        arguments.only = [part for part in PARTS if part not in left_out]
    if "peer" in arguments.only and "cpu" not in arguments.devices:
        parser.error("the peer is compared with fenc on the CPU; add cpu to --devices")
    return arguments


class Benchmark:
    def __init__(self, arguments: argparse.Namespace, repository: Path) -> None:
        self.arguments, self.repository = arguments, repository
        self.results = Results(len(os.sched_getaffinity(0)), arguments.largest)
        self.workloads: dict[str, Workload] = {}
        self.servers: dict[str, Fenc] = {}
        self.start = time.monotonic()

    def save(self) -> None:
        folder, report = self.arguments.output, render(self.results)
        write_results(folder / "serving.json", self.results, folder / "serving.md", report)

    def announce(self, what: str) -> None:
        print(f"{time.monotonic() - self.start:4.0f} s: {what}", file=sys.stderr)

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            self.results.failures[what] = f"{type(error).__name__}: {error}"
            self.save()

    def prepare(self, stack: ExitStack) -> None:
        largest, large = self.arguments.largest, "cuda-memory" in self.arguments.only
        queries = comparisons.CUDA_KEYS if large else comparisons.SYSTEM_KEYS
        with ThreadPoolExecutor() as pool:
            table = pool.submit(make_table_workload, self.repository, largest, queries)
            criteo = make_criteo_workload(self.repository, largest, "external")
            self.workloads = {workload.model: workload for workload in (table.result(), criteo)}
            self.announce("starting the servers")
            starting = {
                device: pool.submit(stack.enter_context, fenc_server(self.repository, device))
                for device in self.arguments.devices
            }
        for device, server in starting.items():
            with self.attempt(f"starting --device {device}"):
                self.servers[device] = server.result()
                self.results.hardware[device] = self.servers[device].hardware

    def compare(self, part: str) -> Iterator[Comparison]:
        fenc = self.servers["cpu" if part == "peer" else self.arguments.devices[0]]
        table, seconds = self.workloads[TABLE], self.arguments.seconds
        if part == "echo":
            return comparisons.against_echo(fenc, self.workloads, seconds)
        if part == "system-memory":
            return comparisons.against_copy_kernel(fenc, table, seconds / 2)
        if part == "cuda-memory":
            return comparisons.against_lookup_kernel(fenc, table, self.repository, seconds / 2)
        return comparisons.against_peer(fenc, self.arguments.largest, self.results.cores, seconds)

    def measure(self, part: str) -> None:
        if part == "sweep":
            seconds = self.arguments.seconds * SWEEP_TURN_SHARE
            sweep = Sweep(list(self.servers.values()), seconds, self.attempt)
            for points in sweep.run(self.workloads, self.arguments.sweep_seconds):
                self.results.sweep = points
                self.save()
        else:
            for comparison in self.compare(part):
                self.results.comparisons.append(comparison)
                self.save()

    def run(self) -> None:
        with self.attempt("starting and stopping"), ExitStack() as stack:
            self.announce("making the models")
            self.prepare(stack)
            for part in self.arguments.only:
                self.announce(part)
                with self.attempt(part):
                    self.measure(part)
            self.announce("stopping the servers")


def main() -> None:
    arguments = parse_arguments()
    arguments.output.mkdir(parents=True, exist_ok=True)
    # gRPC would send even loopback calls to an http_proxy.
    os.environ["no_grpc_proxy"] = "127.0.0.1"  # noqa: SIM112
    with tempfile.TemporaryDirectory() as repository:
        benchmark = Benchmark(arguments, Path(repository))
        benchmark.run()
    print(render(benchmark.results))
    sys.exit(1 if benchmark.results.failures else 0)


if __name__ == "__main__":
    main()
