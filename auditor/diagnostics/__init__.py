"""Through what, where in the image and how much a model is biased."""
