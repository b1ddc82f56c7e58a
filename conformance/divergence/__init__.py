"""Random kernels whose lanes part and meet in every way, and what an H100 made of them. See docs/divergence.md."""
