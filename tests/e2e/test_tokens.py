"""Bearer tokens, and the health calls that need none."""

import subprocess
import time
from types import SimpleNamespace

import grpc
import pytest
from tritonclient.grpc import service_pb2

from tests.support.local_server import CLIENT, run_server

from .credentials import QUICK, TOKEN, admits, assert_fails, bearing, fenc, mutual_tls
from .harness import connected_server, refused, wait_until
from .models import small_table, write_file, write_model
from .test_lifecycle import NOT_SERVING, SERVING, health

SERVICE = service_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"]
OPEN_METHODS = {"ServerLive", "ServerReady"}


@pytest.fixture(scope="module")
def token_server(small_repository, token_file):
    options = {"allow_model_control": True, "allow_shared_memory": True, "device": "cpu"}
    with connected_server(small_repository, auth_token_file=token_file, **options) as server:
        yield server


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


def reload_failed(server):
    return server.metrics().total("fenc_secret_reload_failed", secret="tokens")


def test_the_stump_of_a_token_is_never_valid(start_server, small_repository, tmp_path):
    file, whole = tmp_path / "tokens", b"short\na-longer-secret\n"
    write_file(file, whole)
    server = start_server(small_repository, auth_token_file=file)

    def admitted(token):
        return status_of(server.channel, "ServerMetadata", bearing(token)) == "OK"

    def assert_ignored(stump):
        wait_until(lambda: reload_failed(server) == 1)
        assert admitted("a-longer-secret")
        assert not admitted(stump)

    for cut, stump in [
        (b"short\na-longer", "a-longer"),
        (b"new", "new"),
        (b"longer-than-any-before-but-cu", "longer-than-any-before-but-cu"),
        (b"another\0\0", "another"),
    ]:
        write_file(file, cut)
        assert_ignored(stump)
        write_file(file, whole)
        wait_until(lambda: reload_failed(server) == 0)

    with (tmp_path / "next").open("wb", buffering=0) as stalled:
        stalled.write(b"quite-another-and-much-longer")
        (tmp_path / "next").rename(file)
        assert_ignored("quite-another-and-much-longer")
        stalled.write(b"-secret\n")
    wait_until(lambda: admitted("quite-another-and-much-longer-secret"))
    assert not admitted("a-longer-secret")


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
