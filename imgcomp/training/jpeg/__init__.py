"""Training of the networks that code JPEG coefficients."""

from imgcomp.training.jpeg.adapt import train_jpeg_model

__all__ = ["train_jpeg_model"]
