"""Measure models and peer codecs on the same images: the work of `eval`."""
