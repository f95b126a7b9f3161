"""Training of the networks that code JPEG coefficients."""

from imgcomp.training.jpeg.adapt import learn_jpeg_network

__all__ = ["learn_jpeg_network"]
