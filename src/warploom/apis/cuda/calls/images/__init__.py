"""Arrays, textures, surfaces and tensor maps."""
