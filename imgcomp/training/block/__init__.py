"""Training for the five block methods."""
