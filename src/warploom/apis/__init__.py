"""The C interfaces that warploom stands in for: CUDA's own, and its libraries'."""
