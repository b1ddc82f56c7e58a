"""What a definition can ask of its warp: events, other lanes, and memory through checked addresses."""
