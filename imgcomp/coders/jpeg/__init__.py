"""JPEG files: their bytes to coefficients and back, and the coder of those coefficients."""
