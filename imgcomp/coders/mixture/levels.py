"""A block's levels, under the network that runs once a level.

Two quantisers take turns, picked by the parities so far. Level m stands for 2m steps in the first
and 2m − 1 in the second. Only a level other than zero changes the state and the later components'
scales, and is followed by a flag that says whether the block stops there.
"""

import numpy as np

from imgcomp.coders.mixture.weights import SAMPLES, STATE, STOP_TABLES, TABLES, LevelWeights
from imgcomp.jit.decorators import inline
from imgcomp.jit.vectors import (
    Vector,
    add_saturating,
    convert,
    load,
    maximum,
    pair_products,
    prefetch,
    scratch,
    store,
    total,
)
from imgcomp.primitives.rans import Stream, code_flag
from imgcomp.primitives.tokens import code_magnitude_and_sign

SUM_SHIFT = 9  # from a Q16 sum to the Q7 of the class's own terms
TABLE_BITS = 7
IMPACT_BITS = 2
_PREFETCHED = 8  # rows of couplings, which the next level would otherwise wait for
# How strongly a value of this many steps acts on the contexts: 4·log₂(1 + value), rounded down.
IMPACTS = np.array([((1 + value) ** 4).bit_length() - 1 for value in range(1024)], np.int16)


@inline
def impact_of(value: int) -> int:
    return IMPACTS[np.uint64(min(value, len(IMPACTS) - 1))]


@inline
def first_state(weights: LevelWeights, kind: int, shared: Vector) -> Vector:
    return add_saturating(shared, load(weights.class_states, kind, STATE))


@inline
def stop_table(weights: LevelWeights, kind: int, count: int, active: Vector) -> int:
    bias = weights.class_stops[np.uint64(kind), np.uint64(count)]
    return _table(weights.stops, count, active, bias, STOP_TABLES)


@inline
def code_levels(
    stream: Stream,
    weights: LevelWeights,
    kind: int,
    shared: Vector,
    levels: np.ndarray | None,
    length: int,
    values: np.ndarray,
) -> int:
    """Write levels[:length], or read if `levels` is None. Fill `values` and return how many."""
    for row in range(_PREFETCHED):
        prefetch(weights.couplings, (kind * SAMPLES + row) * SAMPLES)
    state = first_state(weights, kind, shared)
    active = maximum(state, 0)
    scales = scratch(SAMPLES, np.int16)
    store(scales, 0, load(weights.class_scales, kind, SAMPLES))
    count = trellis_state = 0
    while count < SAMPLES:
        going_on = weights.stop_slots[np.uint64(stop_table(weights, kind, count, active))]
        if levels is None:
            if code_flag(stream, going_on, None):
                break
        elif code_flag(stream, going_on, count == length):
            break
        magnitude = 0
        while magnitude == 0 and count < SAMPLES:
            index, quantiser = np.uint64(count), trellis_state & 1
            table = _table(weights.scales, count, active, scales[index], TABLES)
            table += quantiser * TABLES
            if levels is None:
                read = code_magnitude_and_sign(stream, weights.bounds, table, True, None)
            else:
                level = np.int64(levels[index])
                read = code_magnitude_and_sign(stream, weights.bounds, table, True, level)
            magnitude, negative = read
            trellis_state = weights.transitions[np.uint64(trellis_state), np.uint64(magnitude & 1)]
            values[index] = 0
            count += 1
        size = max(2 * magnitude - quantiser, 0)
        values[index] = -size if negative else size
        impact = impact_of(size)
        prefetch(weights.couplings, (kind * SAMPLES + count + _PREFETCHED - 1) * SAMPLES)
        state = add_saturating(state, load(weights.updates, index, STATE) * impact)
        active = maximum(state, 0)
        couplings = convert(load(weights.couplings, (kind, index), SAMPLES), np.int16)
        store(scales, 0, add_saturating(load(scales, 0, SAMPLES), couplings * impact))
    return count


@inline
def _table(rows: np.ndarray, row: int, active: Vector, bias: int, tables: int) -> int:
    sums = total(pair_products(load(rows, row, STATE), active)) >> SUM_SHIFT
    return min(max((sums + bias) >> TABLE_BITS, 0), tables - 1)
