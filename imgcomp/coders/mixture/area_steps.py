"""A step for each area of 16×16 samples, as an offset in quarter octaves from the layer's."""

import numpy as np

from imgcomp.coders.mixture.weights import AREA_TABLES
from imgcomp.jit.decorators import kernel
from imgcomp.primitives.rans import Stream
from imgcomp.primitives.tokens import code_integer

AREA_BLOCKS = 2
AREA_GRAIN = 64  # step codes to an offset of 1
LARGEST_OFFSET = 15
_ROUNDING = 0.2  # far under a half: a slightly wrong step costs less than correcting it


@kernel
def code_area_offsets(
    stream: Stream, bounds: np.ndarray, source: np.ndarray | None, offsets: np.ndarray
) -> None:
    """Fill `offsets` near the floats in `source` while writing them, or read them if it is None.

    Both are (rows, columns) of areas, and `offsets` is int64. Each is predicted by the mean of the
    two before it, rounded towards the left one, under a table for how far those two differ.
    """
    for row in range(offsets.shape[0]):
        for column in range(offsets.shape[1]):
            left = offsets[row, column - 1] if column else offsets[row - 1, 0] if row else 0
            top = offsets[row - 1, column] if row else left
            predicted = (left + top + (left > top)) >> 1
            table = min(abs(left - top), AREA_TABLES - 1)
            if source is None:
                miss = code_integer(stream, bounds, table, True, None)
            else:
                wanted = source[row, column] - predicted
                miss = np.int64(wanted + np.copysign(_ROUNDING, wanted))
                code_integer(stream, bounds, table, True, miss)
            offsets[row, column] = min(max(predicted + miss, -LARGEST_OFFSET), LARGEST_OFFSET)
