"""The library: arrays, files and packs to containers, and back."""
