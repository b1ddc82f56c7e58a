"""Memory that is allocated and freed in stream order, by pools and by graphs."""
