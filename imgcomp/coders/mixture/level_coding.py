"""A block's levels, under the part of the context model that runs once a level.

This is trellis-coded quantisation: two quantisers take turns, picked by the parities so far. Level
m stands for 2m steps in the first and 2m − 1 in the second. Only a level other than zero changes
the context model's state, and is followed by a flag that says whether the block stops there.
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
from imgcomp.primitives.rans import Stream, code_rare_flag
from imgcomp.primitives.tokens import code_magnitude_and_sign, read_small_integer

SUM_SHIFT = 9  # from a Q16 sum to the Q7 of the class's own terms
TABLE_BITS = 7  # table numbers are Q7 until they are used
LOG_MAGNITUDE_BITS = 2
_SCALE_ROWS = SAMPLES + 1
_PREFETCHED = 8  # rows of couplings, which the next level would otherwise wait for
# How strongly a value of this many steps acts on the contexts: 4·log₂(1 + value), rounded down.
_LOG_MAGNITUDES = np.array([((1 + value) ** 4).bit_length() - 1 for value in range(1024)], np.int16)


@inline
def log_magnitude_of(value: int) -> int:
    """log₂(1 + value) in Q2, for a value that is not negative."""
    return _LOG_MAGNITUDES[np.uint64(min(value, len(_LOG_MAGNITUDES) - 1))]


@inline
def first_state(weights: LevelWeights, class_id: int, shared: Vector) -> Vector:
    """STATE int16 lanes, Q8. `shared` comes from `find_context`."""
    return add_saturating(shared, load(weights.class_states, class_id, STATE))


@inline
def stop_table(weights: LevelWeights, class_id: int, count: int, active: Vector) -> int:
    """The place in `stop_slots` after `count` levels. `active` is the state through a ReLU."""
    bias = weights.class_stops[np.uint64(class_id), np.uint64(count)]
    return _table(_dot(weights.stops, count, active), bias, STOP_TABLES)


@inline
def code_levels(
    stream: Stream,
    weights: LevelWeights,
    class_id: int,
    shared: Vector,
    levels: np.ndarray | None,
    length: int,
    values: np.ndarray,
) -> int:
    """Write levels[:length], or read if `levels` is None. Fill `values` and return how many.

    Both are (SAMPLES,) int32. The last of the levels must not be zero, unless it is the 64th.
    `shared` comes from `find_context`.
    """
    for row in range(_PREFETCHED):
        prefetch(weights.couplings, (class_id * SAMPLES + row) * SAMPLES)
    state = first_state(weights, class_id, shared)
    active = maximum(state, 0)
    scales, sums = scratch(SAMPLES, np.int16), scratch(_SCALE_ROWS, np.int32)
    store(scales, 0, load(weights.class_scales, class_id, SAMPLES))
    count = trellis_state = 0
    while count < SAMPLES:
        going_on = weights.stop_slots[np.uint64(stop_table(weights, class_id, count, active))]
        if levels is None:
            if code_rare_flag(stream, going_on, None):
                break
        elif code_rare_flag(stream, going_on, count == length):
            break
        magnitude, sums[np.uint64(count)] = 0, _dot(weights.scales, count, active)
        while magnitude == 0 and count < SAMPLES:  # a run of zeros, and the level that ends it
            index, quantiser = np.uint64(count), trellis_state & 1
            table = _table(sums[index], scales[index], TABLES) + quantiser * TABLES
            # Made before this level is known, so that a zero finds it ready.
            sums[np.uint64(count + 1)] = _dot(weights.scales, count + 1, active)
            if levels is None:
                read = read_small_integer(stream, weights.bounds, table)
            else:
                level = np.int64(levels[index])
                read = code_magnitude_and_sign(stream, weights.bounds, table, True, level)
            magnitude, negative = read
            trellis_state = weights.transitions.flat[2 * trellis_state + (magnitude & 1)]
            values[index] = 0
            count += 1
        size = max(2 * magnitude - quantiser, 0)
        values[index] = -size if negative else size
        log_magnitude = log_magnitude_of(size)
        prefetch(weights.couplings, (class_id * SAMPLES + count + _PREFETCHED - 1) * SAMPLES)
        if weights.has_updates:  # without them, the next tables need not wait for this level
            state = add_saturating(state, load(weights.updates, index, STATE) * log_magnitude)
            active = maximum(state, 0)
        couplings = convert(load(weights.couplings, (class_id, index), SAMPLES), np.int16)
        store(scales, 0, add_saturating(load(scales, 0, SAMPLES), couplings * log_magnitude))
    return count


@inline
def _dot(rows: np.ndarray, row: int, active: Vector) -> int:
    """A Q8 row of weights on the Q8 state. A flat place spares a multiplication."""
    return total(pair_products(load(rows, (0, row * STATE), STATE), active))


@inline
def _table(sums: int, bias: int, tables: int) -> int:
    """One of so many `tables`, from Q16 `sums` and a Q7 `bias`."""
    return min(max((sums + (bias << SUM_SHIFT)) >> (SUM_SHIFT + TABLE_BITS), 0), tables - 1)
