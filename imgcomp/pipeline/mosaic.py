"""A small stand-in for a page, for estimates."""

import math

import numpy as np

_SMALLEST_TILE, _LARGEST_TILE = 16, 64
_FEWEST_TILES = 4  # a side
_MOST_TILES = 16
_GOLDEN = (5**0.5 - 1) / 2


def mosaic(page: np.ndarray, share: float) -> np.ndarray | None:
    """Tiles from all over the page, at most about `share` of it; None if that is too little."""
    height, width, channels = page.shape
    side = math.sqrt(height * width * share)
    tile = min(int(side / _FEWEST_TILES) // 8 * 8, _LARGEST_TILE)
    if not _SMALLEST_TILE <= tile <= min(height, width):
        return None
    across = min(round(side / tile), _MOST_TILES)
    places = (np.arange(across**2) + 0.5) / across**2, (np.arange(across**2) * _GOLDEN + 0.3) % 1
    tops, lefts = (
        (place * (length - tile)).astype(int) // 8 * 8
        for place, length in zip(places, (height, width), strict=True)
    )
    tiles = np.array([page[y : y + tile, x : x + tile] for y, x in zip(tops, lefts, strict=True)])
    rows = tiles.reshape(across, across, tile, tile, channels).swapaxes(1, 2)
    return rows.reshape(across * tile, across * tile, channels)
