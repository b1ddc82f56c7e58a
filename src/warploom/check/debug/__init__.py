"""Stops kernels at breakpoints, watchpoints and faults, and shows their state."""
