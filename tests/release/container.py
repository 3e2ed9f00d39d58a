"""Runs an unpacked image under runc, with a read-only root and no capabilities."""

import json
import subprocess
import uuid
from contextlib import contextmanager

from tests.support.local_server import ROOT, LocalServer

RUNC = ROOT / ".tools/image/bin/runc"


def output_of(*command):
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


class Container:
    """Its root and its settings are made at once, and it runs when asked."""

    def __init__(self, bundle, folder, mounts, command=None, environment=(), own_network=True):
        """`mounts` has the machine's files by their paths inside. The rest is the image's own."""
        config = json.loads((bundle / "config.json").read_bytes())
        # The runtime makes its mount points in the root, so each container has a copy of its own.
        self.root = folder / "rootfs"
        output_of("cp", "--archive", "--link", bundle / "rootfs", self.root)
        config["root"] = {"path": str(self.root), "readonly": True}
        process = config["process"]
        process |= {"terminal": False, "capabilities": {}, "args": command or process["args"]}
        process["env"] += environment
        config["mounts"] += [
            {"destination": inside, "source": str(outside), "options": ["bind", "ro"]}
            for inside, outside in mounts.items()
        ]
        if not own_network:
            config["linux"]["namespaces"].remove({"type": "network"})
        (folder / "config.json").write_text(json.dumps(config))
        # It names the container's cgroup too, so no two may share it.
        self._name = f"fenc-{uuid.uuid4()}"
        self._runc = [RUNC, f"--root={folder}/state"]
        self._run = [*self._runc, "run", f"--bundle={folder}", self._name]
        self._log = folder / "log"

    def run_to_the_end(self):
        return subprocess.run(self._run, capture_output=True, text=True, timeout=120)

    @contextmanager
    def serving(self):
        """Yields once the server is ready. The container is removed however the block ends."""
        with self._log.open("wb") as log, subprocess.Popen(self._run, stderr=log) as process:
            try:
                server = LocalServer(process, self._log)
                server.wait_for_log(r"(?m)^\S+ (info ready$|warning not ready)")
                self.pid = json.loads(output_of(*self._runc, "state", self._name))["pid"]
                yield server
            finally:
                subprocess.run([*self._runc, "delete", "--force", self._name], capture_output=True)

    def execute(self, *command):
        """A program of the image's, as a probe or `kubectl exec` runs it."""
        return output_of(*self._runc, "exec", self._name, *command)

    def call(self, *command):
        """A program of the machine's, on the container's network."""
        return output_of("nsenter", "--net", f"--target={self.pid}", *command)

    def terminate(self):
        output_of(*self._runc, "kill", self._name, "TERM")
