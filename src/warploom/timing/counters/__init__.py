"""What the model counts, and the statistics that are made from it."""
