"""The grids that are running, and how their blocks are placed on SMs."""
