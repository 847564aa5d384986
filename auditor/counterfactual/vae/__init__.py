"""A second generator, which shares nothing with the flows."""
