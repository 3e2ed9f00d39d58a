"""Runs the programs that `scripts/setup --tests --deploy` installs."""

import os
import signal
import socket
import subprocess
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress

from tests.e2e.harness import TOOLS_PATH
from tests.support.local_server import ROOT

DEPLOY = ROOT / "deploy"
TOOLS = ROOT / ".tools"

# Nothing of the user's: no cluster, no cloud credentials, no proxy.
HOME = tempfile.TemporaryDirectory(prefix="fenc-deploy-")
ENVIRONMENT = {
    "HOME": HOME.name,
    "PATH": f"{TOOLS_PATH}:{os.environ['PATH']}",
    "KUBECONFIG": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    # The server then finds no GPU on any machine.
    "CUDA_VISIBLE_DEVICES": "",
}


def attempt(*command, stdin="", env=None):
    environment = ENVIRONMENT | (env or {})
    return subprocess.run(
        command, input=stdin, env=environment, capture_output=True, text=True, timeout=120
    )


def run(*command, **options):
    result = attempt(*command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def free_ports(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports


def fetch(url, body=None):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, body, timeout=30) as response:
        return response.read()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Daemon:
    def __init__(self, process, log):
        self.process = process
        self._log = log
        self._killed = False

    def log(self):
        return os.pread(self._log.fileno(), 1 << 24, 0).decode(errors="replace")

    def kill(self):
        """With every process that it has started, as the end of a container does."""
        if not self._killed:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self._killed = True
        self.process.wait()

    def wait_until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert self.process.poll() is None, f"it exited:\n{self.log()[-4000:]}"
            assert time.monotonic() < deadline, f"the wait timed out:\n{self.log()[-4000:]}"
            time.sleep(0.1)


@contextmanager
def daemon(*command):
    with tempfile.TemporaryFile() as log:
        options = {"env": ENVIRONMENT, "stdout": log, "stderr": log, "process_group": 0}
        running = Daemon(subprocess.Popen(command, **options), log)
        try:
            yield running
        finally:
            running.kill()


def self_signed(folder, name):
    """Writes NAME.crt, which is for 127.0.0.1 and its own authority, and NAME.key."""
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    options = "-x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    subject = f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
    run("openssl", "req", *options.split(), *subject.split(), "-out", certificate, "-keyout", key)
    return certificate, key
