"""Sends real flights and photographs through fenc-server, and checks every value it returns."""

import argparse
import os
import signal
import sys
from pathlib import Path

import numpy as np
import onnx
from tritonclient.grpc import InferenceServerClient

from examples.demo import classifier_input, flight_features, flights, photos
from examples.demo.picture import side_by_side
from examples.demo.workload import Measurement, Workload, measure
from tests.support.inference import Plan, plan_of
from tests.support.local_server import ROOT, SERVER, ServerError, local_server, why_no_gpu
from tests.support.scrape import Scrape


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def report(workload: Workload, plan: Plan, measured: Measurement, metrics: Scrape) -> None:
    def metric(name: str, **labels: str) -> float:
        return metrics.total(f"fenc_{name}", model=workload.name, **labels)

    p50, p90, p99 = np.percentile(measured.seconds, [50, 90, 99]) * 1000
    rate = measured.units / sum(measured.seconds)
    requests = metric("requests_total", code="OK")
    in_server = metric("request_duration_seconds_sum") / requests * 1000
    computing = metric("stage_duration_seconds_sum", stage="compute") / requests * 1000
    nodes = counted(len(workload.model.graph.node), "node")
    steps = counted(len(plan["steps"]), "step")
    places = ", ".join(f"{step['kind']} on {step['device']}" for step in plan["steps"])

    print(f"\n{workload.name}: {workload.summary}")
    print(f"  plan        {nodes} in {steps}: {places}")
    print(f"  checked     {measured.values_checked:,} values, all correct")
    print(f"  throughput  {rate:,.0f} {workload.unit}/s from one Python client")
    print(f"  latency     p50 {p50:.2f} ms, p90 {p90:.2f} ms, p99 {p99:.2f} ms")
    print(
        f"  /metrics    {requests:,.0f} requests, a mean of {in_server:.2f} ms in the server,"
        f" {computing:.2f} ms of it computing"
    )
    for table in metrics.select("fenc_table_bytes", model=workload.name):
        name = table.labels["table"]
        (counter,) = metrics.select("fenc_lookup_keys_total", model=workload.name, table=name)
        keys, feature = counter.value, counter.labels["feature"]
        unknown = metric("lookup_misses_total", table=name) / keys
        print(
            f"  /metrics    table for {feature}: {table.value / 1e6:.1f} MB"
            f" on {table.labels['device']}, {keys:,.0f} keys looked up, {unknown:.1%} unknown"
        )


def run(folder: Path) -> None:
    originals = photos.read_photos()
    image_workloads = photos.workloads(originals)
    classifier = classifier_input.workload(originals)
    workloads = [flights.workload(), flight_features.workload(), *image_workloads, classifier]
    repository = folder / "models"
    repository.mkdir(parents=True, exist_ok=True)
    for workload in workloads:
        onnx.save(workload.model, repository / f"{workload.name}.onnx")

    no_gpu = why_no_gpu(repository)
    replies = {}
    with (
        local_server(repository, device="cpu" if no_gpu else "cuda") as server,
        InferenceServerClient(server.address) as client,
    ):
        print(f"Device: {server.device}" + (f" ({no_gpu})" if no_gpu else ""))
        for workload in workloads:
            measured = measure(client, workload)
            report(workload, plan_of(client, workload.name), measured, Scrape(server.metrics_url))
            replies[workload.name] = measured.last_reply

    after = {workload.name: replies[workload.name]["Y"] for workload in image_workloads}
    after["from JPEG files, unnormalised"] = classifier_input.to_photos(
        replies[classifier.name]["Y"]
    )
    picture = folder / "before_and_after.png"
    side_by_side({"input": originals, **after}, photos.CREDIT).save(picture)
    print(f"\nBefore and after: {picture}")
    print(f"To serve these models yourself: {SERVER} --model-repository {repository}")
    print(f"\n{flights.CREDIT}\n{photos.CREDIT}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default=ROOT / "build/demo",
        help="where the models and the picture go (default: build/demo)",
    )
    folder = parser.parse_args().folder
    # gRPC would send even loopback calls to an http_proxy.
    os.environ["no_grpc_proxy"] = "127.0.0.1"  # noqa: SIM112
    # Unwinding, unlike the default action, stops the server.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        run(folder)
    except (OSError, ServerError) as error:
        sys.exit(f"demo: {error}")


if __name__ == "__main__":
    main()
