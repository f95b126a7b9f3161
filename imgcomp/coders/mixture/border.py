"""The decoded samples around a block, from which it is predicted."""

import numpy as np

from imgcomp.coders.mixture.stripe import MARGIN
from imgcomp.coders.mixture.weights import SIDE
from imgcomp.jit.decorators import inline
from imgcomp.jit.vectors import Vector, convert, join, load, prefetch, splat, store, take, total

_ABOVE = 2 * SIDE  # the rows above reach over the next block too
_LEFT_START = 2 * _ABOVE
_AHEAD = 48  # samples


@inline
def gather_border(samples: np.ndarray, row: int, column: int, inputs: np.ndarray) -> int:
    """Put the border, less its mean, in inputs[:BORDER], and return the mean.

    `samples` is an int16 plane with margins, and the mean is of the 16 that touch the block.
    The border is two rows of 16 above, then two columns to the left from two rows up. Where it
    lies outside the stripe it repeats the nearest decoded sample, or is zero for the first block:
    that is written into the margin first, so that every block reads its border the same way.
    """
    y, x = MARGIN + row * SIDE, MARGIN + column * SIDE
    for below in range(y, y + SIDE):  # a block's rows are too many streams for the processor to see
        prefetch(samples, below * samples.shape[1] + x + _AHEAD)
    if row == 0:
        nearest = samples[y, x - 1] if column else np.int16(0)
        for above in range(y - 2, y):
            store(samples, (above, x - 2), splat(nearest, 2))
            store(samples, (above, x), splat(nearest, _ABOVE))
    elif x + SIDE + MARGIN == samples.shape[1]:  # the last column has no block above right
        for above in range(y - 2, y):
            store(samples, (above, x + SIDE), splat(samples[above, x + SIDE - 1], SIDE))
    if column == 0:
        for beside in range(y - 2, y + SIDE):
            store(samples, (beside, x - 2), splat(samples[min(beside, y - 1), x], 2))
    corner = join(load(samples, (y - 2, x - 2), 2), load(samples, (y - 1, x - 2), 2))
    left = join(_left_pairs(samples, y, x), _left_pairs(samples, y + 4, x))
    touching = convert(take(left, 1, 2, SIDE), np.int32)
    mean = (total(touching + convert(load(samples, (y - 1, x), SIDE), np.int32)) + 8) >> 4
    store(inputs, 0, load(samples, (y - 2, x), _ABOVE) - mean)
    store(inputs, _ABOVE, load(samples, (y - 1, x), _ABOVE) - mean)
    store(inputs, _LEFT_START, corner - mean)
    store(inputs, _LEFT_START + 4, left - mean)
    return mean


@inline
def touching_samples(border: np.ndarray) -> Vector:
    """The 32 samples of a border that lie straight above the block or straight left of it."""
    above = join(load(border, 0, SIDE), load(border, _ABOVE, SIDE))
    return join(above, load(border, _LEFT_START + 4, _ABOVE))


@inline
def load_block(samples: np.ndarray, y: int, x: int) -> Vector:
    """The 8×8 samples whose corner is at (y, x), in reading order."""
    upper = join(_two_rows(samples, y, x), _two_rows(samples, y + 2, x))
    return join(upper, join(_two_rows(samples, y + 4, x), _two_rows(samples, y + 6, x)))


@inline
def _two_rows(samples: np.ndarray, y: int, x: int) -> Vector:
    return join(load(samples, (y, x), SIDE), load(samples, (y + 1, x), SIDE))


@inline
def _left_pairs(samples: np.ndarray, y: int, x: int) -> Vector:
    """The two samples left of x, in each of four rows."""
    upper = join(load(samples, (y, x - 2), 2), load(samples, (y + 1, x - 2), 2))
    return join(upper, join(load(samples, (y + 2, x - 2), 2), load(samples, (y + 3, x - 2), 2)))
