"""The demo, on whichever device it chooses."""

import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from examples.demo.workload import Call, Workload, measure
from tests.support.local_server import ROOT

from .harness import assert_mentions, import_package
from .models import small_table


def test_the_demo(tmp_path, no_gpu_reason):
    import_package("skl2onnx")
    command = [sys.executable, "-m", "examples.demo", tmp_path]
    output = subprocess.check_output(command, cwd=ROOT, text=True, timeout=600)

    assert f"Device: {'cpu' if no_gpu_reason else 'cuda'}" in output
    assert output.count("all correct") == 6
    assert_mentions(output, "336,776 flights", "flights/s", "p99", "8.4% unknown", "CC BY 2.0")
    assert_mentions(output, "JPEG files of 2 sizes", "2 steps: decode on ")
    assert int(re.search(r"tables of ([\d,]+) keys", output)[1].replace(",", "")) > 100_000
    assert re.search(r"flight_features: .*\n  plan +\d\d nodes in \d steps?: ", output)
    with Image.open(tmp_path / "before_and_after.png") as picture:
        assert len(picture.getcolors(2**24)) > 10_000


def test_the_demo_notices_one_wrong_value(cpu_server):
    right = Call({"X": np.int64([1, 2])}, {"Y": np.int64([10, 20])})
    wrong = replace(right, expected={"Y": np.int64([10, 21])})
    workload = Workload("small", "", small_table(), [right, wrong], rounds=1, unit="keys")
    with pytest.raises(AssertionError, match='output "Y" is wrong'):
        measure(cpu_server.client, workload)
