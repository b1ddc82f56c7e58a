"""The generations of GPU: their machine instructions' pipes, their launch constants and their features."""
