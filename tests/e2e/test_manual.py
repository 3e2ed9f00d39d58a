"""The manual's commands run as they are written, and its links and flags are real."""

import os
import re
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import yaml
from PIL import Image

from tests.support.local_server import CLIENT, ROOT, SERVER

from .harness import connected_server, find_tool, import_package, wait_until

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Each has a test of its own.
WALKTHROUGHS = ("README.md", "exporting.md", "recommenders.md", "training.md")
# What the page takes as given.
PRELUDES = {
    "models.md": "import onnx, os; model = onnx.load('models/ads.onnx'); os.makedirs('ads/1')"
}


def blocks(page, *languages):
    found = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text())
    return [(language, code) for language, code in found if language in languages]


def add_program(folder, program, *arguments):
    """The program under its own name, but never on the default ports."""
    path = folder / "build/bin" / program.name
    path.parent.mkdir(parents=True, exist_ok=True)
    brief = '[ "$1" = bench ] && set -- "$@" --seconds 0.05 --warmup-seconds 0'
    path.write_text(f'#!/bin/sh\n{brief}\nexec "{program}" {" ".join(arguments)} "$@"\n')
    path.chmod(0o755)


def start(folder, language, code):
    command = ["bash", "-e"] if language == "sh" else [sys.executable]
    environment = os.environ | {"PATH": f"{folder}/build/bin:{os.environ['PATH']}"}
    return subprocess.Popen(
        [*command, "-c", code], cwd=folder, env=environment, stdout=subprocess.PIPE, text=True
    )


def run(folder, language, code):
    process = start(folder, language, code)
    output, _ = process.communicate(timeout=120)
    assert process.returncode == 0, code
    return output


def run_as_promised(run_block, language, code):
    output = run_block(language, code)
    for promised in re.findall(r"print\(.*\)  # (.*)", code):
        assert promised in output


@pytest.mark.parametrize(
    ("page", "model"), [("training.md", "trips"), ("recommenders.md", "flights")]
)
def test_from_data_to_a_server(tmp_path, page, model):
    add_program(tmp_path, SERVER, "--grpc-port=0", "--metrics-port=0", "--unix-socket=socket")
    add_program(tmp_path, CLIENT, "--url=unix:socket")
    listed = blocks(ROOT / "docs" / page, "python", "sh")
    (middle,) = (i for i, (_, code) in enumerate(listed) if code.startswith("fenc-server"))
    before, serve = listed[:middle], listed[middle][1]
    call = "".join(code for _, code in listed[middle + 1 :])
    python = "".join(code for language, code in before if language == "python")
    run_as_promised(partial(run, tmp_path), "python", python)
    run(tmp_path, "sh", "".join(code for language, code in before if language == "sh"))
    with start(tmp_path, "sh", f"exec {serve}") as server:
        try:
            wait_until(lambda: start(tmp_path, "sh", f"fenc describe {model} >&2").wait() == 0)
            run_as_promised(
                partial(run, tmp_path), "python", call.replace("127.0.0.1:8001", "unix:socket")
            )
        finally:
            server.terminate()


def test_the_readme(tmp_path):
    """Its blocks in their order, but for installing and the scripts, which build everything."""
    add_program(tmp_path, SERVER, "--grpc-port=0", "--metrics-port=0")
    add_program(tmp_path, CLIENT)
    readme = ROOT / "README.md"
    (_, install), python, (_, serve), (_, call), (_, scripts) = blocks(readme, "sh", "python")
    run(tmp_path, "sh", install.partition("pip install . pandas\n")[2])
    run_as_promised(partial(run, tmp_path), *python)
    log = tmp_path / "server.log"
    log.touch()
    with start(tmp_path, "sh", f"exec 2>{log} {serve.replace('8000', '0')}") as server:
        try:
            listening = partial(re.findall, r"HTTP on (\S+)\n")
            wait_until(lambda: listening(log.read_text()))
            (address,) = listening(log.read_text())
            ready = f"curl --fail --silent {address}/v2/health/ready"
            wait_until(lambda: subprocess.run(ready.split(), check=False).returncode == 0)
            (promised,) = re.findall(r"The reply has `(.*?)`", readme.read_text())
            assert promised in run(tmp_path, "sh", call.replace("127.0.0.1:8000", address))
        finally:
            server.terminate()
    assert scripts.startswith("scripts/test ")


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """Runs a block as one would who has followed Exporting and has files of their own."""
    import_package("skl2onnx")
    folder = tmp_path_factory.mktemp("manual")
    add_program(folder, SERVER)
    add_program(folder, CLIENT)
    for block in blocks(ROOT / "docs/exporting.md", "python", "sh"):
        run(folder, *block)

    np.save(folder / "users.npy", np.int64([[7], [1]]))
    np.save(folder / "prices.npy", np.float32([[1], [2]]))
    np.save(folder / "keys.npy", np.arange(1_000_000))
    Image.new("RGB", (200, 100), "teal").save(folder / "photo.jpg")
    (folder / "holiday").mkdir()
    Image.new("RGB", (90, 160), "navy").save(folder / "holiday/sea.jpg")
    for name in ("users.csv", "ads.csv", "closed.csv"):
        (folder / name).write_text("id\n1\n2\n")

    with connected_server(
        folder / "models", device="cpu", allow_shared_memory=True, http_port=0
    ) as server:
        address = server.local.address
        add_program(folder, CLIENT, f"--url={address}")
        yield lambda language, code: run(
            folder,
            language,
            code.replace("127.0.0.1:8001", address).replace(
                "127.0.0.1:8000", server.local.http_address
            ),
        )


def calls_fenc(language, code):
    """The others build, deploy, or name a server or a cluster that is not here."""
    if code.startswith("fenc-server") and "--check" in code:
        return True
    if "fenc.spark." in code or "fenc.ray." in code or "cuda" in code:
        return False
    return language == "python" or (
        code.startswith(("fenc ", "curl --fail")) and " -u " not in code
    )


CALLS = [
    pytest.param(page, *block, id=page.name)
    for page in PAGES
    for block in blocks(page, "python", "sh")
    if page.name not in WALKTHROUGHS and calls_fenc(*block)
]


@pytest.mark.parametrize(("page", "language", "code"), CALLS)
def test_a_block_runs(reader, page, language, code):
    run_as_promised(reader, language, f"{PRELUDES.get(page.name, '')}\n{code}")


def test_the_queries_parse(tmp_path):
    queries = [code for page in PAGES for _, code in blocks(page, "promql")]
    assert queries
    rules = [{"record": f"query_{number}", "expr": code} for number, code in enumerate(queries)]
    (tmp_path / "rules.yaml").write_text(yaml.dump({"groups": [{"name": "all", "rules": rules}]}))
    subprocess.run([find_tool("promtool"), "check", "rules", tmp_path / "rules.yaml"], check=True)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_readme_lists_every_page():
    contents = (ROOT / "README.md").read_text().partition("## Manual")[2]
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in contents] == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_and_scripts_exist(page):
    text = page.read_text()
    for path, anchor in re.findall(r"\]\((?!https:)([^)# ]*)#?([^) ]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
    for script in re.findall(r"scripts/[\w.-]*\w", text):
        assert (ROOT / script).exists(), script


SUBCOMMANDS = ["bench", "describe", "infer", "models", "table", "transform", "update", "verify"]


@pytest.mark.parametrize(
    "command",
    [[SERVER], [CLIENT], *([CLIENT, name] for name in SUBCOMMANDS)],
    ids=["fenc-server", "fenc", *SUBCOMMANDS],
)
def test_every_flag_is_in_the_manual(command):
    def flags(text):
        return set(re.findall(r"--[a-z][a-z-]+", text))

    offered = flags(subprocess.check_output([*command, "--help"], text=True))
    assert "--help" in offered
    assert offered - flags("".join(page.read_text() for page in PAGES)) <= {"--help"}
