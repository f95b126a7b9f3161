"""Coefficients as entropy-coded levels, with one step for all components.

A block gives the count of its levels up to the last that is not zero, and then those levels. The
decoder's loop is here, with the context model that the encoder's loop shares.
"""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.block.contexts import (
    COUNT,
    LARGEST_FEATURE,
    LAST_LEVEL,
    LEVEL,
    Around,
    Contexts,
    Grid,
    block_table,
    code_count,
    count_features,
    neighbours,
    table_for,
)
from imgcomp.jit.decorators import as_int, inline, kernel
from imgcomp.jit.vectors import Vector, absolute, convert, load, minimum, saturate, scratch, store
from imgcomp.primitives.fixed_point import WIDTH, rounded_shift
from imgcomp.primitives.rans import Stream, copy_cursor
from imgcomp.primitives.steps import STEP_FRACTION_BITS
from imgcomp.primitives.tokens import code_integer

MOST_COMPONENTS = 1024  # of a 32×32 block
LANES = 8  # levels whose contexts are summed at once; most blocks have few
_LARGEST_SIZE = 255  # of a level that serves as a feature, so that sums stay within an int32
# Rows of `Contexts.level_weights`. The five before these are for `block_features`.
_NEAR, _FAR, _LUMA, _RECENT, _EARLIER = range(5, 10)


class History(NamedTuple):
    """The magnitudes of a block's levels so far."""

    energy: int  # their sum
    recent: int  # a sum of four times each, which fades by 1/4 a level
    earlier: int  # the same, fading by 1/16


@kernel
def read_levels(
    stream: Stream, contexts: Contexts, step: int, components: int, grid: Grid, luma: Grid
) -> None:
    """Fill the grid's levels, counts and energies. `step` is in 16ths of a plane unit."""
    local = copy_cursor(stream, scratch(2, np.int64))
    partial_sums = scratch(MOST_COMPONENTS, np.int32)
    for row in range((len(grid.counts) - 1) // grid.columns):
        for column in range(grid.columns):
            block, around = row * grid.columns + column, neighbours(grid, row, column)
            features = count_features(grid, luma, around, block, step)
            table = block_table(contexts, COUNT, features)
            count = code_count(local, contexts, table, components, None)
            shared = block_features(features, count)
            sum_known_features(contexts, grid, luma, around, block, shared, count, partial_sums)
            history = no_history()
            for index in range(count):
                table = level_table(contexts, partial_sums, history, index, count)
                level = code_integer(local, contexts.tables.bounds, table, True, None)
                history = keep_level(grid, block, index, level, history)
            finish_block(grid, block, count, history)
    copy_cursor(local, stream.cursor)


@kernel
def dequantise(grid: Grid, step: int, scale_bits: int, out: np.ndarray) -> None:
    """Levels to (blocks, padded components) int16 coefficients of 2^scale_bits plane units.

    Only each block's first `count` are set, and the rest of their vector.
    """
    for block in range(len(out)):
        for first in range(0, grid.counts[block], WIDTH):
            levels = convert(load(grid.levels, (block, first), WIDTH), np.int32)
            values = rounded_shift(levels * step, scale_bits + STEP_FRACTION_BITS)
            store(out, (block, first), saturate(values))


@inline
def block_features(of_count: tuple[int, ...], count: int) -> tuple[int, ...]:
    """The features that all of a block's levels share, from those of its count."""
    constant, fineness, _, _, _, _, near_energy, _, luma_energy = of_count
    return constant, fineness, count, near_energy, luma_energy


@inline
def neighbour_sizes(
    grid: Grid, luma: Grid, around: Around, block: int, first: int
) -> tuple[Vector, Vector, Vector]:
    """The magnitudes of LANES levels from `first` on: above and left, at the corners, in luma."""
    top, left, top_left, top_right = around
    return (
        _sizes(grid, top, first) + _sizes(grid, left, first),
        _sizes(grid, top_left, first) + _sizes(grid, top_right, first),
        _sizes(luma, block, first),
    )


@inline
def sum_known_features(
    contexts: Contexts,
    grid: Grid,
    luma: Grid,
    around: Around,
    block: int,
    shared: tuple[int, ...],
    count: int,
    partial_sums: np.ndarray,
) -> None:
    """For each level, the weighted sum of the features that need no other level of its block."""
    weights = contexts.level_weights
    for first in range(0, count, LANES):
        near, far, in_luma = neighbour_sizes(grid, luma, around, block, first)
        sums = load(weights, (_NEAR, first), LANES) * near
        sums += load(weights, (_FAR, first), LANES) * far
        sums += load(weights, (_LUMA, first), LANES) * in_luma
        for index in range(len(shared)):
            sums += load(weights, (index, first), LANES) * shared[index]
        store(partial_sums, first, sums)


@inline
def level_table(
    contexts: Contexts, partial_sums: np.ndarray, history: History, index: int, count: int
) -> int:
    """A block's last level is never zero, so it has a family of tables to itself."""
    weights, place = contexts.level_weights, np.uint64(index)
    own = weights[_RECENT, place] * history.recent + weights[_EARLIER, place] * history.earlier
    return table_for(LAST_LEVEL if index == count - 1 else LEVEL, partial_sums[place] + own)


@inline
def no_history() -> History:
    """Of a block's first level. A literal 0 would give the tuple another type."""
    return History(as_int(0), as_int(0), as_int(0))


@inline
def keep_level(grid: Grid, block: int, index: int, level: int, history: History) -> History:
    """Store a level. The fading rounds up, so that a run of zeros brings the sums back to 0."""
    grid.levels[np.uint64(block), np.uint64(index)] = level
    size, (energy, recent, earlier) = min(abs(level), _LARGEST_SIZE), history
    return History(
        energy + size,
        recent + 4 * size - ((recent + 3) >> 2),
        earlier + 4 * size - ((earlier + 15) >> 4),
    )


@inline
def finish_block(grid: Grid, block: int, count: int, history: History) -> None:
    """Leave what later blocks take as features."""
    grid.counts[block], grid.energies[block] = count, min(history.energy, LARGEST_FEATURE)


@inline
def _sizes(grid: Grid, block: int, first: int) -> Vector:
    """LANES magnitudes, as int32."""
    sizes = absolute(load(grid.levels, (block, first), LANES))
    return convert(minimum(sizes, _LARGEST_SIZE), np.int32)
