"""Runs a pod's containers as processes, with folders for volumes and free loopback ports."""

import re
from contextlib import contextmanager

import grpc

from tests.e2e.test_client_command import CLIENT
from tests.support.local_server import SERVER

from .tools import daemon, free_ports

SERVING_REPLY = b"\x08\x01"


class LocalPod:
    def __init__(self, spec, folder, models, secrets=None):
        """`models` stands for a claim or a ConfigMap; `secrets` maps names to keys to bytes."""
        self.spec = spec
        self.secrets = secrets or {}
        self.ports = dict(zip((8000, 8001, 8002, 8003), free_ports(4), strict=True))
        self.volumes = {
            volume["name"]: self._fill(volume, folder / volume["name"], models)
            for volume in spec["volumes"]
        }

    def _fill(self, volume, folder, models):
        if "persistentVolumeClaim" in volume or "configMap" in volume:
            return models
        folder.mkdir()
        if secret := volume.get("secret"):
            for item in secret["items"]:
                (folder / item["path"]).write_bytes(self.secrets[secret["secretName"]][item["key"]])
        return folder

    def command(self, container, words=None):
        """The container's command, or these words, as they must be on this machine."""
        words = words or [*container.get("command", ["fenc-server"]), *container["args"]]
        program = {"fenc-server": SERVER, "fenc": CLIENT}.get(words[0], words[0])
        return [program, *(self._translate(container, word) for word in words[1:])]

    def _translate(self, container, word):
        word = word.replace("--host=0.0.0.0", "--host=127.0.0.1")
        word = re.sub(r"\b800[123]$", lambda port: str(self.ports[int(port[0])]), word)
        for mount in container["volumeMounts"]:
            flag, equals, value = word.rpartition("=")
            if f"{value}/".startswith(mount["mountPath"] + "/"):
                inside = value.removeprefix(mount["mountPath"])
                return f"{flag}{equals}{self.volumes[mount['name']]}{inside}"
        return word

    def environment(self, container):
        secrets = [self.secrets[each["secretRef"]["name"]] for each in container["envFrom"]]
        return {key: value.decode() for secret in secrets for key, value in secret.items()}

    def address(self, port_name):
        (port,) = [
            each for each in self.spec["containers"][0]["ports"] if each["name"] == port_name
        ]
        return f"127.0.0.1:{self.ports[port['containerPort']]}"

    def passes(self, probe):
        """As the kubelet does it: in plaintext, with no token, on a new connection."""
        target = self.spec["containers"][0][probe]["grpc"]
        service = target["service"].encode()
        with grpc.insecure_channel(f"127.0.0.1:{self.ports[target['port']]}") as channel:
            check = channel.unary_unary("/grpc.health.v1.Health/Check")
            try:
                return check(bytes([0x0A, len(service)]) + service, timeout=30) == SERVING_REPLY
            except grpc.RpcError:
                return False

    @contextmanager
    def started(self, until="readinessProbe"):
        with daemon(*self.command(self.spec["containers"][0])) as server:
            server.wait_until(lambda: self.passes("startupProbe") and self.passes(until))
            yield server


def on_cpu(container):
    """For the manifests that are written for a GPU alone."""
    arguments = container["args"]
    arguments[arguments.index("--device=cuda")] = "--device=cpu"
