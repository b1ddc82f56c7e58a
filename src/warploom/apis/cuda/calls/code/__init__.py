"""Loading device code, asking about kernels, and launching them."""
