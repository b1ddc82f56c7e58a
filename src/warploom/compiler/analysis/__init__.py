"""The flow graph of a function or a kernel, and what can be learnt from it."""
