"""The soak test: long runs under load, swaps and restarts."""
