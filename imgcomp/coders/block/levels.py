"""Coefficients as entropy-coded levels, with one step for all components.

A block gives the count of its levels up to the last that is not zero, and then those levels. The
encoder chooses both by rate and distortion.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from imgcomp.coders.block.contexts import (
    COUNT,
    LAST_LEVEL,
    LEVEL,
    Contexts,
    Grid,
    Trace,
    block_table,
    code_count,
    count_features,
    fineness,
    neighbours,
    record,
    table_for,
)
from imgcomp.jit.decorators import as_int, inline, kernel
from imgcomp.jit.vectors import (
    Vector,
    absolute,
    convert,
    load,
    mask_less,
    minimum,
    saturate,
    scratch,
    splat,
    store,
)
from imgcomp.primitives.fixed_point import WIDTH, rounded_shift
from imgcomp.primitives.rans import Stream, copy_cursor
from imgcomp.primitives.steps import STEP_FRACTION_BITS
from imgcomp.primitives.tokens import COST_SCALE, MAX_MAGNITUDE, TOKEN_OF, code_integer

_MOST_COMPONENTS = 1024
_LANES = 8
_CONTEXT_LIMIT = 255  # on a magnitude that serves as a feature
_ONE = 256  # a step, in the encoder's distances
_PRICE = 140  # squared distance per cost unit: 0.137 squared steps a bit
_ZERO_COST = 30  # what the choice of count takes a level to cost, before its table is known
_LEVEL_COST = 230
_WORTH_TRYING = 150


@kernel
def code_levels(
    stream: Stream,
    contexts: Contexts,
    step: int,
    scale_bits: int,
    components: int,
    grid: Grid,
    luma: Grid,
    source: np.ndarray | None,
    trace: Trace | None,
) -> None:
    """Fill the grid's levels, writing `source`, or reading if it is None.

    `source` holds coefficients in units of 2^scale_bits plane units.
    """
    local = copy_cursor(stream, scratch(2, np.int64))
    weights, (bounds, costs) = contexts.level_weights, contexts.tables
    distances = scratch(_MOST_COMPONENTS, np.int32)
    priors = scratch(_MOST_COMPONENTS, np.int32)
    seen = scratch((3, _MOST_COMPONENTS), np.int32)
    per_step = np.float32(_ONE << (scale_bits + STEP_FRACTION_BITS)) / np.float32(step)
    for row in range((len(grid.counts) - 1) // grid.columns):
        for column in range(grid.columns):
            block = row * grid.columns + column
            around = neighbours(grid, row, column)
            top, left, top_left, top_right = around
            features = count_features(grid, luma, around, block, step)
            table = block_table(contexts, COUNT, features)
            if source is None:
                count = code_count(local, contexts, table, components, None)
            else:
                count = _choose_count(source[block], per_step, costs[table], distances)
                code_count(local, contexts, table, components, count)
            record(trace, COUNT, table, count, features)

            shared = 16, fineness(step), count, features[6], features[8]
            for first in range(0, count, _LANES):
                near = _sizes(grid, top, first) + _sizes(grid, left, first)
                far = _sizes(grid, top_left, first) + _sizes(grid, top_right, first)
                below = _sizes(luma, block, first)
                prior = load(weights, (5, first), _LANES) * near
                prior += load(weights, (6, first), _LANES) * far
                prior += load(weights, (7, first), _LANES) * below
                for index in range(5):
                    prior += load(weights, (index, first), _LANES) * shared[index]
                store(priors, first, prior)
                if trace is not None:
                    store(seen, (0, first), near)
                    store(seen, (1, first), far)
                    store(seen, (2, first), below)

            energy = recent = earlier = 0
            for index in range(count):
                family = LAST_LEVEL if index == count - 1 else LEVEL
                expected = priors[index] + weights[8, index] * recent + weights[9, index] * earlier
                table = table_for(family, expected)
                if source is None:
                    level = code_integer(local, bounds, table, True, None)
                else:
                    level = _choose_level(distances[index], costs, table, family == LAST_LEVEL)
                    level = -level if source[block, index] < 0 else level
                    code_integer(local, bounds, table, True, level)
                if trace is not None:
                    local_features = (
                        as_int(seen[0, index]),
                        as_int(seen[1, index]),
                        as_int(seen[2, index]),
                        recent,
                        earlier,
                    )
                    record(trace, 2 + index, table, level, shared + local_features)
                grid.levels[np.uint64(block), index] = level
                size = min(abs(level), _CONTEXT_LIMIT)
                energy += size
                recent += 4 * size - ((recent + 3) >> 2)
                earlier += 4 * size - ((earlier + 15) >> 4)
            grid.counts[block], grid.energies[block] = count, min(energy, 1023)
    copy_cursor(local, stream.cursor)


@kernel
def dequantise(grid: Grid, step: int, scale_bits: int, out: np.ndarray) -> None:
    """Only each block's first `count` coefficients are set, and the rest of their vector."""
    for block in range(len(out)):
        for first in range(0, grid.counts[block], WIDTH):
            levels = convert(load(grid.levels, (block, first), WIDTH), np.int32)
            values = rounded_shift(levels * step, scale_bits + STEP_FRACTION_BITS)
            store(out, (block, first), saturate(values))


@inline
def _sizes(grid: Grid, block: int, first: int) -> Vector:
    sizes = absolute(load(grid.levels, (block, first), _LANES))
    return convert(minimum(sizes, _CONTEXT_LIMIT), np.int32)


@inline
def _choose_count(
    coefficients: np.ndarray, per_step: float, costs: np.ndarray, distances: np.ndarray
) -> int:
    """Set `distances` to the magnitudes in 256ths of a step, and find the best place to stop."""
    best_count, best, saved = 0, -_PRICE * costs[0], 0
    for first in range(0, len(coefficients), WIDTH):
        sizes = absolute(convert(load(coefficients, first, WIDTH), np.int32))
        scaled = minimum(convert(sizes, np.float32) * per_step, MAX_MAGNITUDE * _ONE)
        store(distances, first, convert(scaled, np.int32))
        candidates = mask_less(splat(np.float32(_WORTH_TRYING), WIDTH), scaled)
        while candidates:
            index = np.uint64(first + trailing_zeros(candidates))
            candidates &= candidates - 1
            distance = min(as_int(distances[index]), 8 * _ONE)
            saved += max(_ONE * (2 * distance - _ONE) - _PRICE * _LEVEL_COST, 0)
            count = as_int(index) + 1
            gain = saved - _PRICE * (_ZERO_COST * count + costs[TOKEN_OF[np.uint64(count)]])
            best_count = count if gain > best else best_count
            best = max(gain, best)
    return best_count


@inline
def _choose_level(distance: int, costs: np.ndarray, table: int, is_last: bool) -> int:
    """The cheaper in rate and distortion of the two levels around `distance`."""
    lower = min(distance >> 8, MAX_MAGNITUDE - 1)
    row = np.uint64(table)
    extra = costs[row, TOKEN_OF[np.uint64(lower + 1)]] - costs[row, TOKEN_OF[np.uint64(lower)]]
    extra += COST_SCALE if lower == 0 else 0  # the sign
    closer = _ONE * (2 * (distance - lower * _ONE) - _ONE)
    return max(lower + as_int(closer > _PRICE * extra), as_int(is_last))
