"""TLS and mutual TLS, in the server and its clients."""

import time

import numpy as np
import pytest
from tritonclient.grpc import InferenceServerClient

from tests.soak.traffic import Load
from tests.soak.watch import answered
from tests.support.inference import infer, to_inputs
from tests.support.local_server import local_server, run_server

from .credentials import (
    QUICK,
    TOKEN,
    admits,
    assert_fails,
    bearing,
    fenc,
    mutual_tls,
    signed_by,
    tls,
    triton_client,
    trusting,
)
from .harness import refused, wait_until
from .models import named_model, write_file, write_model

KEYS = {"X": np.int64([3, 7, 1])}
VALUES = [30, -1, 10]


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


def test_cut_or_mismatched_files_leave_the_last_good_ones(
    start_server, small_repository, pki, tmp_path
):
    def read(*names):
        return b"".join((pki / name).read_bytes() for name in names)

    good = {
        "grpc_server_cert": read("server-ours.pem", "ours.pem"),
        "grpc_server_key": read("server.key"),
        "grpc_root_cert": read("theirs.pem", "ours.pem"),
    }
    for option, contents in good.items():
        write_file(tmp_path / option, contents)
    server = start_server(small_repository, **{option: tmp_path / option for option in good})

    def reload_failed():
        return server.metrics().total("fenc_secret_reload_failed", secret="certificates")

    for option, contents in [
        ("grpc_server_cert", read("client-ours.pem")),
        ("grpc_server_cert", read("server-ours.pem")),
        ("grpc_server_key", b""),
        ("grpc_root_cert", good["grpc_root_cert"][:-100]),
        ("grpc_root_cert", read("theirs.pem") + b"-----BEG"),
    ]:
        write_file(tmp_path / option, contents)
        wait_until(lambda: reload_failed() == 1)
        assert admits(server.local.address, *signed_by(pki, "ours"))
        write_file(tmp_path / option, good[option])
        wait_until(lambda: reload_failed() == 0)
    assert "the earlier certificates stay" in server.local.log()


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
