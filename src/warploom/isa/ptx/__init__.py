"""Reads PTX and PTXPlus text into a `Module`."""
