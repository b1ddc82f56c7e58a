"""Measures a real GPU with microbenchmarks, and finds the settings that make the simulator agree."""
