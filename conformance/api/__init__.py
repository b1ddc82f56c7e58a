"""Programs that print what right and wrong CUDA calls answer."""
