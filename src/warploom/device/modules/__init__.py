"""Device code on one device, from its images to kernels that can be launched."""
