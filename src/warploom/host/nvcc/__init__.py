"""Builds a user's CUDA source with nvcc, and caches the result."""
