"""Small stand-ins for a page, for estimates."""

import math

import numpy as np

from imgcomp.formats.page import Page, windows
from imgcomp.primitives.scattering import scattered_fractions

_SMALLEST_TILE, _LARGEST_TILE = 16, 64
_FEWEST_TILES = 4  # a side
_MOST_TILES = 16
_SURVEYED_SAMPLES = 4 << 20
_FEWEST_SURVEYED_PIXELS = 1 << 16
_BAND_SAMPLES = 4 << 20


def stand_in(page: Page) -> np.ndarray:
    """An array as it is. Of a lazy page a mosaic, in which pixels keep their neighbours."""
    if isinstance(page, np.ndarray):
        return page
    sample = mosaic(page, min(_SURVEYED_SAMPLES / math.prod(page.shape), 1))
    return thinned(page) if sample is None else sample


def thinned(page: Page) -> np.ndarray:
    """Every nth pixel of every nth row, which is enough for the range of a large page's samples."""
    height, width, channels = page.shape
    wanted = max(_SURVEYED_SAMPLES // channels, _FEWEST_SURVEYED_PIXELS)
    step = math.isqrt(height * width // wanted) | 1  # odd, to meet every colour of a sensor
    rows = (_BAND_SAMPLES // (width * channels * step) + 1) * step
    return np.vstack([page[band][::step, ::step].copy() for band in windows(page, rows, width)])


def mosaic(page: Page, share: float) -> np.ndarray | None:
    """Tiles from all over the page, at most about `share` of it; None if that is too little."""
    height, width, channels = page.shape
    side = math.sqrt(height * width * share)
    tile = min(int(side / _FEWEST_TILES) // 8 * 8, _LARGEST_TILE)
    if not _SMALLEST_TILE <= tile <= min(height, width):
        return None
    across = min(round(side / tile), _MOST_TILES)
    places = (np.arange(across**2) + 0.5) / across**2, scattered_fractions(across**2, 0.3)
    tops, lefts = (
        (place * (length - tile)).astype(int) // 8 * 8
        for place, length in zip(places, (height, width), strict=True)
    )
    tiles = np.array([page[y : y + tile, x : x + tile] for y, x in zip(tops, lefts, strict=True)])
    rows = tiles.reshape(across, across, tile, tile, channels).swapaxes(1, 2)
    return rows.reshape(across * tile, across * tile, channels)
