"""Short forms of tests.soak. They judge calls and resources, and never speed.

The CUDA cases read the whole GPU's memory, so nothing else may be using it.
"""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from tests.soak.parts import run_part
from tests.soak.photos import HEIGHT, WIDTH, Photos
from tests.soak.plan import Plan
from tests.soak.tables import SCATTER, values_at
from tests.soak.updates import STEP, Lookups
from tests.support.local_server import ROOT

from .harness import assert_mentions, import_package

SMALL = {
    "swaps": 12,
    "swap_keys": 600_000,
    "rate": 100,
    "seconds": 3,
    "sample_seconds": 0.6,
    "kills": 8,
    "restarts": 2,
    "clients": 1,
}


@pytest.mark.parametrize("part", ["swaps", "mixed", "overload", "kills", "restarts"])
def test_no_call_is_lost_and_nothing_leaks(part, device, tmp_path):
    if device == "cuda":
        import_package("pynvml")
    outcome = run_part(part, Plan(device, **SMALL), tmp_path)
    assert not outcome.error, outcome.markdown()
    judged = [figure for figure in outcome.figures if figure.kind != "speed"]
    assert judged
    assert all(figure.met for figure in judged), outcome.markdown()


def test_half_an_update_and_an_older_update_are_wrong():
    lookups = Lookups(np.random.default_rng(0), STEP, update=0)
    keys = lookups.ask()

    def answer(first_keys_at, other_keys_at):
        first, others = np.arange(STEP), np.arange(STEP) + (1 + other_keys_at) * STEP
        table = dict(zip(first * SCATTER, values_at(first, 1 + first_keys_at), strict=True))
        table |= zip(others * SCATTER, values_at(others, 1), strict=True)
        return np.array([table.get(key, -1) for key in keys])

    assert lookups.fault_in(answer(1, 1)) == ""
    assert "not those of update 1" in lookups.fault_in(answer(1, 0))
    assert lookups.fault_in(answer(0, 0)) == "update 0 after update 1"


def test_a_blank_photograph_is_wrong():
    photos = Photos(np.random.default_rng(0), on_gpu=True, one_file=True)
    photos.ask()
    assert "levels from Pillow" in photos.fault_in(np.zeros((1, HEIGHT, WIDTH, 3), np.uint8))


def test_a_part_that_fails_is_reported_and_loses_no_other(tmp_path):
    command = [sys.executable, "-m", "tests.soak", tmp_path, "--only=kills,scaling", "--keys=10000"]
    # Only the first of the two needs the client.
    environment = os.environ | {"FENC_CLIENT": str(tmp_path / "absent")}
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, timeout=300)

    assert result.returncode == 1
    parts = json.loads((tmp_path / "soak.json").read_text())["parts"]
    assert "absent" in parts["kills"]["error"]
    assert parts["scaling"]["error"] == ""
    assert_mentions((tmp_path / "soak.md").read_text(), "ended early", "Load time, s, 10,000 keys")
