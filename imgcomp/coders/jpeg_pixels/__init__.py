"""Pixels that came from a JPEG file, coded as that file's coefficients.

Such pixels lie on the lattice of the file's quantisers, which a general coder cannot use. Past the
file's own quality, it pays to find that lattice again. `recovery` does, and `frame` is the format.
"""
