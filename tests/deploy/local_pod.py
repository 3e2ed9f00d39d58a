"""Runs a pod's containers as processes, with folders for volumes and free loopback ports."""

import re
import tempfile
from contextlib import contextmanager
from pathlib import Path

import grpc

from tests.e2e.test_client_command import CLIENT
from tests.support.local_server import SERVER

from .manifests import only, render
from .tools import daemon, free_ports, run

SERVING_REPLY = b"\x08\x01"


class LocalPod:
    def __init__(self, spec, folder, models=None, secrets=None, config_maps=None):
        """`models` stands for a claim, or for a ConfigMap that `config_maps` lacks. That and
        `secrets` map names to keys to bytes."""
        self.spec = spec
        self.secrets = secrets or {}
        self.config_maps = config_maps or {}
        self.ports = dict(zip(range(8000, 8005), free_ports(5), strict=True))
        self.volumes = {
            volume["name"]: self._fill(volume, folder / volume["name"], models)
            for volume in spec["volumes"]
        }

    @classmethod
    def of_chart(cls, chart_values, folder, models=None, secrets=None):
        objects = render(chart_values)
        config_maps = {
            each["metadata"]["name"]: {key: text.encode() for key, text in each["data"].items()}
            for each in objects
            if each["kind"] == "ConfigMap"
        }
        spec = only(objects, "Deployment")["spec"]["template"]["spec"]
        return cls(spec, folder, models, secrets, config_maps)

    def _fill(self, volume, folder, models):
        config_map = volume.get("configMap", {}).get("name")
        if "persistentVolumeClaim" in volume or config_map not in (None, *self.config_maps):
            return models
        folder.mkdir()
        if config_map:
            project(folder, self.config_maps[config_map])
        if secret := volume.get("secret"):
            project(folder, self.secrets[secret["secretName"]], secret.get("items"))
        return folder

    def change_secret(self, name, keys):
        for volume in self.spec["volumes"]:
            if volume.get("secret", {}).get("secretName") == name:
                project(self.volumes[volume["name"]], keys, volume["secret"].get("items"))

    def initialise(self):
        for container in self.spec.get("initContainers", []):
            run(*self.command(container))

    def command(self, container, words=None):
        """The container's command, or these words, as they must be on this machine."""
        words = words or [*container.get("command", ["fenc-server"]), *container["args"]]
        program = {"fenc-server": SERVER, "fenc": CLIENT}.get(words[0], words[0])
        return [program, *(self._translate(container, word) for word in words[1:])]

    def _translate(self, container, word):
        word = word.replace("--host=0.0.0.0", "--host=127.0.0.1")
        word = re.sub(r"^:(?=\d+$)", "127.0.0.1:", word)
        word = re.sub(r"\b800[0-4]$", lambda port: str(self.ports[int(port[0])]), word)
        for mount in container["volumeMounts"]:
            flag, equals, value = word.rpartition("=")
            if f"{value}/".startswith(mount["mountPath"] + "/"):
                inside = value.removeprefix(mount["mountPath"])
                return f"{flag}{equals}{self.volumes[mount['name']]}{inside}"
        return word

    def address(self, port_name):
        ports = [port for container in self.spec["containers"] for port in container["ports"]]
        (port,) = [each for each in ports if each["name"] == port_name]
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


def project(folder, keys, items=None):
    """As the kubelet does it: each file is a link through ..data, which one rename switches."""
    files = {item["path"]: keys[item["key"]] for item in items} if items else keys
    generation = Path(tempfile.mkdtemp(prefix="..", dir=folder))
    for name, contents in files.items():
        (generation / name).write_bytes(contents)
    (folder / "..data_tmp").symlink_to(generation.name)
    (folder / "..data_tmp").replace(folder / "..data")
    present = {path.name for path in folder.glob("[!.]*")}
    for name in files.keys() - present:
        (folder / name).symlink_to(f"..data/{name}")
    for name in present - files.keys():
        (folder / name).unlink()


def on_cpu(container):
    """For the manifests that are written for a GPU alone."""
    arguments = container["args"]
    arguments[arguments.index("--device=cuda")] = "--device=cpu"
