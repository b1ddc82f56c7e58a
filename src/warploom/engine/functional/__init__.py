"""Runs kernels for their results alone, as fast as it can."""
