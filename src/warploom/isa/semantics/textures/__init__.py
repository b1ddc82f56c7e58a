"""Textures and surfaces, with the fixed-point arithmetic of the texture unit."""
