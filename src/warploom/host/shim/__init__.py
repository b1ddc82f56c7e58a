"""The C library that stands in for CUDA's inside the program, and the simulator's end of its connections."""
