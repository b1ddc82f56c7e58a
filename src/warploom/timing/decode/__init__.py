"""Turns a kernel's instructions into the table that the model reads: pipes, latencies and dependences."""
