"""The address space that a process's devices share, and the ranges that a program maps itself."""
