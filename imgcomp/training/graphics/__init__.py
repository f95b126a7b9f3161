"""Learn what a collection of screenshots, masks or scans repeats."""
