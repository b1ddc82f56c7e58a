"""The CUDA runtime and driver APIs: C calls in, calls on a device object out."""
