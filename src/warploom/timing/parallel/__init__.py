"""Runs the SMs on several host threads, with the same result as on one."""
