"""The approximate instructions, over all of their inputs."""
