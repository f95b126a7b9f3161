"""How much of the lead's share a follower should take.

Where a camera or an earlier codec has blurred the chroma, the lead's sharp detail only harms it.
"""

import numpy as np

from imgcomp.coders.mixture.border import gather_border, load_block
from imgcomp.coders.mixture.encoder.class_search import steps_per_sum
from imgcomp.coders.mixture.lead_share import FULL_SHARE, border_moments, slope_of
from imgcomp.coders.mixture.stripe import MARGIN, Plane
from imgcomp.coders.mixture.weights import BLOCK_INPUTS, BORDER, SIDE
from imgcomp.jit.decorators import inline, subroutine
from imgcomp.jit.vectors import Vector, convert, minimum, scratch, store, total
from imgcomp.primitives.fixed_point import double_strip_sums
from imgcomp.primitives.logarithms import rough_logs

_CHOICES = FULL_SHARE + 1
_STRIDE = 7  # blocks between those that are tried
_FEW_BLOCKS = 256  # are all tried
_FIRST = 2  # row and column: earlier ones would have `gather_border` write margins
_LEAST_SLOPE = 400  # Q15: under it, a block has no say
_BITS_PER_SQUARE = 2.7  # what an error of one step is worth
_LEVEL_BITS = 2.5  # besides the logarithm of its size
_LEAST_GAIN = 0.01  # bits a block, to repay the time that decoding a share takes


@subroutine
def choose_share(analysis: np.ndarray, trust: int, plane: Plane, source: np.ndarray) -> int:
    """From 0 to FULL_SHARE, by the rough cost of a few blocks of `source`, a plane without margins.

    `analysis` is that of `SearchWeights`, and the lead must have been coded.
    """
    own, lead = scratch(BLOCK_INPUTS, np.int16), scratch(BLOCK_INPUTS, np.int16)
    costs, columns = scratch(_CHOICES, np.float32), plane.columns - _FIRST - 1
    if columns <= 0 or plane.rows <= _FIRST:
        return FULL_SHARE
    costs[:] = 0
    stride = _STRIDE + (columns % _STRIDE == 0) if plane.rows * columns > _FEW_BLOCKS else 1
    places = range(0, (plane.rows - _FIRST) * columns, stride)
    for place in places:
        row, column = _FIRST + place // columns, _FIRST + place % columns
        block, y, x = row * plane.columns + column, row * SIDE, column * SIDE
        mean = gather_border(source, row - 1, column - 1, own)  # a block's width is a margin's
        lead_mean = gather_border(plane.lead_samples, row, column, lead)
        covariance, variance = border_moments(lead, own)
        slope = slope_of(covariance, variance, plane.steps[block], trust)
        if abs(slope) < _LEAST_SLOPE:
            continue
        store(own, BORDER, load_block(source, y, x) - mean)
        store(lead, BORDER, load_block(plane.lead_samples, MARGIN + y, MARGIN + x) - lead_mean)
        matrix = analysis[plane.classes[block], 0]
        per_step = steps_per_sum(plane.steps[block], plane.step_shape)
        left = _coefficients(matrix, own) * per_step
        part = _coefficients(matrix, lead) * per_step * (slope / (FULL_SHARE << 15))
        for share in range(_CHOICES):
            bits = left * left * _BITS_PER_SQUARE
            costs[share] += total(minimum(bits, rough_logs(bits + 1) + _LEVEL_BITS))
            left -= part
    costs[0] -= _LEAST_GAIN * len(places)
    best = 0
    for share in range(1, _CHOICES):
        best = share if costs[share] < costs[best] else best
    return best


@inline
def _coefficients(matrix: np.ndarray, inputs: np.ndarray) -> Vector:
    return convert(double_strip_sums(matrix, inputs, BLOCK_INPUTS // 2), np.float32)
