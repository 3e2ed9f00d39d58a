"""libFuzzer targets, and the scripts that make their seeds."""
