"""The simulated state of a running kernel, as records that handlers and simulators share."""
