"""Tables that are stored beside the model."""

import hashlib

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from .harness import refused
from .models import encoder_model, small_table

KEYS, VALUES = np.int64([1, 2, 3]), np.int64([10, 20, 30])


def external(location, count=3, **entries):
    tensor = TensorProto(
        data_type=TensorProto.INT64, dims=[count], data_location=TensorProto.EXTERNAL
    )
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def with_keys(keys, values=VALUES):
    return encoder_model("int64", "int64", keys_tensor=keys, values_tensor=values)


def write_keys(folder):
    KEYS.tofile(folder / "keys.bin")


def test_a_model_as_onnx_saves_it(serve):
    def save(folder):
        options = {"location": "tables.bin", "size_threshold": 0, "convert_attribute": True}
        onnx.save(small_table(), folder / "model.onnx", save_as_external_data=True, **options)
        assert (folder / "tables.bin").stat().st_size >= KEYS.nbytes + VALUES.nbytes

    assert serve(b"", beside=save)(np.array([3, 4])).tolist() == [30, -1]


def test_unaligned_offsets_in_a_subfolder(serve):
    def write(folder):
        (folder / "data").mkdir()
        (folder / "data/all").write_bytes(b"abc" + VALUES.tobytes() + b"de" + KEYS.tobytes())

    model = with_keys(external("data/all", offset=29), external("data/all", offset=3, length=24))
    assert serve(model, beside=write)(KEYS).tolist() == VALUES.tolist()


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (external("absent.bin"), ["absent.bin", "No such file"]),
        (external("keys.bin", count=4), ["keys.bin", "truncated"]),
        (external("keys.bin", offset=1), ["keys.bin", "truncated"]),
        (external("keys.bin", offset=2**63 - 1), ["keys.bin", "truncated"]),
        (external("keys.bin", offset=-8), ["offset", "-8"]),
        (external("keys.bin", length=16), ["length", "16", "24"]),
        (external(""), ["no location"]),
    ],
    ids=["missing", "short", "past_the_end", "huge_offset", "negative", "length", "unnamed"],
)
def test_bad_external_data_is_refused(serve, keys, words):
    with refused("INVALID_ARGUMENT", "keys_tensor", *words):
        serve(with_keys(keys), beside=write_keys)


@pytest.mark.parametrize("route", ["parent", "absolute", "link"])
def test_data_outside_the_folder_is_refused(serve, tmp_path, route):
    def write(folder):
        write_keys(tmp_path)
        write_keys(folder.parent)
        (folder / "link").symlink_to(tmp_path / "keys.bin")

    location = {"parent": "../keys.bin", "absolute": tmp_path / "keys.bin", "link": "link"}[route]
    with refused("INVALID_ARGUMENT", "outside the model's folder"):
        serve(with_keys(external(location)), beside=write)


def sha1(data):
    return hashlib.sha1(data).hexdigest()


BOTH = KEYS.tobytes() + VALUES.tobytes()


@pytest.mark.parametrize(
    "checksum",
    [sha1(BOTH), sha1(BOTH).upper(), sha1(KEYS), "", hashlib.sha256(BOTH).hexdigest()],
    ids=["file", "upper_case", "tensor", "empty", "not_sha1"],
)
def test_checksums_as_writers_give_them(serve, checksum):
    model = with_keys(external("all", checksum=checksum), external("./all", offset=24))
    served = serve(model, beside=lambda folder: (folder / "all").write_bytes(BOTH))
    assert served(KEYS).tolist() == VALUES.tolist()


def test_a_wrong_checksum_is_refused(serve):
    with refused("INVALID_ARGUMENT", '"keys.bin"', "checksum", sha1(KEYS), sha1(VALUES)):
        serve(with_keys(external("keys.bin", checksum=sha1(VALUES))), beside=write_keys)


def test_a_model_past_2_gb(serve):
    """The file is sparse, so all but its last entries map 0 to 0. Those lie past 2^31 bytes."""
    count = 2**27 + 1000

    def write(folder):
        with (folder / "table.bin").open("wb") as file:
            for end, tail in [(8 * count, KEYS), (16 * count, VALUES)]:
                file.seek(end - tail.nbytes)
                file.write(tail.tobytes())

    keys, values = external("table.bin", count), external("table.bin", count, offset=8 * count)
    model = serve(with_keys(keys, values), beside=write)
    assert model(np.array([0, 1, 2, 3, 4])).tolist() == [0, 10, 20, 30, -1]
    assert f"{count - 4} duplicate keys" in model.plan()["warnings"][0]
