"""Tests that drive the built programs, as their users do."""

import os

import pytest

# Spark and Ray start programs by a fork and an exec. If a channel is open, gRPC's own threads start
# again in between, and may crash the child. It reads this as it is imported.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

pytest.register_assert_rewrite(
    f"{__name__}.credentials", f"{__name__}.harness", f"{__name__}.image_cases"
)
