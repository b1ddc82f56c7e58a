"""Shadow memory for bounds and initialisation, and the allocators that keep it up to date."""
