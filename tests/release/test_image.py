"""The image, built with no daemon, unpacked by umoci and run by runc."""

import json
import os
import re
import ssl
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest

from tests.e2e.credentials import make_pki
from tests.e2e.harness import assert_mentions, find_tool
from tests.e2e.http_calls import inference
from tests.e2e.models import small_table, write_model, written
from tests.e2e.photo_models import decode, decoding, encode, picture
from tests.e2e.test_driver import OLD_DRIVER
from tests.support.local_server import SERVER

from .container import Container, output_of

CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
LOOK_UP = ["infer", "small", "--input=/models/.keys.csv", "--output=/dev/shm/codes.csv"]
# fenc has no Compress of its own.
POSITIVE = """g (int64[N] X) => (int64[M] Y) <int64 zero = {0}> {
  positive = Greater (X, zero)
  Y = Compress (X, positive)
}"""


def open_to_all(folder):
    output_of("chmod", "--recursive", "a+rX", folder)
    return folder


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    write_model(folder, "small", small_table())
    write_model(folder, "photo", decoding())
    write_model(folder, "positive", written(POSITIVE))
    (folder / ".keys.csv").write_text("X\n3\n7\n1\n")
    return open_to_all(folder)


@pytest.fixture
def create(bundle, models, tmp_path):
    def container(mounts=None, **options):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        return Container(bundle, folder, {"/models": models, **(mounts or {})}, **options)

    return container


@pytest.fixture(scope="module")
def running(bundle, models, tmp_path_factory):
    """With the image's own command."""
    container = Container(bundle, tmp_path_factory.mktemp("running"), {"/models": models})
    with container.serving():
        yield container


def curl(container, url, *flags):
    return container.call(find_tool("curl"), "--fail-with-body", "--noproxy", "*", *flags, url)


def post(container, model, *flags):
    reply = curl(container, f"127.0.0.1:8000/v2/models/{model}/infer", *flags)
    (output,) = json.loads(reply)["outputs"]
    return np.reshape(output["data"], output["shape"])


def test_the_release_is_under_300_mb(bundle):
    assert int(output_of("du", "--summarize", "--bytes", bundle / "rootfs").split()[0]) < 300e6


def test_it_runs_as_its_own_user_on_a_read_only_root(running):
    process = Path(f"/proc/{running.pid}")
    status = dict(re.findall(r"(\w+):\t(.*)", (process / "status").read_text()))
    assert set(f"{status['Uid']} {status['Gid']}".split()) == {"65532"}
    assert int(status["CapEff"], 16) == 0
    assert (process / "exe").samefile(running.root / "opt/fenc/bin/fenc-server")
    assert os.statvfs(process / "root").f_flag & os.ST_RDONLY


def test_it_listens_on_the_ports_that_it_exposes(bundle, running):
    annotations = json.loads((bundle / "config.json").read_bytes())["annotations"]
    exposed = re.findall(r"\d+", annotations["org.opencontainers.image.exposedPorts"])
    tables = "".join(file.read_text() for file in Path(f"/proc/{running.pid}/net").glob("tcp*"))
    # Those with an address of all zeros, in the state LISTEN.
    listening = re.findall(r": 0+:(\w+) 0+:0000 0A", tables)
    assert {int(port, 16) for port in listening} == set(map(int, exposed)) == {8000, 8001, 8002}


def test_its_own_client_calls_it_by_grpc_and_the_metrics_count_that(running):
    running.execute("fenc", *LOOK_UP)
    table = Path(f"/proc/{running.pid}/root/dev/shm/codes.csv").read_text()
    assert table.split() == ["Y", "30", "-1", "10"]
    metrics = curl(running, "127.0.0.1:8002/metrics")
    assert re.search(r'(?m)^fenc_requests_total\{model="small",.*code="OK"\} 1$', metrics)


def test_a_photograph_by_http(running, tmp_path):
    file = encode(picture(48, 32))
    (tmp_path / "photo.jpg").write_bytes(file)
    flags = ["--header", "Content-Type: image/jpeg", "--data-binary", f"@{tmp_path}/photo.jpg"]
    np.testing.assert_array_equal(post(running, "photo", *flags), [decode(file)])


def test_a_model_that_needs_onnx_runtime(running):
    assert post(running, "positive", "--json", inference("[4, -1, 2]", shape=[3])).tolist() == [
        4,
        2,
    ]
    assert "ONNX Runtime" in running.execute("fenc", "describe", "positive")


def test_sigterm_stops_it_cleanly(create):
    """As process 1 it gets only the signals that it handles."""
    container = create()
    with container.serving() as server:
        container.terminate()
        assert server.process.wait(60) == 0, server.log()


def test_a_client_beside_it_can_use_shared_memory(create):
    command = ["fenc-server", "--model-repository=/models", "--allow-shared-memory"]
    container = create(command=command)
    with container.serving():
        flags = ["--shared-memory=system", "--seconds=0.1", "--warmup-seconds=0"]
        assert "rows/s" in container.execute("fenc", "bench", "small", *flags)


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    """A folder with a stand-in for libcuda, named by its version as NVIDIA's is."""
    if "no CUDA" in output_of(SERVER, "--version"):
        pytest.skip("this build has no CUDA")
    file = tmp_path_factory.mktemp("driver") / "libcuda.so.550.1"
    compiler = [find_tool("x86_64-conda-linux-gnu-gcc"), "-shared", "-Wl,-soname,libcuda.so.1"]
    subprocess.run([*compiler, "-xc", "-", "-o", file], input=OLD_DRIVER, text=True, check=True)
    file.with_name("libcuda.so.1").symlink_to(file.name)
    return open_to_all(file.parent)


REQUIRE_GPU = ["fenc-server", "--model-repository=/models", "--device=cuda"]


def finds_a_driver(container):
    result = container.run_to_the_end()
    assert_mentions(result.stderr, "--device cuda", "driver")
    return "no NVIDIA driver" not in result.stderr


def test_it_finds_the_driver_where_gke_mounts_it(create, driver):
    assert not finds_a_driver(create(command=REQUIRE_GPU))
    assert finds_a_driver(create({"/usr/local/nvidia/lib64": driver}, command=REQUIRE_GPU))


# NVIDIA's runtime takes the first for a Debian image, or with CDI the host's, such as RHEL's.
@pytest.mark.parametrize("folder", ["/usr/lib/x86_64-linux-gnu", "/usr/lib64"])
def test_it_finds_a_driver_that_is_registered_as_nvidias_runtime_does(create, driver, folder):
    container = create(command=REQUIRE_GPU)
    assert (container.root / "etc/debian_version").exists()
    assert (container.root / "etc/ld.so.cache").exists()
    output_of("cp", driver / "libcuda.so.550.1", f"{container.root}{folder}")
    assert not finds_a_driver(container)
    output_of("chroot", container.root, "/sbin/ldconfig", "-f", "/etc/ld.so.conf", folder)
    assert finds_a_driver(container)


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    return open_to_all(make_pki(tmp_path_factory.mktemp("pki")))


def test_it_has_the_public_authorities(bundle):
    context = ssl.create_default_context(cafile=f"{bundle}/rootfs{CERTIFICATES}")
    assert context.cert_store_stats()["x509_ca"] > 100


def test_the_client_and_the_traces_trust_the_authorities_in_that_file(create, pki):
    exports = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            exports.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pki / "server-ours.pem", pki / "server.key")
    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        collector.socket = context.wrap_socket(collector.socket, server_side=True)
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        container = create(
            {CERTIFICATES: pki / "ours.pem", "/pki": pki},
            command=[
                *("fenc-server", "--model-repository=/models", "--grpc-port=0", "--metrics-port=0"),
                *("--grpc-server-cert=/pki/server-ours.pem", "--grpc-server-key=/pki/server.key"),
            ],
            environment=[
                f"OTEL_EXPORTER_OTLP_ENDPOINT=https://127.0.0.1:{collector.server_port}",
                "OTEL_TRACES_SAMPLER=always_on",
            ],
            own_network=False,
        )
        with container.serving() as server:
            url = f"--url={server.address}"
            container.execute("fenc", "--tls", url, *LOOK_UP)
            container.terminate()
            assert server.process.wait(60) == 0
        collector.shutdown()
    assert b"fenc.model" in b"".join(exports), server.log()
