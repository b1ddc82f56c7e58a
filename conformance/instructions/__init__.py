"""A suite for each family of instructions. It lists every form that might be legal, and ptxas drops the rest."""
