"""The demo, and the helpers that it shares with the tests and the benchmarks."""
