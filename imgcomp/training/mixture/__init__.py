"""Training for the mixture: k-means with the cost of coding for a distance.

`adapt`, `from_scratch` and `ladder` are the recipes. Each round, `recording` runs the real encoder
on some tiles, and every part of the `trainable` mixture is fitted to what was coded.
"""
