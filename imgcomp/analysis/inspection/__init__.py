"""Draw what a model learned, and what it makes of an image: the work of `inspect`."""
