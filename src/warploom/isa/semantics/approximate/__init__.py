"""The functions that the manual calls approximate, bit for bit as the special-function unit gives them."""
