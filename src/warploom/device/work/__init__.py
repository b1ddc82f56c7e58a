"""What streams and graphs hold: launches, copies, fills and graphs, which can run any number of times."""
