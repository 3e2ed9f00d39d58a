"""Where a model's settings are read from, and what stays in force while the files are in motion."""

import numpy as np
import pytest

from tests.support.inference import infer
from tests.support.local_server import run_server

from .harness import assert_mentions, refused, wait_until
from .models import small_table, two_tables, write_file, write_model

GOOD = "unknown_keys: error\npinned_versions: 12\n"


@pytest.fixture
def settings(tmp_path):
    """The settings of a model whose version N multiplies by N."""
    for version in (1, 12, 13):
        write_model(tmp_path, "small", small_table(version), version)
    (tmp_path / "small/fenc.yaml").write_text(GOOD)
    return tmp_path / "small/fenc.yaml"


def assert_in_force(server):
    assert server.look_up("small", 1) == [12]
    with refused("INVALID_ARGUMENT", "unknown"):
        server.look_up("small", 7)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        (GOOD[:-2], "middle of a line"),
        ("unknown_keys: error\n", "lost its end"),
        ("\0" * len(GOOD), "zero bytes"),
        (None, "is gone"),
        ("# The next settings\n", "has no settings"),
        ("---\n", "has no settings"),
        ("index: hash\npinned_versions: 1", "no newline"),
    ],
    ids=[
        "empty",
        "cut_in_a_line",
        "cut_after_a_line",
        "zeros",
        "gone",
        "comment",
        "marker",
        "next_cut",
    ],
)
def test_the_last_good_settings_stay_in_force(start_server, tmp_path, settings, text, words):
    server = start_server(tmp_path, poll_seconds=0.5)
    if text is None:
        settings.unlink()
    else:
        settings.write_text(text)
    wait_until(lambda: words in server.reasons())
    wait_until(lambda: server.metrics().total("fenc_model_load_failed") == 1)
    assert_in_force(server)
    server.local.wait_for_log(words)

    settings.write_text(GOOD)
    wait_until(lambda: server.metrics().select("fenc_model_load_failed") == [])
    assert_in_force(server)


def test_empty_settings_outlast_the_wait_and_cover_new_files(start_server, tmp_path, settings):
    write_model(tmp_path, "other", small_table())
    server = start_server(tmp_path, poll_seconds=0.01)
    settings.write_text("")
    wait_until(lambda: "is empty" in server.reasons())
    (tmp_path / "other").rename(tmp_path / ".other")
    wait_until(lambda: len(server.index()) == 1)  # That takes as long as any wait.
    assert_in_force(server)

    write_model(tmp_path, "small", small_table(5), 12)
    wait_until(lambda: server.look_up("small", 1) == [5])
    with refused("INVALID_ARGUMENT", "unknown"):
        server.look_up("small", 7)


def test_settings_that_are_still_being_written(start_server, tmp_path, settings):
    server = start_server(tmp_path, poll_seconds=0.01)
    with settings.open("w") as file:
        print("index: hash", file=file, flush=True)
        wait_until(lambda: "open for writing" in server.reasons())
        assert_in_force(server)
    wait_until(lambda: server.look_up("small", 1) == [13])


@pytest.mark.parametrize("edit", ["in_place", "renamed", "deleted"])
def test_a_setting_can_be_removed(start_server, tmp_path, settings, edit):
    server = start_server(tmp_path, poll_seconds=0.01)
    if edit == "in_place":
        settings.write_text("unknown_keys: error\n")
    elif edit == "renamed":
        write_file(settings, b"unknown_keys: error\n")
    else:
        settings.unlink()
    wait_until(lambda: server.look_up("small", 1) == [13])


def test_an_empty_file_at_start_up_gives_the_defaults(start_server, tmp_path, settings):
    settings.write_text("")
    server = start_server(tmp_path)
    assert server.look_up("small", 1) == [13]
    assert_mentions(server.local.log(), '"small/fenc.yaml" is empty')


@pytest.mark.parametrize("name", ["fenc.yml", "Fenc.YAML", "fenc.yaml.txt"])
def test_other_spellings(start_server, tmp_path, settings, name):
    settings.rename(settings.with_name(name))
    settings.with_name("fenc.yaml.bak").write_text("pinned_versions: 1")
    assert_in_force(start_server(tmp_path))


def test_an_ignored_spelling_does_not_take_over_at_once(start_server, tmp_path, settings):
    settings.with_name("fenc.yml").write_text("pinned_versions: 1\n")
    server = start_server(tmp_path, poll_seconds=1)
    settings.unlink()
    wait_until(lambda: "is gone" in server.reasons())
    assert_in_force(server)


def test_two_spellings_at_once(start_server, tmp_path, settings):
    settings.with_name("fenc.yml").write_text("pinned_versions: 1")
    assert_in_force(start_server(tmp_path))
    settings.rename(settings.with_name("FENC.yaml"))
    result = run_server(tmp_path, check=True, device="cpu")
    assert_mentions(result.stderr, '"FENC.yaml" and "fenc.yml"; keep one')


@pytest.mark.parametrize("choice", ["{user: error}", '{price: default, "*": error}'])
def test_unknown_keys_for_each_feature(start_server, tmp_path, choice):
    write_model(tmp_path, "two", two_tables(), unknown_keys=choice)
    client = start_server(tmp_path).client
    prices = np.float32([[0.5, 9]])
    outputs = infer(client, "two", {"user": np.int64([1]), "price": prices})
    assert outputs["price_code"].tolist() == [[5, -2]]
    with refused("INVALID_ARGUMENT", "unknown"):
        infer(client, "two", {"user": np.int64([9]), "price": prices})
