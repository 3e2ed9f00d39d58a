"""System and CUDA shared memory."""

import pytest

pytest.register_assert_rewrite(f"{__name__}.calls")
