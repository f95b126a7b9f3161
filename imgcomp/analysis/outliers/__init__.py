"""Find the images that a model fits unusually: the work of `outliers`."""
