"""CUDA programs with what an H100 printed for them, and the means to build and run any program."""
