"""Training for the mixture: k-means with the cost of coding for a distance.

`adapt` and `from_scratch` are the two recipes. Each round, `recording` runs the real encoder on
some tiles, and every part of the `trainable` mixture is fitted to what was coded.
"""
