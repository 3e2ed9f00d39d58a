"""Starts and calls servers and builds models, for the tests, the benchmarks and the examples."""
