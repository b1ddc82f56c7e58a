"""Static analysis of a kernel, which tells the checker what each instruction means and what it may skip."""
