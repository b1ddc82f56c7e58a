"""Replays Accel-Sim's text traces through the timing model."""
