"""Steps a warp: which of its lanes run, and how they wait at barriers."""
