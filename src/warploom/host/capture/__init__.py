"""Saves launches of a program that runs on a real GPU, through CUPTI's callbacks."""
