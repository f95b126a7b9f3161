"""Find the steps with which a component was quantised before it was saved again.

A histogram of magnitudes falls steadily, unless an earlier, coarser step has left gaps in it.
"""

import math

import numpy as np

from imgcomp.coders.jpeg.component_planes import LARGEST_STEP, used_count
from imgcomp.coders.jpeg.zigzag import COEFFICIENTS
from imgcomp.jit.decorators import as_int, inline, kernel
from imgcomp.jit.vectors import load

_BINS = 256
_SCREENED = 10  # the first few frequencies show whether a search is worthwhile
_SCREENED_BLOCKS, _SEARCHED_BLOCKS = 2048, 8192  # at most
_LEAST_EVIDENCE = 6.0  # in bits
_FULL_WEIGHT = 100  # counts above it weigh less: a flat background makes one huge peak
_STRAY_SHARE = 0.05  # of a multiple's values, expected in the gap before its peak
_WIDEST_GAP = 2  # in peaks; a wider one is allowed no more strays
_FULLEST_GAP = 0.3  # its mean count against that of the peaks


def find_earlier_steps(coefficients: np.ndarray, steps: np.ndarray) -> np.ndarray | None:
    """Equal to the int64 `steps` where there is no sign of coarser ones. None if nowhere."""
    blocks = coefficients.reshape(-1, COEFFICIENTS)
    earlier = steps.copy()
    _search(blocks, steps, np.zeros((COEFFICIENTS, _BINS), np.int32), earlier)
    return earlier if (earlier != steps).any() else None


@kernel
def _search(blocks: np.ndarray, steps: np.ndarray, counts: np.ndarray, earlier: np.ndarray) -> None:
    """`counts` is (COEFFICIENTS, _BINS) zeros, and `earlier` starts as a copy of `steps`."""
    for block in range(0, len(blocks), len(blocks) // _SCREENED_BLOCKS + 1):
        for index in range(1, _SCREENED):
            counts[index, _bin(blocks[block, index])] += 1
    rises = 0
    for index in range(1, _SCREENED):
        rises += _has_rise(counts[index])
    if rises < 2:
        return
    counts[:] = 0
    for block in range(0, len(blocks), len(blocks) // _SEARCHED_BLOCKS + 1):
        for index in range(used_count(load(blocks, block, COEFFICIENTS))):
            counts[index, _bin(blocks[block, index])] += 1
    for index in range(COEFFICIENTS):
        best, step, largest = _LEAST_EVIDENCE, steps[index], _BINS - 2
        while largest and counts[index, largest] == 0:
            largest -= 1
        for candidate in range(step + 1, min((largest + 1) * step, LARGEST_STEP + 1)):
            evidence = _evidence(counts[index, : largest + 1], step, candidate)
            if evidence > best:
                best, earlier[index] = evidence, candidate


@inline
def _bin(coefficient: int) -> int:
    return min(abs(as_int(coefficient)), _BINS - 1)


@inline
def _has_rise(counts: np.ndarray) -> bool:
    found = False
    for size in range(2, 32):
        found |= counts[size] > 2 * counts[size - 1] + 8
    return found


@inline
def _evidence(counts: np.ndarray, step: int, candidate: int) -> float:
    """The bits saved by knowing that peaks at multiples of `candidate` top the gaps before them."""
    bits = expected = found = 0.0
    for size in range(2, candidate // (2 * step)):  # zero's own cell has to be as empty
        found += counts[size]
    found = min(math.sqrt(_FULL_WEIGHT * found), found)
    for multiple in range(candidate, len(counts) * step, candidate):
        # A multiple that lies about halfway between two values may have gone to either.
        low, high = (8 * multiple + 3 * step) // (8 * step), (8 * multiple + 5 * step) // (8 * step)
        before = (8 * (multiple - candidate) + 5 * step) // (8 * step)
        first = max(before + 1, (2 * multiple - candidate - step) // (2 * step))
        peak = gap = 0
        for size in range(first, min(high + 1, len(counts))):
            peak += counts[size] * (size >= low)
            gap += counts[size] * (size < low)
        if first < low and peak + gap:
            share = (high + 1 - low) / (high + 1 - first)
            weight = min(math.sqrt(_FULL_WEIGHT / (peak + gap)), 1)
            expected += weight * peak * min((1 - share) / share, _WIDEST_GAP)
            found += weight * gap
            bits += weight * peak * math.log2((1 - _STRAY_SHARE) / share)
            bits += weight * gap * math.log2(_STRAY_SHARE / (1 - share))
    return bits if found <= _FULLEST_GAP * expected else 0.0
