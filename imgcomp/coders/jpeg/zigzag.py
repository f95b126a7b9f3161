"""The geometry of JPEG's 8×8 blocks: the zigzag order, and the fixed matrices on a block.

A matrix has a row for each coefficient, in zigzag order, and is packed for `pair_products`.
"""

from functools import cache

import numpy as np

from imgcomp.primitives.dct import dct_basis
from imgcomp.primitives.fixed_point import packed

SIDE = 8
COEFFICIENTS = 64
DIAGONALS = 15
RIM = 32  # pixels that later blocks look at: the last two rows, then the last two columns
BANDS = 16
MATRIX_BITS = 14

_DOWN, _ACROSS = np.divmod(np.arange(COEFFICIENTS), SIDE)
_DIAGONAL = _DOWN + _ACROSS
ZIGZAG = np.lexsort((np.where(_DIAGONAL % 2, _DOWN, _ACROSS), _DIAGONAL))
# Where each diagonal starts in zigzag order and, last, COEFFICIENTS.
DIAGONAL_STARTS = np.append(0, np.cumsum(np.bincount(_DIAGONAL)))
_BASIS = dct_basis(SIDE)[ZIGZAG].reshape(COEFFICIENTS, SIDE, SIDE)


def _fixed(matrix: np.ndarray) -> np.ndarray:
    """No entry comes within 10⁻⁴ of a tie, so every library's cosines give the same integers."""
    return np.rint(matrix * (1 << MATRIX_BITS))


def _rim_matrix() -> np.ndarray:
    """To the rim's pixels. Those of the last rows lie column by column, so halves are runs."""
    last_rows, last_columns = _BASIS[:, -2:].transpose(0, 2, 1), _BASIS[:, :, -2:]
    return packed(_fixed(np.hstack([last_rows, last_columns]).reshape(COEFFICIENTS, RIM)))[0]


def _band_matrix() -> np.ndarray:
    """To the means of 4 × 4 bands, whose frequencies along each axis are 0, 1, 2–3 and 4–7."""
    octave = np.array([0, 1, 2, 2, 3, 3, 3, 3])
    is_in = (4 * octave[_DOWN] + octave[_ACROSS])[ZIGZAG, None] == np.arange(BANDS)
    return packed(_fixed(is_in / is_in.sum(axis=0)), BANDS)[0]


PIXEL_MATRIX = packed(_fixed(_BASIS.reshape(COEFFICIENTS, -1)))  # the inverse DCT
RIM_MATRIX = _rim_matrix()
BAND_MATRIX = _band_matrix()


@cache
def shrinking_matrices(down: int, across: int) -> np.ndarray:
    """From each of `down` × `across` blocks to the one block that holds their pixels' means."""
    means = _BASIS.reshape(-1, SIDE // down, down, SIDE // across, across).mean(axis=(2, 4))
    parts = _BASIS.reshape(-1, down, SIDE // down, across, SIDE // across)
    return packed(_fixed(np.einsum("fyx,tiyjx->ijft", means, parts)))
