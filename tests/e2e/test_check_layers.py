"""scripts/check_layers.py, on made-up trees."""

import subprocess
import sys

import pytest

from tests.support.local_server import ROOT


@pytest.fixture
def check(tmp_path):
    def run(path, header):
        for file, text in [("server/grpc/service.h", ""), (path, f"\n#include {header}\n")]:
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / file).write_text(text)
        command = [sys.executable, ROOT / "scripts/check_layers.py", path]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("path", "header"),
    [
        ("server/grpc/a.cc", '"kernels/core/step.h"'),
        ("server/main.cc", '"server/telemetry/metrics.h"'),
        ("engine/runtime/cuda_stream.cc", '"kernels/cuda/kernels.h"'),
        ("client/cli/a.cc", '"proto/inference.pb.h"'),
        ("bench/a.cu", "<cuda_runtime.h>"),
    ],
)
def test_allowed(check, path, header):
    result = check(path, header)
    assert (result.returncode, result.stdout) == (0, "")


@pytest.mark.parametrize(
    ("path", "header"),
    [
        ("kernels/core/a.h", '"kernels/table/table.h"'),
        ("engine/ops/a.cc", "<engine/onnx/import.h>"),
        ("engine/ops/a.cc", '"../../server/grpc/service.h"'),
        ("server/grpc/a.cc", '"server/options.h"'),
        ("server/serving/a.cc", '"proto/inference.pb.h"'),
        ("engine/model.cc", '"server/batching/request.h"'),
        ("server/main.cc", '"tests/client/helpers.h"'),
        ("client/internal/a.cc", '"kernels/core/step.h"'),
        ("frames/a.cc", '"client/client.h"'),
        ("engine/runtime/executor.cc", "<cuda_runtime_api.h>"),
        ("engine/runtime/executor.cc", '"engine/runtime/cuda_stream.h"'),
    ],
)
def test_forbidden(check, path, header):
    result = check(path, header)
    assert result.returncode == 1
    assert result.stdout.startswith(f"{path}:2: ")


def test_a_new_folder_needs_a_row(check):
    result = check("server/cache/a.cc", "<vector>")
    assert result.returncode == 1
    assert "not in the table" in result.stdout
