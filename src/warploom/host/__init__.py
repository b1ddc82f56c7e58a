"""The program's side of a run: the shim that forwards its calls, and capture on a real GPU."""
