"""Rate-distortion optimised quantisation: choose each block's count and levels, and write them.

Distances are in 256ths of a step, and costs in 64ths of a bit (`COST_SCALE`).
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from imgcomp.coders.block.coefficients import (
    LANES,
    MOST_COMPONENTS,
    block_features,
    finish_block,
    keep_level,
    level_table,
    neighbour_sizes,
    no_history,
    sum_known_features,
)
from imgcomp.coders.block.contexts import (
    COUNT,
    Contexts,
    Grid,
    Trace,
    block_table,
    code_count,
    count_features,
    neighbours,
    record,
)
from imgcomp.jit.decorators import as_int, inline, kernel
from imgcomp.jit.vectors import absolute, convert, load, mask_less, minimum, scratch, splat, store
from imgcomp.primitives.fixed_point import WIDTH
from imgcomp.primitives.rans import Stream, copy_cursor
from imgcomp.primitives.steps import STEP_FRACTION_BITS
from imgcomp.primitives.tokens import COST_SCALE, MAX_MAGNITUDE, TOKEN_OF, code_integer

_STEP_BITS = 8
_ONE_STEP = 1 << _STEP_BITS
_PRICE = 140  # the Lagrange multiplier, in squared distance per cost: 0.137 squared steps a bit
# The count is chosen before the levels' tables are known, so it takes these as their costs.
_ZERO_COST = 30  # of any level: about half a bit
_LEVEL_COST = 230  # more, of one that is not zero: 3.6 bits
_WORTH_TRYING = 150  # a smaller coefficient, under 0.6 of a step, does not end a block
_LONGEST_DISTANCE = 8 * _ONE_STEP  # a larger coefficient is kept anyway


@kernel
def write_levels(
    stream: Stream,
    contexts: Contexts,
    step: int,
    scale_bits: int,
    grid: Grid,
    luma: Grid,
    coefficients: np.ndarray,
    trace: Trace | None,
) -> None:
    """Code (blocks, padded components) int16 `coefficients` of 2^scale_bits plane units.

    Fills the grid as `read_levels` will. `step` is in 16ths of a plane unit.
    """
    local = copy_cursor(stream, scratch(2, np.int64))
    bounds, costs = contexts.tables
    distances = scratch(MOST_COMPONENTS, np.int32)
    partial_sums = scratch(MOST_COMPONENTS, np.int32)
    sizes = scratch((3, LANES), np.int32)
    per_step = np.float32(_ONE_STEP << (scale_bits + STEP_FRACTION_BITS)) / np.float32(step)
    for row in range((len(grid.counts) - 1) // grid.columns):
        for column in range(grid.columns):
            block, around = row * grid.columns + column, neighbours(grid, row, column)
            features = count_features(grid, luma, around, block, step)
            table = block_table(contexts, COUNT, features)
            count = _choose_count(coefficients[block], per_step, costs[table], distances)
            code_count(local, contexts, table, MOST_COMPONENTS, count)
            record(trace, COUNT, table, count, features)

            shared = block_features(features, count)
            sum_known_features(contexts, grid, luma, around, block, shared, count, partial_sums)
            history = no_history()
            for index in range(count):
                table = level_table(contexts, partial_sums, history, index, count)
                level = _choose_level(distances[index], costs, table, index == count - 1)
                level = -level if coefficients[block, index] < 0 else level
                code_integer(local, bounds, table, True, level)
                if trace is not None:
                    lane = index % LANES
                    for place, part in enumerate(
                        neighbour_sizes(grid, luma, around, block, index - lane)
                    ):
                        store(sizes, place, part)
                    seen = as_int(sizes[0, lane]), as_int(sizes[1, lane]), as_int(sizes[2, lane])
                    own = history.recent, history.earlier
                    record(trace, 2 + index, table, level, shared + seen + own)
                history = keep_level(grid, block, index, level, history)
            finish_block(grid, block, count, history)
    copy_cursor(local, stream.cursor)


@inline
def _choose_count(
    coefficients: np.ndarray, per_step: float, costs: np.ndarray, distances: np.ndarray
) -> int:
    """Set `distances` to a block's magnitudes, and find the best place to stop.

    `costs` are those of the count's tokens. A level of 1 in place of 0 lowers the squared distance
    d² by d² − (d − 1)² = 2d − 1 steps, which is what `saved` adds up.
    """
    best_count, best, saved = 0, -_PRICE * costs[0], 0
    for first in range(0, len(coefficients), WIDTH):
        sizes = absolute(convert(load(coefficients, first, WIDTH), np.int32))
        scaled = minimum(convert(sizes, np.float32) * per_step, MAX_MAGNITUDE * _ONE_STEP)
        store(distances, first, convert(scaled, np.int32))
        candidates = mask_less(splat(np.float32(_WORTH_TRYING), WIDTH), scaled)
        while candidates:
            index = np.uint64(first + trailing_zeros(candidates))
            candidates &= candidates - 1
            distance = min(as_int(distances[index]), _LONGEST_DISTANCE)
            saved += max(_ONE_STEP * (2 * distance - _ONE_STEP) - _PRICE * _LEVEL_COST, 0)
            count = as_int(index) + 1
            gain = saved - _PRICE * (_ZERO_COST * count + costs[TOKEN_OF[np.uint64(count)]])
            best_count = count if gain > best else best_count
            best = max(gain, best)
    return best_count


@inline
def _choose_level(distance: int, costs: np.ndarray, table: int, is_last: bool) -> int:
    """The cheaper in rate and distortion of the two levels around `distance`."""
    lower = min(distance >> _STEP_BITS, MAX_MAGNITUDE - 1)
    row = np.uint64(table)
    extra = costs[row, TOKEN_OF[np.uint64(lower + 1)]] - costs[row, TOKEN_OF[np.uint64(lower)]]
    extra += COST_SCALE if lower == 0 else 0  # the sign
    closer = _ONE_STEP * (2 * (distance - lower * _ONE_STEP) - _ONE_STEP)
    return max(lower + as_int(closer > _PRICE * extra), as_int(is_last))
