"""Devices, contexts and their limits."""
