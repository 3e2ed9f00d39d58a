"""The demo, which scripts/demo runs."""
