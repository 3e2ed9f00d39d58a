"""Certificates and a token for the tests, and clients that present them."""

import subprocess

from tritonclient.grpc import InferenceServerClient

from tests.support.local_server import CLIENT

from .harness import assert_mentions, find_tool

TOKEN = "s3cret-of-ours"
QUICK = ["--seconds=0.2", "--warmup-seconds=0"]


def make_pki(folder):
    """The CAs "ours" and "theirs" have each signed server.key and client.key, as ROLE-CA.pem."""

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


def bearing(token):
    return [("authorization", f"Bearer {token}")]
