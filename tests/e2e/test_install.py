"""`cmake --install`, and the examples built against it outside the tree."""

import json
import os
import re
import shutil
import subprocess
from functools import cache

import pytest

from scripts.bill_of_materials import BILL
from scripts.notices import installed_packages
from tests.support.local_server import CLIENT, ROOT, SERVER

from .harness import assert_mentions, find_tool

TOOLCHAIN = (ROOT / ".tools/conda").resolve()


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def build_folder():
    folder = SERVER.parent.parent
    if not (folder / "cmake_install.cmake").exists():
        pytest.skip("the server under test is not in a build folder")
    return folder


@pytest.fixture(scope="module")
def prefix(build_folder, tmp_path_factory):
    """It is moved after installing, as a package would be."""
    folder = tmp_path_factory.mktemp("install")
    run(find_tool("cmake"), "--install", build_folder, "--prefix", folder / "staged")
    return (folder / "staged").rename(folder / "prefix")


@pytest.fixture(scope="module", params=["toolchain", "machine"])
def build_example(request, prefix):
    """Builds after `source scripts/activate`, or with the machine's own compiler and CMake."""
    environment = {
        "PATH": os.pathsep.join(
            folder for folder in os.get_exec_path() if not folder.startswith(str(TOOLCHAIN))
        )
    }
    if request.param == "toolchain":
        activate = f"source '{ROOT}/scripts/activate'"
        # The toolchain must do without the machine's compilers, so those are made to fail.
        broken = prefix.parent / "broken"
        broken.mkdir()
        for name in ("cc", "c++", "gcc", "g++"):
            (broken / name).symlink_to(shutil.which("false"))
        environment["PATH"] = f"{broken}{os.pathsep}{environment['PATH']}"
    elif all(shutil.which(name, path=environment["PATH"]) for name in ("c++", "cmake", "make")):
        activate = ""
    else:
        pytest.skip("this machine has no compiler of its own")

    @cache
    def build(name):
        source = shutil.copytree(ROOT / "examples" / name, prefix.parent / request.param / name)
        commands = f'{activate}\ncmake -B build -DCMAKE_PREFIX_PATH="$0"\ncmake --build build'
        run("bash", "-ec", commands, prefix, cwd=source, env=environment)
        return source / "build"

    return build


@pytest.mark.parametrize(("program", "library"), [(SERVER, "yaml-cpp"), (CLIENT, "libpng")])
def test_version_names_the_libraries(program, library):
    own, libraries = run(program, "--version").splitlines()
    assert re.fullmatch(rf"{program.name} \d+\.\d+\.\d+", own)
    assert_mentions(libraries, "gRPC", "OpenSSL", library)
    for entry in libraries.removeprefix("Built with ").split(", "):
        assert re.fullmatch(r"\S+ \d[\d.]*|no CUDA", entry)


@pytest.mark.parametrize("program", [SERVER, CLIENT], ids=lambda path: path.name)
def test_the_installed_programs_run(prefix, program):
    assert run(prefix / "bin" / program.name, "--version") == run(program, "--version")


@pytest.mark.parametrize("program", [SERVER, CLIENT], ids=lambda path: path.name)
def test_the_installed_programs_load_their_own_libraries(prefix, program):
    """Neither the toolchain's, which may be deleted, nor any that LD_LIBRARY_PATH offers."""
    environment = os.environ | {"LD_LIBRARY_PATH": str(TOOLCHAIN / "lib")}
    listing = run("ldd", prefix / "bin" / program.name, env=environment)
    assert f"=> {prefix}/bin/../lib/fenc/libgrpc++.so" in listing
    assert str(TOOLCHAIN) not in listing


def test_the_bill_of_materials_has_every_package_that_was_compiled_in(build_folder, prefix):
    ninja = [find_tool("ninja"), "-n", "-C", build_folder, "-t"]
    inputs = run(*ninja, "inputs", "bin/fenc", "bin/fenc-server").split()
    headers = run(*ninja, "deps", *(path for path in inputs if path.endswith(".o"))).split()
    read = {str((build_folder / path).resolve()) for path in {*inputs, *headers}}
    used = {
        name
        for name, package in installed_packages(TOOLCHAIN).items()
        if not read.isdisjoint(f"{TOOLCHAIN}/{path}" for path in package["files"])
    }
    assert "cli11" in used
    listed = {each["name"] for each in json.loads((prefix / BILL).read_bytes())["components"]}
    only_declarations = {"kernel-headers_linux-64", "libcudnn-dev", "libnvjpeg-dev", "zlib"}
    assert used - listed <= only_declarations


def test_the_package_leads_back_only_to_the_toolchain(prefix):
    texts = {file.name: file.read_text() for file in prefix.rglob("*.cmake")}
    assert str(TOOLCHAIN) in texts["fenc-config.cmake"]
    assert [name for name in texts if str(ROOT) in texts[name].replace(str(TOOLCHAIN), "")] == []


def test_the_build_finds_nothing_on_the_machine(build_folder):
    settings = (build_folder / "CMakeCache.txt").read_text()
    found = dict(re.findall(r"(?m)^(\w+):(?:FILE)?PATH=(/.*)", settings))
    assert "gRPC_DIR" in found
    outside = {name for name, path in found.items() if not path.startswith(str(TOOLCHAIN))}
    ours = r"CMAKE_INSTALL_\w+|CMAKE_TOOLCHAIN_FILE"
    assert [name for name in outside if not re.fullmatch(ours, name)] == []


def test_installed_headers_include_only_installed_ones(prefix):
    folder = prefix / "include/fenc"
    text = "".join(header.read_text() for header in folder.rglob("*.h"))
    included = set(re.findall(r'#include "((?!absl/).+)"', text))
    assert "base/tensor.h" in included
    assert [name for name in included if not (folder / name).exists()] == []


def test_the_client_example(build_example, cpu_server):
    encode = build_example("client") / "encode"
    assert run(encode, cpu_server.local.address, "small", input="3 7 1") == "30\n-1\n10\n"


def test_the_engine_example(build_example, small_repository):
    program = build_example("engine") / "look_up"
    (model,) = small_repository.rglob("small*/**/*.onnx")
    assert run(program, model, input="3 7 1") == "30\n-1\n10\n"
    libraries = run("ldd", program)
    assert "libonnx_proto" in libraries
    assert "grpc" not in libraries
