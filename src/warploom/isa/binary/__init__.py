"""Device code as it is stored in executables and libraries."""
