"""Linear filters whose weights all lanes share, and which learn by least mean squares.

A filter's inputs are (n, LANES) int16, in groups of 8. Sums wrap at 32 bits, which costs only
compression.
"""

import numpy as np

from imgcomp.coders.samples.wavefront import LANES
from imgcomp.jit.decorators import inline
from imgcomp.jit.shuffles import shuffler
from imgcomp.jit.vectors import (
    Vector,
    convert,
    load,
    maximum,
    pair_products,
    splat,
    store,
)

WEIGHT_BITS = 13  # the fraction bits that a weight is used with
SPARE_BITS = 16  # and those that it keeps below them, so that small steps add up
GROUP = 8

# x86 shuffles within each half of a register, so the lanes go in this order and are put back last.
_HALVES = (*range(4), *range(8, 12), *range(4, 8), *range(12, 16))
_zip = shuffler(*(lane + LANES * second for lane in _HALVES for second in (0, 1)))
_in_order = shuffler(*_HALVES)
_low_lanes, _high_lanes = shuffler(0, 8, 1, 9, 4, 12, 5, 13), shuffler(2, 10, 3, 11, 6, 14, 7, 15)
_low_pairs, _high_pairs = shuffler(0, 1, 8, 9, 4, 5, 12, 13), shuffler(2, 3, 10, 11, 6, 7, 14, 15)
_low_halves, _high_halves = shuffler(0, 1, 2, 3, 8, 9, 10, 11), shuffler(4, 5, 6, 7, 12, 13, 14, 15)


@inline
def weighted_sum(inputs: np.ndarray, weights: np.ndarray, first: int, end: int) -> Vector:
    """Of inputs[first:end], as int32 lanes with WEIGHT_BITS more fraction bits.

    `weights` is int16: the high halves of a filter's.
    """
    sums = splat(np.int32(0), LANES)
    for index in range(first, end, 2):
        both = _zip(load(inputs, index, LANES), load(inputs, index + 1, LANES))
        sums += pair_products(both, load(weights, index, 2))
    return _in_order(sums, sums)


@inline
def publish(weights: np.ndarray, rounded: np.ndarray, index: int) -> None:
    """Copy a group of int32 `weights` to where `weighted_sum` reads them."""
    store(rounded, index, convert(load(weights, index, GROUP) >> SPARE_BITS, np.int16))


@inline
def learn(
    inputs: np.ndarray, gains: Vector, haste: int, least: int, weights: np.ndarray, index: int
) -> None:
    """Add to each weight of a group its input times the int16 `gains`, summed over the lanes.

    The step is shifted left by `haste`, and no weight goes below `least`.
    """
    first, second = _four_sums(inputs, gains, index), _four_sums(inputs, gains, index + 4)
    steps = _low_halves(first, second) + _high_halves(first, second)
    store(weights, index, maximum(load(weights, index, GROUP) + (steps << haste), least))


@inline
def _four_sums(inputs: np.ndarray, gains: Vector, index: int) -> Vector:
    first, second = _two_sums(inputs, gains, index), _two_sums(inputs, gains, index + 2)
    return _low_pairs(first, second) + _high_pairs(first, second)


@inline
def _two_sums(inputs: np.ndarray, gains: Vector, index: int) -> Vector:
    first = pair_products(load(inputs, index, LANES), gains)
    second = pair_products(load(inputs, index + 1, LANES), gains)
    return _low_lanes(first, second) + _high_lanes(first, second)
