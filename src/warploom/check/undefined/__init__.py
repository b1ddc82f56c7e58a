"""Taint tracking: whether a value from unwritten memory, or from a lane absent from a shuffle, makes a difference."""
