"""Learn an image codec from your own images, and compress them with it."""

__version__ = "0.1.0"
