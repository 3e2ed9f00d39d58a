"""The benchmark of image preprocessing."""
