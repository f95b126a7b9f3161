"""The coders: planes, samples or a JPEG's coefficients to bytes, and back."""
