"""What an image is like to a coder, as a few numbers whose distances mean the same everywhere.

Nothing is scaled to the collection at hand, so one kind of image is never stretched into groups.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from imgcomp.formats.model import Model
from imgcomp.primitives.colour import SLACK
from imgcomp.primitives.dct import dct_basis
from imgcomp.primitives.picture import Picture
from imgcomp.training.block.notes import PLANE_UNITS_PER_LEVEL
from imgcomp.training.fit import blank_share, measure_fit
from imgcomp.training.threshold import reference_for

_SIDE = 8
_WINDOWS = 160  # of each tile, about
_RINGS = [0.5, 1.9, 3.5, 5.5, 7.5]  # where each band of frequencies starts
_LARGEST_THUMBNAIL = 128  # in smaller images, a model also learns where things lie
_FIT_WEIGHTS = np.array([0.3, 0.3, 0.3, 0.3, 0, 2])  # for the columns of `measure_fit`
_COSINES = dct_basis(_SIDE).astype(np.float32)
_RING_OF = np.digitize(np.hypot(*np.divmod(np.arange(_SIDE**2), _SIDE)), _RINGS)
_IN_RING = _RING_OF[:, None] == np.arange(1, len(_RINGS) + 1)
_BANDS = _IN_RING / _IN_RING.sum(axis=0)  # averages over each ring


def traits_of(tiles: Sequence[Picture], pixels: int, model: Model | None) -> np.ndarray:
    """Of an image with this many pixels a page. With a model, how that fits it counts too."""
    windows = np.concatenate([_windows(tile) for tile in tiles], axis=1)
    energies = np.square(windows @ _COSINES.T) @ _BANDS
    luma = windows[0].ravel()[::7]
    darkest, brightest = np.quantile(luma, [0.01, 0.99])
    traits = [
        0.5 * _octaves(energies[0].mean(axis=0)),  # the spectrum
        0.15 * np.quantile(_octaves(energies[0].mean(axis=1)), [0.1, 0.5, 0.9]),  # how even it is
        0.5 * _octaves(energies[1:].mean()),  # colour
        0.5 * _octaves(luma.var()),  # contrast
        3 * np.clip((luma.mean() - darkest) / (brightest - darkest + 1), 0, 1),  # dark or light
        4 * np.mean([blank_share(tile) for tile in tiles]),
        0.5 * np.log2(min(pixels**0.5, _LARGEST_THUMBNAIL)),
        tiles[0].pixels.itemsize,
    ]
    if model is not None:
        traits.append(_FIT_WEIGHTS * measure_fit(model, reference_for(model), tiles).mean(axis=0))
    return np.hstack(traits).astype(np.float32)


def _windows(tile: Picture) -> np.ndarray:
    """(3, n, 64) overlapping blocks of luma and chroma in 8-bit levels; grey has zero chroma."""
    planes = tile.planes(slice(None), _SIDE)[:, :, :-SLACK]
    stride = round((planes[0].size / _WINDOWS) ** 0.5) | 1  # odd, to meet no JPEG's grid
    views = sliding_window_view(planes, (_SIDE, _SIDE), axis=(1, 2))[:, ::stride, ::stride]
    windows = np.zeros((3, views.shape[1] * views.shape[2], _SIDE**2), np.float32)
    level = PLANE_UNITS_PER_LEVEL * tile.spread
    windows[: len(planes)] = views.reshape(len(planes), -1, _SIDE**2) / level
    windows[0] /= len(planes) ** 0.5  # luma sums the channels
    return windows


def _octaves(energy: np.ndarray) -> np.ndarray:
    return 0.5 * np.log2(energy + 1)
