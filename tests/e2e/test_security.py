"""TLS, tokens, the health port, and what logs, metrics and replies may hold."""

import json
import re
import subprocess
import time
from contextlib import contextmanager
from types import SimpleNamespace

import grpc
import numpy as np
import pytest
from onnx import TensorProto
from tritonclient.grpc import InferenceServerClient, service_pb2
from tritonclient.utils import InferenceServerException

from bench.soak_traffic import Load
from bench.soak_watch import answered
from examples.inference import infer, to_inputs
from examples.local_server import CLIENT, local_server, run_server, server_command
from examples.onnx_models import label_encoder, make_model, tensor

from .harness import assert_mentions, connected_server, find_tool, refused, wait_until
from .models import small_table, write_file, write_model
from .test_lifecycle import NOT_SERVING, SERVING, health

SERVICE = service_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"]
OPEN_METHODS = {"ServerLive", "ServerReady"}
TOKEN = "s3cret-of-ours"
KEYS = {"X": np.int64([3, 7, 1])}
VALUES = [30, -1, 10]
QUICK = ["--seconds=0.2", "--warmup-seconds=0"]


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    """The CAs "ours" and "theirs" have each signed server.key and client.key, as ROLE-CA.pem."""
    folder = tmp_path_factory.mktemp("pki")

    def openssl(arguments):
        command = [find_tool("openssl"), *arguments.split()]
        subprocess.run(command, cwd=folder, check=True, capture_output=True, timeout=60)

    for owner in ("ours", "theirs", "server", "client"):
        openssl(f"genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out {owner}.key")
    names = {"server": "DNS:localhost,DNS:fenc.test,IP:127.0.0.1", "client": "DNS:client.test"}
    for ca in ("ours", "theirs"):
        openssl(f"req -x509 -key {ca}.key -subj /CN={ca} -out {ca}.pem")
        for role, name in names.items():
            openssl(
                f"req -x509 -key {role}.key -subj /CN={role} -CA {ca}.pem -CAkey {ca}.key "
                f"-addext subjectAltName={name} -addext basicConstraints=CA:FALSE "
                f"-out {role}-{ca}.pem"
            )
    return folder


def tls(pki):
    return {"grpc_server_cert": pki / "server-ours.pem", "grpc_server_key": pki / "server.key"}


def mutual_tls(pki):
    return tls(pki) | {"grpc_use_ssl_mutual": True, "grpc_root_cert": pki / "ours.pem"}


def trusting(pki, ca="ours"):
    return [f"--ca-cert={pki / ca}.pem"]


def signed_by(pki, ca):
    return [*trusting(pki), f"--cert={pki}/client-{ca}.pem", f"--key={pki}/client.key"]


def triton_client(address, pki, ca="ours", signer=None):
    files = {"root_certificates": pki / f"{ca}.pem"}
    if signer:
        files["certificate_chain"] = pki / f"client-{signer}.pem"
        files["private_key"] = pki / "client.key"
    return InferenceServerClient(address, ssl=True, **files)


def fenc(address, *arguments):
    command = [CLIENT, f"--url={address}", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def admits(address, *flags):
    return fenc(address, "models", *flags).returncode == 0


def assert_fails(result, *words):
    """In one line: gRPC's own log must not show."""
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1, result.stderr
    assert_mentions(result.stderr, *words)


@pytest.fixture(scope="module")
def token_file(pki):
    (pki / "token").write_bytes(f"\ufeff# Ours\r\n{TOKEN}\r\n".encode())
    return pki / "token"


@pytest.fixture(scope="module")
def tls_server(small_repository, pki):
    with local_server(small_repository, device="cpu", grpc_use_ssl=True, **tls(pki)) as server:
        yield server


@pytest.fixture(scope="module")
def locked_server(small_repository, pki, token_file):
    """It wants a client certificate and a token, on its port and on its socket."""
    options = {"auth_token_file": token_file, "unix_socket": pki / "s", "allow_shared_memory": True}
    with local_server(small_repository, device="cpu", **mutual_tls(pki), **options) as server:
        yield server


@pytest.fixture(scope="module")
def token_server(small_repository, token_file):
    options = {"allow_model_control": True, "allow_shared_memory": True, "device": "cpu"}
    with connected_server(small_repository, auth_token_file=token_file, **options) as server:
        yield server


def test_tls_with_tritonclient(tls_server, pki):
    with triton_client(tls_server.address, pki) as client:
        assert infer(client, "small", KEYS)["Y"].tolist() == VALUES
    with InferenceServerClient(tls_server.address) as client, refused("UNAVAILABLE"):
        client.is_server_live()
    with triton_client(tls_server.address, pki, ca="theirs") as client, refused("UNAVAILABLE"):
        client.is_server_live()


def test_tls_with_fenc(tls_server, pki):
    assert admits(tls_server.address, *trusting(pki))
    assert admits(tls_server.address, *trusting(pki), "--tls-server-name=fenc.test")


def test_fenc_trusts_the_systems_cas_by_default(tls_server, pki, monkeypatch):
    assert_fails(fenc(tls_server.address, "models", "--tls"), "unknown CA")
    monkeypatch.setenv("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", str(pki / "ours.pem"))
    assert admits(tls_server.address, "--tls")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "TLS port"),
        ("--ca-cert=theirs.pem", "unknown CA"),
        ("--ca-cert=ours.pem --tls-server-name=other.test", "another name"),
        ("--ca-cert=ours.pem --cert=client-ours.pem --key=server.key", "not the certificate's"),
    ],
)
def test_fenc_names_what_is_wrong_with_tls(tls_server, pki, monkeypatch, flags, cause):
    monkeypatch.chdir(pki)
    assert_fails(fenc(tls_server.address, "models", *flags.split()), tls_server.address, cause)


def test_mutual_tls_with_tritonclient(locked_server, pki):
    with triton_client(locked_server.address, pki, signer="ours") as client:
        result = client.infer("small", to_inputs(KEYS), headers=dict(bearing(TOKEN)))
        assert result.as_numpy("Y").tolist() == VALUES
    for stranger in (None, "theirs"):
        client = triton_client(locked_server.address, pki, signer=stranger)
        with client, refused("UNAVAILABLE"):
            client.is_server_live()


@pytest.mark.parametrize("through", ["port", "socket"])
def test_fenc_needs_both_its_certificate_and_its_token(locked_server, pki, token_file, through):
    address = locked_server.address if through == "port" else f"unix:{pki}/s"
    token = f"--token-file={token_file}"
    assert admits(address, *signed_by(pki, "ours"), token)
    assert_fails(fenc(address, "models", token), "TLS port")
    assert_fails(fenc(address, "models", *trusting(pki), token), "requires a client certificate")
    assert_fails(fenc(address, "models", *signed_by(pki, "theirs"), token), "does not trust")
    assert_fails(fenc(address, "models", *signed_by(pki, "ours")), "needs a token", "--token-file")


@pytest.mark.parametrize(
    "command",
    [
        ["describe", "small"],
        ["infer", "small", "--input=rows.csv", "--output=out.csv"],
        ["verify", "small", "--input=rows.csv", "--expect=rows.csv"],
        ["bench", "small", *QUICK],
        ["bench", "small", *QUICK, "--streaming"],
        ["bench", "small", *QUICK, "--retry"],
        ["bench", "small", *QUICK, "--shared-memory=system"],
    ],
    ids=lambda command: command[0] + command[-1],
)
def test_every_subcommand_has_the_credentials(
    locked_server, pki, token_file, tmp_path, monkeypatch, command
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.csv").write_text("X,Y\n3,30\n")
    flags = [*signed_by(pki, "ours"), f"--token-file={token_file}"]
    result = fenc(locked_server.address, *command, *flags)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("option", ["grpc_server_cert", "grpc_server_key", "grpc_root_cert"])
@pytest.mark.parametrize("contents", [None, "-----BEGIN CERTIFICATE-----\nAAAA\n"])
def test_a_missing_or_garbled_file_stops_the_server(
    small_repository, pki, tmp_path, option, contents
):
    if contents:
        (tmp_path / "bad.pem").write_text(contents)
    options = mutual_tls(pki) | {option: tmp_path / "bad.pem"}
    result = run_server(small_repository, device="cpu", **options)
    assert result.returncode in (1, 2)
    assert "bad.pem" in result.stderr


def test_a_key_that_is_not_the_certificates_stops_the_server(small_repository, pki):
    options = tls(pki) | {"grpc_server_key": pki / "client.key"}
    result = run_server(small_repository, device="cpu", **options)
    assert result.returncode in (1, 2)
    assert "client.key" in result.stderr


def test_the_servers_certificate_is_rotated(start_server, small_repository, pki, tmp_path):
    cert = tmp_path / "cert.pem"
    write_file(cert, (pki / "server-ours.pem").read_bytes())
    address = start_server(small_repository, **tls(pki) | {"grpc_server_cert": cert}).local.address
    with triton_client(address, pki) as connected:
        assert connected.is_server_live()
        write_file(cert, (pki / "server-theirs.pem").read_bytes())
        wait_until(lambda: admits(address, *trusting(pki, "theirs")))
        assert not admits(address, *trusting(pki))
        assert infer(connected, "small", KEYS)["Y"].tolist() == VALUES


def test_a_running_client_moves_to_another_ca(start_server, pki, tmp_path):
    roots, cert = tmp_path / "roots.pem", tmp_path / "cert.pem"
    ours, theirs = ((pki / f"{ca}.pem").read_bytes() for ca in ("ours", "theirs"))
    write_file(roots, ours)
    write_file(cert, (pki / "client-ours.pem").read_bytes())
    write_model(tmp_path / "models", "named", named_model("y"))
    options = mutual_tls(pki) | {"grpc_root_cert": roots, "max_connection_age_seconds": 1}
    server = start_server(tmp_path / "models", **options).local
    files = {"ca_cert": pki / "ours.pem", "cert": cert, "key": pki / "client.key"}
    load = Load("named", np.int64([1]), tmp_path)

    with load.start(server.address, rate=50, connections=1, retry=True, **files) as bench:
        bench.await_calls(server, 2)
        write_file(roots, ours + theirs)
        wait_until(lambda: admits(server.address, *signed_by(pki, "theirs")))
        write_file(cert, (pki / "client-theirs.pem").read_bytes())
        time.sleep(2)  # For the client to read it.
        write_file(roots, theirs)
        wait_until(lambda: not admits(server.address, *signed_by(pki, "ours")))
        time.sleep(1.2)  # For the last connection with the old certificate to age out.
        bench.await_calls(server, answered(server) + 5)
        assert bench.stop()["errors"] == 0


def bearing(token):
    return [("authorization", f"Bearer {token}")]


def status_of(channel, method, metadata=()):
    """Of an empty request. On the wire, a unary call is a stream of one message."""
    call = channel.stream_stream(f"/{SERVICE.full_name}/{method}")
    try:
        list(call(iter([b""]), metadata=metadata, timeout=60))
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


@pytest.mark.parametrize("method", [method.name for method in SERVICE.methods])
def test_every_method_wants_the_token(token_server, method):
    granted = status_of(token_server.channel, method, bearing(TOKEN))
    assert granted != "UNAUTHENTICATED"
    expected = {"OK"} if method in OPEN_METHODS else {"UNAUTHENTICATED"}
    # tritonclient's schema has methods that the server lacks.
    if granted == "UNIMPLEMENTED":
        expected.add(granted)
    assert status_of(token_server.channel, method) in expected
    assert status_of(token_server.channel, method, bearing("wrong")) in expected


@pytest.mark.parametrize(
    "header",
    [
        "",
        "Bearer",
        "Bearer ",
        TOKEN,
        f"Basic {TOKEN}",
        f"Bearer {TOKEN[:-1]}",
        f"Bearer {TOKEN}x",
        "Bearer # Ours",
    ],
)
def test_nearly_the_token_is_not_the_token(token_server, header):
    metadata = [("authorization", header)]
    assert status_of(token_server.channel, "ServerMetadata", metadata) == "UNAUTHENTICATED"


def test_health_needs_no_token_and_reflection_is_off(token_server):
    assert health(token_server, "readiness") == SERVING
    reflect = token_server.channel.stream_stream(
        "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
    )
    list_services = b"\x3a\x00"
    with refused("UNIMPLEMENTED"):
        next(reflect(iter([list_services]), timeout=60))


def test_no_token_is_printed(token_server, token_file, tmp_path):
    (tmp_path / "token").write_text("s3cret-of-theirs")
    assert admits(token_server.local.address, f"--token-file={token_file}")
    result = fenc(token_server.local.address, "models", f"--token-file={tmp_path}/token")
    assert_fails(result, "refused the token")
    assert "s3cret" not in result.stderr + token_server.local.log() + token_server.metrics().text


def test_a_token_may_come_through_a_pipe(token_server):
    url = f"--url={token_server.local.address}"
    command = [CLIENT, "bench", "small", url, *QUICK, "--token-file=/dev/stdin"]
    result = subprocess.run(command, input=TOKEN, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr


def test_tokens_are_rotated(start_server, small_repository, tmp_path):
    file = tmp_path / "tokens"
    write_file(file, b"old\n")
    server = start_server(small_repository, auth_token_file=file)

    def admitted():
        call = (server.channel, "ServerMetadata")
        return {token for token in ("old", "new") if status_of(*call, bearing(token)) == "OK"}

    def admitted_throughout(tokens):
        deadline = time.monotonic() + 1.5
        while time.monotonic() < deadline:
            assert admitted() == tokens
            time.sleep(0.05)

    assert admitted() == {"old"}
    write_file(file, b"old\nnew")
    wait_until(lambda: admitted() == {"old", "new"})
    write_file(file, b"")
    admitted_throughout({"old", "new"})
    write_file(file, b"# old\nnew\n")
    wait_until(lambda: admitted() == {"new"})
    file.unlink()
    admitted_throughout({"new"})


@pytest.mark.parametrize("contents", [None, "# Nobody\n"])
def test_a_server_with_no_tokens_does_not_start_open(small_repository, tmp_path, contents):
    if contents:
        (tmp_path / "tokens").write_text(contents)
    result = run_server(small_repository, device="cpu", auth_token_file=tmp_path / "tokens")
    assert result.returncode in (1, 2)
    assert "token" in result.stderr


def test_the_health_port_is_plaintext_and_has_only_health(start_server, pki, token_file, tmp_path):
    options = {"health_port": 0, "auth_token_file": token_file, "drain_delay_seconds": 3}
    server = start_server(tmp_path, poll_seconds=0.02, **mutual_tls(pki), **options).local
    with grpc.insecure_channel(server.wait_for_log(r"health on (\S+:\d+)\D")[1]) as channel:
        probe = SimpleNamespace(channel=channel)
        assert (health(probe, "liveness"), health(probe, "readiness")) == (SERVING, NOT_SERVING)
        write_model(tmp_path, "small", small_table())
        wait_until(lambda: health(probe, "readiness") == health(probe, "") == SERVING)
        for method in SERVICE.methods:
            assert status_of(channel, method.name, bearing(TOKEN)) == "UNIMPLEMENTED"
        server.process.terminate()
        wait_until(lambda: health(probe, "readiness") == NOT_SERVING)


# Each way to end a line, a label or a JSON string, followed by something that would pass for real.
FORGERY = 'odd"} 1\nforged_metric 1\rforged info ready\x1b[2J\\","level":"forged'


def named_model(name):
    """Its node, and so its table, has this name."""
    node = label_encoder("x", "y", np.int64([1]), np.int64([2]), -1)
    node.name = name
    return make_model([node], [tensor("x", np.int64, ["N"])], [tensor("y", np.int64, ["N"])])


def write_forging_models(repository):
    write_model(repository, "node", named_model(FORGERY))
    write_model(repository, FORGERY, named_model("y"))
    write_model(repository, f"broken {FORGERY}", b"not a model")
    write_model(repository, "version", named_model("y"), version=FORGERY)
    write_model(repository, "setting", named_model("y"), **{json.dumps(FORGERY): 1})
    write_model(repository, "value", named_model("y"), index=json.dumps(FORGERY))
    operator = named_model("y")
    operator.graph.node[0].op_type = operator.graph.node[0].domain = FORGERY
    write_model(repository, "operator", operator)


def make_forging_calls(client):
    text, x = f"client {FORGERY}", to_inputs({"x": np.int64([1])})
    assert client.infer("node", x, request_id=text).as_numpy("y").tolist() == [2]
    for call in (
        lambda: client.infer(text, x),
        lambda: client.infer("node", x, model_version=text),
        lambda: client.infer("node", to_inputs({text: np.int64([1])}), request_id=text),
        lambda: client.load_model(text),
        lambda: client.register_system_shared_memory(text, text, 8),
    ):
        with pytest.raises(InferenceServerException):
            call()


PERMISSIVE = {"exit_on_error": False, "allow_model_control": True, "allow_shared_memory": True}


def test_no_text_forges_a_log_line_or_a_metric(start_server, tmp_path):
    write_forging_models(tmp_path)
    server = start_server(tmp_path, **PERMISSIVE)
    make_forging_calls(server.client)

    log = server.local.log()
    assert "forged_metric" in log
    for line in log.splitlines():
        assert re.match(r"\d{4}-\S+ (info|warning|error) ", line), line
        assert line.isprintable(), line
    samples = server.metrics().samples
    assert not any("forged" in sample.name for sample in samples)
    labels = [value for sample in samples for value in sample.labels.values()]
    assert any("forged_metric" in value for value in labels)
    assert not any(value.startswith("client") for value in labels)


@contextmanager
def json_logging_server(repository, log, **options):
    """Yields its address."""
    command = server_command(repository, device="cpu", log_format="json", **options)
    with log.open("wb") as stderr, subprocess.Popen(command, stderr=stderr) as process:
        try:
            wait_until(lambda: '"ready"' in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield re.search(r"gRPC on ([^\s,]+)", log.read_text())[1]
        finally:
            process.terminate()
    assert process.returncode == 0


def json_messages(log):
    entries = [json.loads(line) for line in log.splitlines()]
    for entry in entries:
        assert re.match(r"\d{4}-\d\d-\d\dT", entry["time"])
        assert entry["level"] in ("debug", "info", "warning", "error", "critical")
    return "\n".join(entry["message"] for entry in entries)


def test_every_line_of_a_json_log_parses(pki, tmp_path):
    repository, log = tmp_path / "models", tmp_path / "log"
    write_forging_models(repository)
    write_model(repository, b"latin \xe9".decode(errors="surrogateescape"), b"not a model")
    with json_logging_server(repository, log, **mutual_tls(pki), **PERMISSIVE) as address:
        with triton_client(address, pki, signer="ours") as client:
            make_forging_calls(client)
        # gRPC itself logs these.
        assert not admits(address)
        assert not admits(address, *signed_by(pki, "theirs"))
    assert_mentions(json_messages(log.read_text()), "forged_metric", "loaded in")


def test_a_failed_start_is_logged_as_json_too(tmp_path):
    result = run_server(tmp_path / "absent", device="cpu", log_format="json")
    assert result.returncode == 1
    assert "No such file" in json_messages(result.stderr)


def external_model(location):
    model = named_model("y")
    (keys,) = (item.t for item in model.graph.node[0].attribute if item.name == "keys_tensor")
    keys.ClearField("raw_data")
    keys.data_location = TensorProto.EXTERNAL
    keys.external_data.add(key="location", value=location)
    return model


def test_replies_and_metrics_hold_no_path(start_server, tmp_path):
    repository, outside = tmp_path / "private-repository", tmp_path / "private-file"
    outside.write_bytes(bytes(8))
    (write_model(repository, "good", external_model("keys")) / "keys").write_bytes(bytes(8))
    write_model(repository, "corrupt", b"not a model")
    write_model(repository, "no_data", external_model("keys"))
    (write_model(repository, "short", external_model("keys")) / "keys").write_bytes(bytes(3))
    (write_model(repository, "folder", external_model("keys")) / "keys").mkdir()
    (write_model(repository, "escapes", external_model("keys")) / "keys").symlink_to(outside)
    (write_model(repository, "loop", external_model("keys")) / "keys").symlink_to("keys")
    write_model(repository, "bad_yaml", small_table(), index="[")
    write_model(repository, "no_yaml", small_table())
    (repository / "no_yaml/fenc.yaml").symlink_to(tmp_path / "private-absent")
    server = start_server(repository, **PERMISSIVE)
    client = server.client

    broken = {name for name, _, state in server.index() if state != "READY"}
    assert broken == {folder.name for folder in repository.iterdir()} - {"good"}
    replies = [
        server.metrics().text,
        client.get_model_repository_index().SerializeToString(),
        client.get_server_metadata().SerializeToString(),
        client.get_model_metadata("good").SerializeToString(),
        client.get_model_config("good").SerializeToString(),
    ]
    for name in broken:
        for call in (client.load_model, client.get_model_metadata, server.look_up):
            with pytest.raises(InferenceServerException) as raised:
                call(name)
            replies.append(raised.value.message())
    for reply in map(str, replies):
        assert "private-" not in reply
        assert tmp_path.name not in reply
