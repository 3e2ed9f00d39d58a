"""`cmake --install`, and the examples built against it outside the tree."""

import re
import shutil
import subprocess

import pytest

from examples.local_server import CLIENT, ROOT, SERVER

from .harness import assert_mentions


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """It is moved after installing, as a package would be."""
    build = SERVER.parent.parent
    if not (build / "cmake_install.cmake").exists():
        pytest.skip("the server under test is not in a build folder")
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", build, "--prefix", folder / "staged")
    return (folder / "staged").rename(folder / "prefix")


def build_example(name, prefix):
    source = shutil.copytree(ROOT / "examples" / name, prefix.parent / name)
    run("cmake", "-S", source, "-B", source / "build", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", source / "build")
    return source / "build"


@pytest.fixture(scope="module")
def kernel_examples(prefix):
    return build_example("kernels", prefix)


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


def test_the_package_does_not_lead_back_to_the_tree(prefix):
    files = list(prefix.rglob("*.cmake"))
    assert files
    assert [file.name for file in files if str(ROOT) in file.read_text()] == []


def test_installed_headers_include_only_installed_ones(prefix):
    folder = prefix / "include/fenc"
    text = "".join(header.read_text() for header in folder.rglob("*.h"))
    included = set(re.findall(r'#include "((?!absl/).+)"', text))
    assert "client/tensor.h" in included
    assert [name for name in included if not (folder / name).exists()] == []


def test_the_client_example(prefix, cpu_server):
    encode = build_example("client", prefix) / "encode"
    assert run(encode, cpu_server.local.address, "small", input="3 7 1") == "30\n-1\n10\n"


def test_the_kernel_example(kernel_examples, device):
    program = kernel_examples / ("look_up" if device == "cpu" else "look_up_on_gpu")
    assert run(program) == "2 1 -1 0 with 1 unknown\n"
