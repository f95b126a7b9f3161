"""Bands that have much in common, coded with loss as their principal components."""
