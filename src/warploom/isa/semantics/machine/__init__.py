"""The operations that machine code has and PTX has not."""
