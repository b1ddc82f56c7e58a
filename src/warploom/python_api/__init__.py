"""warploom from Python. The package itself exports what is public here."""
