"""What an installed fenc needs of its machine. scripts/release-check and image-check run these."""

import json
import re
import socket
import subprocess
from urllib.parse import urlsplit

import pytest

from tests.e2e.harness import find_tool
from tests.e2e.models import small_table, write_file
from tests.support.local_server import CLIENT, ROOT, SERVER, local_server

FOLDER = SERVER.parent.parent
LIBRARIES = list(FOLDER.glob("lib/fenc/*"))
GLIBC = r"lib(c|dl|m|pthread|resolv|rt)\.so\.\d"
# From SUBDIR/NAME-VERSION-BUILD.conda.
PINS = dict(
    path.partition("/")[2].rsplit("-", 2)[:2]
    for path in json.loads((ROOT / "toolchain/lock.json").read_bytes())["build"]
)


def output_of(*command):
    return subprocess.check_output(command, text=True)


def read_binaries(flag):
    return output_of(find_tool("x86_64-conda-linux-gnu-readelf"), flag, SERVER, CLIENT, *LIBRARIES)


@pytest.mark.parametrize("program", [SERVER, CLIENT], ids=lambda path: path.name)
def test_only_glibc_comes_from_the_system(program):
    loaded = dict(re.findall(r"(\S+) => (\S+)", output_of("ldd", program)))
    outside = [name for name, path in loaded.items() if not path.startswith(str(FOLDER))]
    assert "libc.so.6" in outside
    assert [name for name in outside if not re.fullmatch(GLIBC, name)] == []


def test_no_binary_needs_a_newer_glibc_than_the_manual_says():
    minors = re.findall(r"GLIBC_2\.(\d+)", read_binaries("--version-info"))
    stated = re.search(r"glibc 2\.(\d+) or later", (ROOT / "docs/install.md").read_text())
    assert max(map(int, minors)) <= int(stated[1])


def test_no_binary_searches_a_folder_of_the_build_machine():
    paths = re.findall(r"Library r(?:un)?path: \[(.*)\]", read_binaries("--dynamic"))
    folders = {folder for path in paths for folder in path.split(":")}
    assert "$ORIGIN/../lib/fenc" in folders
    assert [folder for folder in folders if not folder.startswith("$ORIGIN")] == []


def test_no_library_names_a_folder_of_the_build_machine():
    assert b"/opt/fenc/" in (FOLDER / "lib/fenc/libcrypto.so.3").read_bytes()
    assert [file.name for file in LIBRARIES if b".tools/conda" in file.read_bytes()] == []


@pytest.mark.parametrize(
    ("name", "package"), [("gRPC", "libgrpc"), ("OpenSSL", "openssl"), ("CUDA", "cuda-nvcc")]
)
def test_the_versions_are_the_pinned_ones(name, package):
    assert f"{name} {PINS[package]}" in output_of(SERVER, "--version")


def test_every_library_that_is_shipped_is_pinned():
    licences = (FOLDER / "share/doc/fenc/licences").glob("*-*")
    shipped = dict(folder.name.rsplit("-", 1) for folder in licences)
    assert "libgrpc" in shipped
    assert shipped.items() <= PINS.items()


@pytest.mark.parametrize("wildcard", ["0.0.0.0", "::"])
def test_a_wildcard_host_serves_both_families(tmp_path, wildcard):
    write_file(tmp_path / "small.onnx", small_table())
    with local_server(tmp_path, host=wildcard, device="cpu") as server:
        for port in (server.address.rpartition(":")[2], urlsplit(server.metrics_url).port):
            for loopback in ("127.0.0.1", "::1"):
                socket.create_connection((loopback, port), timeout=10).close()
