"""Times HTTP against a bare echo, and tracing against none, and writes http.json and http.md.

usage: python -m bench.http OUTPUT_FOLDER
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import patch

import numpy as np
from tritonclient.utils import np_to_triton_dtype

from bench.common.timing import Comparison, write_comparisons
from bench.pipeline.data import Batch, make_batch, make_pipeline
from bench.pipeline.models import KEYS, NUMBERS, save_pipeline
from tests.support.local_server import SERVER, local_server

PATH, JSON_LENGTH = "/v2/models/criteo/infer", "Inference-Header-Content-Length"
TURNS = 7


class Request:
    def __init__(self, batch: Batch, is_binary: bool) -> None:
        self.batch, self.is_binary = batch, is_binary
        inputs = [
            {"name": name, "datatype": np_to_triton_dtype(array.dtype), "shape": array.shape}
            | (
                {"parameters": {"binary_data_size": array.nbytes}}
                if is_binary
                else {"data": array.ravel().tolist()}
            )
            for name, array in zip(NUMBERS + KEYS, batch.inputs, strict=True)
        ]
        whole = {"inputs": inputs, "parameters": {"binary_data_output": is_binary}}
        self.body = json.dumps(whole, separators=(",", ":")).encode()
        self.headers = {JSON_LENGTH: str(len(self.body))} if is_binary else {}
        self.body += b"".join(array.tobytes() for array in batch.inputs if is_binary)

    def reply_bytes(self, address: str) -> int:
        """Its values are checked too."""
        with closing(HTTPConnection(address)) as connection:
            connection.request("POST", PATH, self.body, self.headers)
            response = connection.getresponse()
            reply = response.read()
        self.batch.check(
            np.frombuffer(reply[int(response.headers[JSON_LENGTH]) :], np.float32)
            if self.is_binary
            else np.array(json.loads(reply)["outputs"][0]["data"], np.float32)
        )
        return len(reply)

    def seconds_a_call(self, address: str, path: str, clients: int, seconds: float) -> float:
        headers = {"Host": address, "Content-Length": len(self.body), **self.headers}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        sent = f"POST {path} HTTP/1.1\r\n{lines}\r\n".encode() + self.body
        port = address.rsplit(":", 1)[1]
        command = [str(SERVER.parent / "fenc-http-load"), port, str(clients), str(seconds)]
        return 1 / float(subprocess.check_output(command, input=sent, timeout=seconds + 60))

    def take_turns(self, ways: list[tuple[str, str]], clients: int, seconds: float) -> list[float]:
        turns = [
            [self.seconds_a_call(*way, clients, seconds) for way in ways] for _ in range(TURNS)
        ]
        return list(map(statistics.median, zip(*turns, strict=True)))


@contextmanager
def echo_server() -> Iterator[str]:
    with subprocess.Popen([SERVER.parent / "fenc-http-echo"], stdout=subprocess.PIPE) as echo:
        try:
            assert echo.stdout is not None
            yield f"127.0.0.1:{int(echo.stdout.readline())}"
        finally:
            echo.kill()


class Collector(BaseHTTPRequestHandler):
    posts = 0

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        Collector.posts += 1
        self.send_response_only(200)
        self.end_headers()


def measure(repository: Path, device: str, seconds: float) -> Iterator[Comparison]:
    pipeline = make_pipeline("random", 1_000_000)
    save_pipeline(pipeline, "tensors", repository / "criteo")
    collector = ThreadingHTTPServer(("127.0.0.1", 0), Collector)
    threading.Thread(target=collector.serve_forever, daemon=True).start()
    tracing = {
        "no_proxy": "127.0.0.1",
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}",
        "OTEL_TRACES_SAMPLER": "parentbased_traceidratio",
        "OTEL_TRACES_SAMPLER_ARG": "0.01",
    }
    with ExitStack() as stack:
        echo, servers = stack.enter_context(echo_server()), []
        for settings in {"OTEL_TRACES_EXPORTER": "none"}, tracing:
            with patch.dict(os.environ, settings):
                started = local_server(repository, device=device, http_port=0)
                servers.append(stack.enter_context(started).http_address)
        for rows, form, clients in (1, "JSON", 16), (1024, "binary", 8):
            request = Request(make_batch(pipeline, rows), form == "binary")
            ways = [(echo, f"/{request.reply_bytes(servers[0])}"), *((s, PATH) for s in servers)]
            bare, plain, traced = request.take_turns(ways, clients, seconds)
            case = f"{rows:,} pipeline rows in {form}, {clients} in flight"
            yield Comparison(case, plain, "echo", bare, 0.85, note=f"{1 / plain:,.0f} a second")
            yield Comparison(f"{case}, 1% traced", traced, "none traced", plain, 0.98)
    assert Collector.posts > 0


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.http", description=__doc__.splitlines()[0])
    parser.add_argument("output", type=Path)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--seconds", type=float, default=0.7, help="for each turn")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        comparisons = measure(Path(folder), arguments.device, arguments.seconds)
        write_comparisons(comparisons, "HTTP and traces", arguments.output / "http")


if __name__ == "__main__":
    main()
