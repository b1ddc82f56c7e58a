"""What the rest needs of the operating system: the cache, users' files, limits, processes and NVIDIA's tools."""
