"""What `helm upgrade` does to the number of replicas, on a real API server."""

import json
from itertools import count

import pytest

from .manifests import CHART, NAME, RELEASE, values
from .tools import attempt

AUTOSCALED = {"autoscaling": {"enabled": True}}
NAMESPACE_NUMBERS = count()


class Release:
    def __init__(self, cluster, server_side):
        namespace = f"upgrades-{next(NAMESPACE_NUMBERS)}"
        cluster.add_namespace(namespace)
        self.cluster = cluster
        self.namespace = f"--namespace={namespace}"
        self.flags = [cluster.flag, self.namespace, f"--server-side={str(server_side).lower()}"]

    def try_to_apply(self, *flags, **changes):
        command = ["helm", "upgrade", "--install", RELEASE, CHART, "--values=-", *self.flags]
        return attempt(*command, *flags, stdin=json.dumps(values(**changes)))

    def apply(self, *flags, **changes):
        """Installs or upgrades, and gives the number of replicas afterwards."""
        result = self.try_to_apply(*flags, **changes)
        assert result.returncode == 0, result.stderr
        return self.replicas()

    def roll_back(self):
        result = attempt("helm", "rollback", RELEASE, *self.flags)
        assert result.returncode == 0, result.stderr
        return self.replicas()

    def replicas(self):
        output = "--output=jsonpath={.spec.replicas}"
        return int(self.cluster.kubectl("get", "deployment", NAME, self.namespace, output))

    def scale(self, replicas):
        """Through the scale subresource, as the autoscaler does."""
        self.cluster.kubectl("scale", "deployment", NAME, self.namespace, f"--replicas={replicas}")


@pytest.fixture(params=[False, True], ids=["three-way merge", "server-side apply"])
def release(request, cluster):
    """Helm 3 has only the first of these, and Helm 4 prefers the second."""
    return Release(cluster, server_side=request.param)


def test_turning_autoscaling_on_keeps_the_replicas(release):
    assert release.apply(replicas=5) == 5
    assert release.apply(replicas=2, **AUTOSCALED) == 5
    assert release.apply(replicas=2, device="cpu", **AUTOSCALED) == 5
    release.scale(7)
    assert release.apply(replicas=2, **AUTOSCALED) == 7
    assert release.apply(replicas=2, device="cpu", **AUTOSCALED) == 7


def test_replicas_that_were_added_by_hand_are_kept(release):
    release.apply(replicas=2)
    release.scale(6)
    assert release.apply(replicas=2, **AUTOSCALED) == 6


def test_a_failed_upgrade_does_not_make_the_next_one_drop_replicas(release):
    release.apply(replicas=5)
    assert release.try_to_apply(podLabels={"team": "no spaces"}, **AUTOSCALED).returncode != 0
    assert release.apply(**AUTOSCALED) == 5


def test_a_release_that_was_always_autoscaled_keeps_its_replicas_in_a_rollback(release):
    release.apply(**AUTOSCALED)
    release.scale(3)
    assert release.apply(device="cpu", **AUTOSCALED) == 3
    release.apply(device="auto", **AUTOSCALED)
    release.scale(7)
    assert release.roll_back() == 7


def test_server_side_apply_hands_the_replicas_over_for_good(cluster):
    release = Release(cluster, server_side=True)
    release.apply(replicas=3)
    release.apply(**AUTOSCALED)
    release.scale(4)
    release.apply(device="cpu", **AUTOSCALED)
    release.apply(device="auto", **AUTOSCALED)
    release.scale(7)
    assert release.roll_back() == 7
    assert "conflict" in release.try_to_apply(replicas=3).stderr
    assert release.apply("--force-conflicts", replicas=3) == 3
