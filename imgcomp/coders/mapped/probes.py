"""Guess what a map would cost, from a scattering of samples with their neighbours."""

import numpy as np

from imgcomp.primitives.scattering import scattered_fractions

_PROBES = 2048


def probe(samples: np.ndarray, holes: np.ndarray) -> np.ndarray:
    """Of (pages, H, W, C), as (4, n): samples, and those to their west, north and north-west.

    None of them is a hole.
    """
    places = (scattered_fractions(min(_PROBES, samples.size)) * samples.size).astype(int)
    page, row, column, channel = np.unravel_index(places, samples.shape)
    above, left = np.maximum(row - 1, 0), np.maximum(column - 1, 0)
    square = page, np.stack([row, row, above, above]), np.stack([column, left] * 2), channel
    return np.ascontiguousarray(samples[square][:, ~holes[square].any(axis=0)])


def bits_to_code(integers: np.ndarray) -> float:
    """Of probes as integers: all their bits, less a constant for each, under a simple predictor."""
    here, west, north, corner = integers.astype(np.int64)
    miss = np.where((here == west) | (here == north), 0, here - (west + north - corner))
    return float(np.log2(1 + np.abs(miss)).sum())
