import os
import platform
import subprocess

import pytest

from tests.e2e.harness import find_tool
from tests.support.local_server import ROOT, SERVER


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    """The image of the installed fenc, unpacked: rootfs/, and config.json for an OCI runtime."""
    system = platform.freedesktop_os_release()
    if os.geteuid() != 0 or (system["ID"], system.get("VERSION_ID")) != ("debian", "12"):
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("building and running the image needs Debian 12 and root")
    folder = tmp_path_factory.mktemp("image")
    build = [ROOT / "scripts/image", SERVER.parent.parent, folder / "layout"]
    # The image must not depend on its builder's umask.
    image = subprocess.check_output(build, text=True, umask=0o077).strip()
    subprocess.run([find_tool("umoci"), "unpack", "--image", image, folder / "bundle"], check=True)
    return folder / "bundle"
