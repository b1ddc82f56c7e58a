"""The calls, by topic. A call of the runtime and its twin in the driver share one function."""
