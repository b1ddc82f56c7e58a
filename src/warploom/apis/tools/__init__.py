"""Stand-ins for the libraries through which tools watch a GPU."""
