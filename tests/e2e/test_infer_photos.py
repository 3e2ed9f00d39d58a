"""`fenc infer` and `fenc bench` with photographs, for models that decode them."""

import json
import subprocess

import numpy as np
import pytest
from PIL import Image

from tests.support.local_server import CLIENT

from . import photo_models as models
from .harness import assert_mentions, connected_server
from .models import write_model
from .photo_models import decode, encode, picture


@pytest.fixture(scope="module")
def photo_server(tmp_path_factory):
    repository = tmp_path_factory.mktemp("photo_models")
    write_model(repository, "small", models.thumbnails())
    write_model(repository, "whole", models.decoding())
    write_model(repository, "one", models.one_file())
    write_model(repository, "padded", models.padded_to_the_largest())
    with connected_server(repository, device="cpu", max_request_pixels=20_000) as server:
        yield server


@pytest.fixture
def fenc(photo_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False):
        command = [CLIENT, "--url", photo_server.local.address, *arguments]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert result.returncode == int(fails), result.stderr
        assert not fails or not (tmp_path / "out.npy").exists()
        return result

    return run


def write(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents)


def test_a_folder_becomes_one_array_in_the_order_that_is_printed(fenc, tmp_path):
    names = [
        f"in/{'cats' if i % 2 else 'dogs'}/{i:03}.{['jpg', 'PNG', 'webp'][i % 3]}"
        for i in range(70)
    ]
    for i, name in enumerate(names):
        write(tmp_path / name, encode(picture(20 + i, 30), ["JPEG", "PNG", "WEBP"][i % 3]))
    for other in ("labels.txt", ".DS_Store", "cats/._001.jpg", ".trash/old.jpg"):
        write(tmp_path / "in" / other, b"no picture")
    result = fenc("infer", "small", "--input", "in", "--output", "out.npy")
    assert result.stdout.split() == sorted(names)
    assert_mentions(result.stderr, "left out", ": 1, such as", "labels.txt")
    expected = [
        models.resize_width_first(Image.open(name), (32, 24), Image.Resampling.BILINEAR)
        for name in sorted(names)
    ]
    np.testing.assert_array_equal(np.load("out.npy"), expected)


@pytest.mark.parametrize("model", ["small", "one", "padded"])
def test_a_bad_file_is_named_by_its_path(fenc, tmp_path, model):
    for i in range(9):
        write(tmp_path / f"in/{i}.jpg", encode(picture(20, 20))[: 300 if i == 6 else None])
    result = fenc("infer", model, "--input", "in", "--output", "out.npy", fails=True)
    assert_mentions(result.stderr, "in/6.jpg", "truncated")


def test_a_model_that_is_not_row_wise_gets_the_whole_folder_at_once(fenc, tmp_path):
    for i in range(40):
        write(tmp_path / f"in/{i:02}.png", encode(picture(1 + i, 2), "PNG"))
    fenc("infer", "padded", "--input", "in", "--output", "out.npy")
    assert np.load("out.npy").shape == (40, 2, 40, 3)


def test_results_of_two_sizes_make_no_array(fenc, tmp_path):
    for width in (8, 9):
        write(tmp_path / f"in/{width}.png", encode(picture(width, 8), "PNG"))
    result = fenc("infer", "one", "--input", "in", "--output", "out.npy", fails=True)
    assert_mentions(result.stderr, "in/9.png", "one size")
    (tmp_path / "empty").mkdir()
    assert (
        "no .jpg"
        in fenc("infer", "one", "--input", "empty", "--output", "out.npy", fails=True).stderr
    )


@pytest.mark.parametrize("model", ["whole", "one"])
def test_one_file_is_sent_as_it_is(fenc, tmp_path, model):
    write(tmp_path / "photo.webp", file := encode(picture(30, 20), "WEBP"))
    fenc("infer", model, "--input", "photo.webp", "--output", "out.png")
    np.testing.assert_array_equal(Image.open("out.png"), decode(file))


def test_bench_sends_a_folder(fenc, tmp_path):
    for i in range(5):
        write(tmp_path / f"in/{i}.jpg", encode(picture(20 + i, 20)))
    flags = ["--rows=2", "--seconds=0.1", "--warmup-seconds=0", "--format=json"]
    assert json.loads(fenc("bench", "small", "--input", "in", *flags).stdout)["calls"] > 0
