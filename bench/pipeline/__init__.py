"""The benchmark of a whole Criteo-shaped pipeline."""
