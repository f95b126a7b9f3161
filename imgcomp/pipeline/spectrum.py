"""The DCT of a sample of a page's blocks, which tells roughly what coding them would cost."""

import numpy as np

from imgcomp.learn.products import product
from imgcomp.primitives.dct import dct_basis

_SIDE = 8
_BASIS = np.ascontiguousarray(dct_basis(_SIDE).T, np.float32)
_GOLDEN = (5**0.5 - 1) / 2


def sample_spectrum(page: np.ndarray, most_blocks: int) -> tuple[np.ndarray, float]:
    """(C, 64 × blocks) float32 coefficients of (H, W, C), and the share of its blocks they are.

    Each block is taken less the mean of the column to its left, as a coder would predict it.
    """
    height, width, channels = page.shape
    across = -(-width // _SIDE)
    blocks = -(-height // _SIDE) * across
    numbers = np.arange(count := min(most_blocks, blocks))
    starts = numbers * blocks // count
    gaps = (numbers + 1) * blocks // count - starts
    tops, lefts = np.divmod(starts + (numbers * _GOLDEN % 1 * gaps).astype(int), across)
    rows = np.minimum(tops[:, None] * _SIDE + np.arange(_SIDE), height - 1)
    columns = (lefts[:, None] * _SIDE + np.arange(-1, _SIDE)).clip(0, width - 1)
    samples = page[rows[:, :, None], columns[:, None]].transpose(3, 0, 1, 2).astype(np.float32, "C")
    changes = samples[..., 1:] - samples[..., :1].mean(axis=2, keepdims=True)
    return product(changes.reshape(-1, _SIDE**2), _BASIS).reshape(channels, -1), count / blocks
