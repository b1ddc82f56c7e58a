"""Gives a module's variables their memory, and joins each kernel with the functions that it calls."""
