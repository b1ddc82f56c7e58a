"""Memory with a format and a shape: arrays, textures, surfaces and tensor maps."""
