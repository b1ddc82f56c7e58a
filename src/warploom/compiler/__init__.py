"""Turns a kernel's instructions into an array of native handlers."""
