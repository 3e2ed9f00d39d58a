"""Tests that drive the built programs, as their users do."""

import pytest

pytest.register_assert_rewrite(
    f"{__name__}.credentials", f"{__name__}.harness", f"{__name__}.image_cases"
)
