"""Lays out the image's files: an installed fenc, on the few files of Debian's that it needs.

deploy/Dockerfile and scripts/image both run it, from the repository's root, as
`python -m scripts.image_root`. It downloads from the machine's apt sources, and needs no root.
"""

import argparse
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

from scripts import bill_of_materials as bill
from scripts.licences import review_of

DEBIAN = "12"
PREFIX = "opt/fenc"
CERTIFICATES = "etc/ssl/certs/ca-certificates.crt"

# What is taken from each package, beside its copyright file.
BASE = {
    # NVIDIA's container runtime chooses the driver's folder by debian_version.
    "base-files": ["etc/debian_version", "usr/lib/os-release", "usr/share/common-licenses/*"],
    "ca-certificates": [],
    # The runtime registers the driver with the host's ldconfig, or can be set to use this one.
    "libc-bin": ["etc/ld.so.conf", "etc/ld.so.conf.d/*", "sbin/ldconfig"],
    # All its libraries, since the driver and cuDNN need some that fenc does not.
    "libc6": ["etc/ld.so.conf.d/*", "lib/x86_64-linux-gnu/*", "lib64/*"],
}
LINKS = {
    **{name: f"usr/{name}" for name in ("bin", "lib", "lib64", "sbin")},
    "etc/os-release": "../usr/lib/os-release",
}
TEXTS = {
    "etc/group": "root:x:0:\nfenc:x:65532:\n",
    "etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    "etc/passwd": "root:x:0:0::/:/sbin/nologin\nfenc:x:65532:65532::/:/sbin/nologin\n",
}


def created(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def download(folder: Path) -> None:
    """The latest of each package, so that every build has Debian's security updates."""
    system = platform.freedesktop_os_release()
    if (system["ID"], system.get("VERSION_ID")) != ("debian", DEBIAN):
        raise SystemExit(
            f"The image's base comes from this machine's apt sources, so it needs Debian {DEBIAN}, "
            f"not {system['PRETTY_NAME']}. Elsewhere, use `docker build`."
        )
    # Package lists of its own, as only root may update the machine's.
    settings = [f"Dir::State::Lists={folder}", f"Dir::Cache={folder}", "APT::Sandbox::User=root"]
    apt = ["apt-get", "-qq", *(f"-o{setting}" for setting in settings)]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "download", *BASE], cwd=folder, check=True)


def copy_files(name: str, unpacked: Path, root: Path) -> list[Path]:
    """Returns the regular files that the package gave."""
    copies = []
    for pattern in [*BASE[name], f"usr/share/doc/{name}/copyright"]:
        files = list(unpacked.glob(pattern))
        if not files:
            raise SystemExit(f"Debian's package {name} no longer has {pattern}.")
        for file in files:
            copies.append(created(root / file.relative_to(unpacked)))
            shutil.copy(file, copies[-1], follow_symlinks=False)
    if name == "ca-certificates":
        authorities = sorted(unpacked.glob("usr/share/ca-certificates/mozilla/*.crt"))
        copies.append(created(root / CERTIFICATES))
        copies[-1].write_text("".join(f"{file.read_text().strip()}\n" for file in authorities))
    return [copy.resolve() for copy in copies if not copy.is_symlink()]


def add_package(archive: Path, root: Path) -> bill.Component:
    def dpkg(*arguments: str | Path) -> str:
        return subprocess.check_output(["dpkg-deb", *arguments], text=True)

    fields = "${Package} ${Version} ${Architecture}"
    name, version, architecture = dpkg("--show", f"--showformat={fields}", archive).split()
    review = review_of("debian", name, ships_files=True)
    dpkg("--extract", archive, archive.parent / name)
    files = copy_files(name, archive.parent / name, root)
    # Vulnerability scanners read this folder in an image that has no dpkg.
    created(root / "var/lib/dpkg/status.d" / name).write_text(dpkg("--field", archive))
    where = {"arch": architecture, "distro": f"debian-{DEBIAN}"}
    purl = bill.package_url("deb/debian", name, version, **where)
    return bill.component(name, version, purl, review, bill.files_in(root, files, lead="/"))


def lay_out(installed: Path, root: Path) -> None:
    if not (installed / bill.BILL).exists():
        raise SystemExit(f"{installed} is not an installed fenc: it has no {bill.BILL}.")
    shutil.copytree(installed, root / PREFIX)
    for folder in ("usr/bin", "usr/lib", "usr/lib64", "usr/sbin", "tmp"):
        (root / folder).mkdir(parents=True)
    for path, target in LINKS.items():
        created(root / path).symlink_to(target)
    for path, text in TEXTS.items():
        created(root / path).write_text(text)
    with tempfile.TemporaryDirectory() as downloads:
        download(Path(downloads))
        base = [add_package(archive, root) for archive in sorted(Path(downloads).glob("*.deb"))]
    bill.extend_for_image(root / PREFIX, base)
    # Some versions of NVIDIA's runtime register the driver only where there is a cache already.
    subprocess.run([root / "sbin/ldconfig", "-X", "--ignore-aux-cache", "-r", root], check=True)
    shutil.rmtree(root / "var/cache", ignore_errors=True)
    # Whatever the builder's umask was, the image's user reads everything and writes only in /tmp.
    subprocess.run(["chmod", "--recursive", "u=rwX,go=rX", root], check=True)
    (root / "tmp").chmod(0o1777)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("installed", type=Path, help="the tarball's folder")
    parser.add_argument("root", type=Path, help="a new folder")
    arguments = parser.parse_args()
    lay_out(arguments.installed, arguments.root.resolve())
