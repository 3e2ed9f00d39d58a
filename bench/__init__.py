"""The benchmarks. docs/performance.md says how to run each."""

import os

# PyPI's ONNX Runtime, the usual peer, would report to its makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
