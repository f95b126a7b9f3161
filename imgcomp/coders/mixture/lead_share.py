"""A follower's share of the lead: what its block inherits from the lead's decoded block.

An image's colour axes are uncorrelated as a whole, but at any one edge the planes change together.
The slope between them is fitted to the decoded borders, so it costs no bits. The stream says only
how far to trust it.
"""

import numpy as np

from imgcomp.coders.mixture.border import gather_border, load_block, touching_samples
from imgcomp.coders.mixture.stripe import MARGIN, Plane
from imgcomp.coders.mixture.weights import SAMPLES, SIDE
from imgcomp.jit.decorators import as_int, inline
from imgcomp.jit.vectors import load, multiply_q15, pair_products, scratch, store, total
from imgcomp.primitives.rans import Stream, code_bits

_SHARE_BITS = 2
FULL_SHARE = (1 << _SHARE_BITS) - 1
_SAMPLE_SHIFT = 2  # keeps the sums of products within an int32
_RIDGE_SHIFT = 8  # the ridge is 16 squared steps, in the sums' units
_STEEPEST = 32767  # a slope of 1, in Q15


@inline
def code_trust(stream: Stream, most: int, share: int | None) -> int:
    """Write a plane's `share` out of FULL_SHARE, or read it if that is None. Returns its trust."""
    return most * code_bits(stream, _SHARE_BITS, share) // FULL_SHARE if most else 0


@inline
def take_lead_share(
    plane: Plane, row: int, column: int, trust: int, inputs: np.ndarray, share: np.ndarray
) -> None:
    """Take the lead's share out of the border in `inputs`, and put that of the block in `share`.

    Both are int16 of at least SAMPLES. `trust` is the part of the fitted slope that is used, Q15.
    """
    lead = scratch(SAMPLES, np.int16)
    mean = gather_border(plane.lead_samples, row, column, lead)
    covariance, variance = border_moments(lead, inputs)
    # Each column keeps its latest sums, so these are the blocks' to the left and above.
    moments, left = plane.moments, max(column - 1, 0)
    covariance += 3 * (moments[left, 0] + moments[column, 0]) >> 4
    variance += 3 * (moments[left, 1] + moments[column, 1]) >> 4
    moments[column, 0], moments[column, 1] = covariance, variance
    slope = slope_of(covariance, variance, plane.steps[row * plane.columns + column], trust)
    store(inputs, 0, load(inputs, 0, SAMPLES) - multiply_q15(load(lead, 0, SAMPLES), slope))
    block = load_block(plane.lead_samples, MARGIN + row * SIDE, MARGIN + column * SIDE)
    store(share, 0, multiply_q15(block - mean, slope))


@inline
def border_moments(lead: np.ndarray, own: np.ndarray) -> tuple[int, int]:
    """Of two int16 borders: the sums of their products, and of the lead's squares."""
    near = touching_samples(lead) >> _SAMPLE_SHIFT
    covariance = total(pair_products(near, touching_samples(own) >> _SAMPLE_SHIFT))
    return as_int(covariance), abs(as_int(total(pair_products(near, near))))


@inline
def slope_of(covariance: int, variance: int, step: int, trust: int) -> int:
    """Q15, for a Q4 `step`. A border that varies by less than a step says little."""
    ridge = (as_int(step) * step >> _RIDGE_SHIFT) + 1
    size = min(as_int(np.uint64(abs(covariance) * trust) // np.uint64(variance + ridge)), _STEEPEST)
    return -size if covariance < 0 else size
