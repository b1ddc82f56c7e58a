"""Records what a real GPU does, and checks that warploom does the same. docs/conformance.md is the guide."""
