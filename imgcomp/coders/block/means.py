"""Block means: predicted from the neighbours' means and from the slopes inside the blocks."""

import numpy as np

from imgcomp.coders.block.contexts import (
    CONSTANT_FEATURE,
    HINTS,
    LARGEST_FEATURE,
    MEAN,
    MEAN_TAPS,
    Around,
    Contexts,
    Grid,
    Trace,
    block_table,
    fineness,
    neighbours,
    record,
)
from imgcomp.jit.decorators import inline, kernel
from imgcomp.jit.vectors import load, pair_products, scratch, total
from imgcomp.primitives.rans import Stream, copy_cursor
from imgcomp.primitives.steps import STEP_FRACTION_BITS
from imgcomp.primitives.tokens import MAX_MAGNITUDE, code_integer

TAP_BITS = 10  # fraction bits of `mean_taps` and `mean_hints`
_ROUNDING = 104  # of 256: under a half, since smaller levels cost less


@kernel
def code_means(
    stream: Stream,
    contexts: Contexts,
    step: int,
    size: int,
    grid: Grid,
    luma: Grid,
    source: np.ndarray | None,
    trace: Trace | None,
) -> None:
    """Fill `grid.means`, writing those nearest to `source`, or reading if it is None.

    Both are (blocks,) int32 in plane units, and `step` is in 16ths of those. A mean's step is the
    components' step over the block's side `size`, as in an orthonormal basis.
    """
    local = copy_cursor(stream, scratch(2, np.int64))
    mean_step = max((step << STEP_FRACTION_BITS) // size, 1)  # in 256ths of a plane unit
    per_step = (1 << 32) // mean_step  # steps to a plane unit, with 24 fraction bits
    means, levels = grid.means, grid.mean_levels
    for row in range((len(means) - 1) // grid.columns):
        for column in range(grid.columns):
            block = row * grid.columns + column
            around = neighbours(grid, row, column)
            top, left, top_left, top_right = around
            predicted = _predict(contexts, grid, around, block, mean_step)
            change = abs(means[top] - means[top_left]) + abs(means[left] - means[top_left])
            change += abs(means[top] - means[top_right])
            features = (
                CONSTANT_FEATURE,
                fineness(step),
                abs(levels[top]) + abs(levels[left]),
                abs(levels[top_left]) + abs(levels[top_right]),
                min(change * per_step >> 22, LARGEST_FEATURE),  # in quarter steps
                np.int64(grid.counts[block]),
                np.int64(grid.energies[block]),
                grid.energies[top] + grid.energies[left],
                np.int64(abs(luma.mean_levels[block])),
            )
            table = block_table(contexts, MEAN, features)
            if source is None:
                level = code_integer(local, contexts.tables.bounds, table, True, None)
            else:
                miss = source[block] - predicted
                level = min(((abs(miss) * per_step >> 16) + _ROUNDING) >> 8, MAX_MAGNITUDE)
                level = -level if miss < 0 else level
                code_integer(local, contexts.tables.bounds, table, True, level)
            record(trace, MEAN, table, level, features)
            levels[block] = level
            means[block] = min(max(predicted + ((level * mean_step + 128) >> 8), -32768), 32767)
    copy_cursor(local, stream.cursor)


@inline
def _predict(contexts: Contexts, grid: Grid, around: Around, block: int, mean_step: int) -> int:
    """A block's mean in plane units. `mean_step` is in 256ths of those.

    The low levels of the block and its neighbours say how the image slopes between their centres.
    """
    hints = contexts.mean_hints
    slopes = pair_products(load(grid.levels, block, HINTS), load(hints, 0, HINTS))
    if around[0] != around[1]:  # the hints were fitted with both neighbours present
        slopes += pair_products(load(grid.levels, around[0], HINTS), load(hints, 1, HINTS))
        slopes += pair_products(load(grid.levels, around[1], HINTS), load(hints, 2, HINTS))
        weighted = total(slopes) * mean_step >> 8
    else:
        weighted = 0
    for tap in range(MEAN_TAPS):
        weighted += contexts.mean_taps[tap] * grid.means[around[tap]]
    return min(max((weighted + (1 << TAP_BITS >> 1)) >> TAP_BITS, -32768), 32767)
