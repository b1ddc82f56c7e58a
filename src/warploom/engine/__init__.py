"""Runs the warps of a launch. Both simulators are built on it, and the functional one is here."""
