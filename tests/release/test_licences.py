"""The bill of materials is valid and true, and nothing is shipped on terms that were not read."""

import hashlib
import json
import shutil

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from license_expression import get_spdx_licensing
from packageurl import PackageURL

from scripts import licences
from scripts.add_libraries import NVJPEG, add_nvjpeg
from scripts.bill_of_materials import BILL
from scripts.image_root import TEXTS
from scripts.notices import add_notices
from tests.support.local_server import ROOT, SERVER

FOLDER = SERVER.parent.parent
TOOLCHAIN = (ROOT / ".tools/conda").resolve()


@pytest.fixture(params=["tarball", "image"])
def shipped(request):
    """All that is shipped, and fenc's folder in it."""
    if request.param == "tarball":
        return FOLDER, FOLDER
    root = request.getfixturevalue("bundle") / "rootfs"
    return root, root / "opt/fenc"


def packages_of(prefix):
    bill = json.loads((prefix / BILL).read_bytes())
    return [bill["metadata"]["component"], *bill["components"]]


def test_the_bill_is_valid_cyclonedx(shipped):
    _, prefix = shipped
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str((prefix / BILL).read_text()) is None
    spdx = get_spdx_licensing()
    for package in packages_of(prefix):
        purl = PackageURL.from_string(package["purl"])
        assert (purl.name, purl.version) == (package["name"], package["version"])
        for part in [package, *package["components"]]:
            for licence in part.get("licenses", []):
                unknown = spdx.unknown_license_keys(licence["expression"])
                assert set(unknown) <= {"LicenseRef-NVIDIA-CUDA-EULA"}


def test_the_bill_has_every_file_with_its_hash(shipped):
    root, prefix = shipped
    listed = {
        (root if name.startswith("/") else prefix) / name.lstrip("/"): part["hashes"][0]["content"]
        for package in packages_of(prefix)
        for part in package["components"]
        if part["type"] == "file" and (name := part["name"])
    }
    descriptions = [prefix / "share/doc/fenc", root / "var/lib/dpkg/status.d"]
    written_here = {root / path for path in [*TEXTS, "etc/ld.so.cache"]}
    assert listed == {
        file: hashlib.sha256(file.read_bytes()).hexdigest()
        for file in set(root.rglob("*")) - written_here
        if file.is_file() and not file.is_symlink()
        if not any(map(file.is_relative_to, descriptions))
    }


def test_every_package_comes_with_its_terms(shipped):
    root, prefix = shipped
    docs = prefix / "share/doc/fenc"
    for package in packages_of(prefix)[1:]:
        if package["purl"].startswith("pkg:deb/"):
            assert (root / "usr/share/doc" / package["name"] / "copyright").stat().st_size > 500
        else:
            folder = docs / f"licences/{package['name']}-{package['version']}"
            assert any(file.stat().st_size > 500 for file in folder.rglob("*") if file.is_file())
            assert (folder / "recipe").exists() == ("externalReferences" in package)


def test_the_notice_names_only_texts_that_are_there():
    docs = FOLDER / "share/doc/fenc"
    words = (docs / "NOTICE").read_text().replace(":", " ").split()
    patterns = [word for word in words if word.startswith("licences/") and "*" in word]
    assert patterns
    assert [pattern for pattern in patterns if not any(docs.glob(pattern))] == []


def test_an_altered_nvjpeg_is_not_shipped(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "bin").symlink_to(TOOLCHAIN / "bin")
    original = (TOOLCHAIN / "lib" / NVJPEG).read_bytes()
    (tmp_path / "lib" / NVJPEG).write_bytes(original.replace(b"nvjpegCreate", b"nvjpegKreate"))
    with pytest.raises(SystemExit, match="not the file that NVIDIA published"):
        add_nvjpeg(tmp_path, tmp_path)


def ship(library, prefix):
    copy = prefix / library
    shutil.copy(TOOLCHAIN / "lib" / library, copy)
    add_notices(prefix, TOOLCHAIN, [], {library: copy}, cuda=False)


def test_an_unreviewed_library_is_refused(tmp_path):
    with pytest.raises(SystemExit, match="readline has an unreviewed licence"):
        ship("libreadline.so.8", tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ('exif]\nlicence = "LGPL-2.1-only', 'exif]\nlicence = "SSPL-1.0', "under SSPL-1.0, which"),
        ('source = "https://github.com/libexif', "# ", "libexif is under a copyleft licence"),
        ('digest = "', 'digest = "0', "texts of cli11 have the digest"),
    ],
    ids=["unknown licence", "no source", "changed texts"],
)
def test_a_record_that_falls_short_is_refused(tmp_path, monkeypatch, old, new, error):
    ship("libexif.so.12", tmp_path)
    record = tmp_path / "licences.toml"
    record.write_text(licences.RECORD.read_text().replace(old, new))
    monkeypatch.setattr(licences, "RECORD", record)
    with pytest.raises(SystemExit, match=error):
        ship("libexif.so.12", tmp_path)
