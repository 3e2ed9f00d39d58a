"""The wheel: pip builds it, and it works alone and beside other native packages."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.e2e.credentials import tls
from tests.e2e.harness import PYTORCH_PACKAGES, find_tool
from tests.support.local_server import ROOT, local_server

BESIDE = """
import ctypes, importlib, sys
sys.path.append({pytorch!r})
for name in {order!r}:
    if name.startswith("/"):
        ctypes.CDLL(name, ctypes.RTLD_GLOBAL)
    else:
        importlib.import_module(name)
import fenc, grpc, onnx, pyarrow, torch
assert fenc.__file__.startswith({site!r}), fenc.__file__
for model in (fenc.load({model!r}), fenc.connect({address!r}, ca_cert={ca!r}).model("small")):
    assert model.run({{"X": torch.tensor([3, 7])}})["Y"].tolist() == [30, -1]
    assert model.transform(pyarrow.table({{"X": [1]}}))["Y"].to_pylist() == [10]
    try:
        model.run({{}})
    except fenc.InvalidInputError:
        print("ok")
onnx.checker.check_model(onnx.load({model!r} + "/1/model.onnx"))
credentials = grpc.ssl_channel_credentials(open({ca!r}, "rb").read())
grpc.channel_ready_future(grpc.secure_channel({address!r}, credentials)).result(30)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The folder that it is installed in. FENC_WHEEL names a wheel that is built already."""
    folder = tmp_path_factory.mktemp("site")
    source = os.environ.get("FENC_WHEEL", ROOT)
    # As the tests' own build, so that ccache has every object.
    werror = ["-Ccmake.define.FENC_WERROR=ON"] if os.environ.get("CI") else []
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
    subprocess.run([*pip, *werror, "--target", folder, source], check=True)
    return folder


def run(site, *command):
    environment = os.environ | {"PYTHONPATH": str(site)}
    return subprocess.check_output(command, env=environment, text=True, cwd=site, timeout=120)


def test_it_has_the_commands_and_its_types(site, small_repository, tmp_path):
    assert "lookup on cpu" in run(
        site,
        site / "bin/fenc-server",
        "--model-repository",
        small_repository,
        "--check",
        "--device=cpu",
    )
    (tmp_path / "in.csv").write_text("X\n2\n")
    for source, target in [("in.csv", "a.parquet"), ("a.parquet", "b.csv")]:
        files = ["--input", tmp_path / source, "--output", tmp_path / target]
        run(site, site / "bin/fenc", "transform", small_repository / "small", *files, "--keep=X")
    assert (tmp_path / "b.csv").read_text() == "X,Y\n2,20\n"
    assert (site / "fenc/py.typed").exists()
    assert (site / "fenc/_native.pyi").exists()


def test_it_exports_one_symbol_and_needs_only_the_systems_libraries(site):
    (module,) = site.glob("fenc/_native*.so")
    exported = run(site, find_tool("x86_64-conda-linux-gnu-nm"), "-D", "--defined-only", module)
    assert [line.split()[-1] for line in exported.splitlines()] == ["PyInit__native"]
    libraries = run(site, "ldd", module)
    assert "arrow" not in libraries
    for line in libraries.splitlines():
        if "=>" in line and str(site) not in line:
            assert line.split(".so")[0].strip() in {"libc", "libm", "libdl", "librt", "libpthread"}


@pytest.mark.parametrize("fenc_first", [True, False])
def test_beside_other_builds_of_its_libraries(site, small_repository, pki, fenc_first):
    # The toolchain's gRPC stands for a conda environment's, with its symbols in everyone's reach.
    others = [
        "torch",
        "onnx",
        "grpc",
        "pyarrow",
        *map(str, ROOT.glob(".tools/conda/lib/libgrpc.so")),
    ]
    with local_server(small_repository, device="cpu", grpc_use_ssl=True, **tls(pki)) as server:
        code = BESIDE.format(
            order=["fenc", *others] if fenc_first else others,
            pytorch=str(PYTORCH_PACKAGES),
            site=str(site),
            model=str(small_repository / "small"),
            address=server.address,
            ca=str(pki / "ours.pem"),
        )
        assert run(site, sys.executable, "-c", code).split() == ["ok", "ok"]


def test_it_builds_with_headers_laid_out_as_debians(tmp_path):
    headers = Path(shutil.copytree(sysconfig.get_path("include"), tmp_path / "python3.x"))
    moved = Path("x86_64-linux-gnu", headers.name, "pyconfig.h")
    (tmp_path / moved.parent).mkdir(parents=True)
    (headers / "pyconfig.h").rename(tmp_path / moved)
    (headers / "pyconfig.h").write_text(f"#include <{moved}>\n")
    (tmp_path / "stdlib.h").write_text("#error the system's other headers must stay out\n")
    build = tmp_path / "build"
    options = ["-DFENC_PYTHON=ON", "-DFENC_TESTS=OFF", "-DFENC_CUDA=OFF"]
    configure = [ROOT / "scripts/configure", build, *options, f"-DPython_INCLUDE_DIR={headers}"]
    subprocess.run(configure, check=True)
    subprocess.run([find_tool("ninja"), "-C", build, "nanobind-static"], check=True)
    assert str(moved) in subprocess.check_output(
        [find_tool("ninja"), "-C", build, "-t", "deps"], text=True
    )
