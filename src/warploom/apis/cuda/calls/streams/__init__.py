"""Streams, events and the memory operations of streams."""
