"""The DCT of a sample of a page's blocks, which tells roughly what coding them would cost."""

import numpy as np

from imgcomp.jit.decorators import kernel
from imgcomp.learn.products import pad_columns, product
from imgcomp.primitives.dct import dct_basis
from imgcomp.primitives.scattering import scattered_fractions

SIDE = 8
_BASIS = np.ascontiguousarray(dct_basis(SIDE).T, np.float32)
_FAINT = 50.0  # plane units: coefficients count by their square up to this, and then by their size


def sample_spectrum(page: np.ndarray, most_blocks: int) -> tuple[np.ndarray, float]:
    """(C, 64 × blocks) float32 coefficients of (H, W, C), and the share of its blocks they are."""
    height, width, channels = page.shape
    blocks = -(-height // SIDE) * -(-width // SIDE)
    taken = np.empty((channels, count := min(most_blocks, blocks), SIDE**2), np.float32)
    (samples := page.view()).flags.writeable = False  # or numba would compile once for each
    _take_blocks(samples, blocks, scattered_fractions(count), taken)
    return product(taken.reshape(-1, SIDE**2), _BASIS).reshape(channels, -1), count / blocks


def detail_scatter(spectrum: np.ndarray) -> np.ndarray:
    """(C, C), of a spectrum in plane units. Detail takes the bytes, so its axes suit coding."""
    weights = 1 / np.sqrt(np.square(spectrum).mean(axis=0) + np.float32(_FAINT**2))
    scatter = product(spectrum * weights, pad_columns(spectrum.T))[:, : len(spectrum)]
    return scatter + np.diag(2e-3 / np.arange(1, len(scatter) + 1))  # gives free axes an order


@kernel
def _take_blocks(page: np.ndarray, blocks: int, places: np.ndarray, taken: np.ndarray) -> None:
    """Fill (C, count, 64) float32 with one block from each of `count` equal runs of the `blocks`.

    Each is taken less the mean of the column to its left, much as a coder would predict it.
    """
    (height, width, channels), count = page.shape, taken.shape[1]
    for number in range(count):
        start, stop = number * blocks // count, (number + 1) * blocks // count
        row, column = divmod(start + int(places[number] * (stop - start)), -(-width // SIDE))
        top, left = row * SIDE, column * SIDE
        for channel in range(channels):
            mean = np.float32(0)
            for y in range(top, top + SIDE):
                mean += np.float32(page[min(y, height - 1), max(left - 1, 0), channel] / SIDE)
            for y in range(SIDE):
                for x in range(SIDE):
                    sample = page[min(top + y, height - 1), min(left + x, width - 1), channel]
                    taken[channel, number, y * SIDE + x] = np.float32(sample) - mean
