"""Runs programs over many settings, on one machine or a cluster."""
