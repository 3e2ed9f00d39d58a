"""Examples of fenc in use."""
