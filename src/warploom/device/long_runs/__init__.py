"""Ways to do less for a long program: timing only some launches, estimating others, and saving checkpoints."""
