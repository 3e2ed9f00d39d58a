"""A kube-apiserver with its etcd. It admits objects, and nothing runs them."""

import json
import secrets
from contextlib import contextmanager

from .tools import attempt, daemon, free_ports, listens, run, self_signed


class Cluster:
    def __init__(self, kubeconfig):
        self.flag = f"--kubeconfig={kubeconfig}"

    def kubectl(self, *arguments):
        return run("kubectl", self.flag, *arguments)

    def try_to_create(self, namespace, *objects):
        """Unknown fields and warnings are errors."""
        flags = [f"--namespace={namespace}", "--validate=strict", "--warnings-as-errors"]
        stdin = "\n".join(map(json.dumps, objects))
        return attempt("kubectl", self.flag, "create", *flags, "--filename=-", stdin=stdin)

    def create(self, namespace, *objects):
        result = self.try_to_create(namespace, *objects)
        assert result.returncode == 0, result.stderr

    def add_namespace(self, name, level="restricted"):
        labels = {f"pod-security.kubernetes.io/{mode}": level for mode in ("enforce", "warn")}
        accounts = [resource("v1", "ServiceAccount", each) for each in ("default", "reader")]
        self.create(name, resource("v1", "Namespace", name, labels), *accounts)

    def add_kind(self, group, kind):
        """With no schema: test_custom_resources.py checks these kinds' fields."""
        plural = f"{kind.lower()}s"
        anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {"name": "v1", "served": True, "storage": True}
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version | {"schema": {"openAPIV3Schema": anything}}],
        }
        name = f"{plural}.{group}"
        definition = resource("apiextensions.k8s.io/v1", "CustomResourceDefinition", name)
        self.create("default", definition | {"spec": spec})
        self.kubectl("wait", "--for=condition=Established", f"crd/{name}")


def resource(api_version, kind, name, labels=None):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "labels": labels}}


def write_kubeconfig(path, port, certificate, token):
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(certificate)}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    path.write_text(json.dumps(config))
    path.chmod(0o600)


@contextmanager
def local_cluster(folder):
    port, etcd_port, peer_port = free_ports(3)
    etcd_url, peer_url = f"http://127.0.0.1:{etcd_port}", f"http://127.0.0.1:{peer_port}"
    certificate, key = self_signed(folder, "apiserver")
    token = secrets.token_hex()
    (folder / "tokens.csv").write_text(f"{token},test,test,system:masters\n")
    write_kubeconfig(folder / "kubeconfig", port, certificate, token)
    cluster = Cluster(folder / "kubeconfig")
    with daemon(
        "etcd",
        f"--data-dir={folder / 'etcd'}",
        f"--listen-client-urls={etcd_url}",
        f"--advertise-client-urls={etcd_url}",
        f"--listen-peer-urls={peer_url}",
        f"--initial-advertise-peer-urls={peer_url}",
        f"--initial-cluster=default={peer_url}",
    ) as etcd:
        etcd.wait_until(lambda: listens(etcd_port))
        with daemon(
            "kube-apiserver",
            f"--etcd-servers={etcd_url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            # The reconciler refuses a loopback address.
            "--endpoint-reconciler-type=none",
            f"--secure-port={port}",
            f"--tls-cert-file={certificate}",
            f"--tls-private-key-file={key}",
            f"--token-auth-file={folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=test",
            f"--service-account-key-file={certificate}",
            f"--service-account-signing-key-file={key}",
            # So that only pod security can refuse a privileged pod.
            "--allow-privileged",
        ) as server:
            server.wait_until(lambda: listens(port))
            ready = ["kubectl", cluster.flag, "get", "--raw=/readyz"]
            server.wait_until(lambda: attempt(*ready).returncode == 0)
            yield cluster
