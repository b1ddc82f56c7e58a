"""The race detector: happens-before by vector clocks, and the shadow cells that it compares accesses with."""
