"""The block methods' context model: how a probability table is picked for each value.

A weighted sum of features (the component's own spread over the step, and what the neighbouring
blocks hold) gives the magnitude to expect. Its logarithm, in quarter octaves, picks the table.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from imgcomp.formats.model import Model
from imgcomp.jit.decorators import as_int, inline
from imgcomp.primitives.fixed_point import padded_width
from imgcomp.primitives.rans import Stream
from imgcomp.primitives.tokens import TOKENS, Tables, code_integer, expand_tables

FEATURES = 10
WEIGHT_BITS = 12  # fraction bits of the weights, and so of an expected magnitude
TABLES_PER_FAMILY = 56  # four to the octave, for magnitudes up to 512
FAMILIES = 4
COUNT, MEAN, LEVEL, LAST_LEVEL = range(FAMILIES)
CONSTANT_FEATURE = 16  # its weight is the bias; it is about as large as the other features
LARGEST_FEATURE = 1023  # keeps the weighted sums within an int32
HINTS = 16  # leading levels that help to predict a block's mean
MEAN_TAPS = 4
TRACE_COLUMNS = 3 + FEATURES  # slot, table, magnitude, features
_SMALLEST_EXPECTED = 1 << (WEIGHT_BITS - 5)  # 1/32, added so that 0 has a logarithm

Around = tuple[int, int, int, int]  # the numbers of four blocks, as `neighbours` gives them


class Contexts(NamedTuple):
    """The entropy model of one kind of plane, luma or chroma."""

    tables: Tables
    block_weights: np.ndarray  # (2, FEATURES) int32: for COUNT and MEAN
    level_weights: np.ndarray  # (FEATURES, padded components) int32
    mean_taps: np.ndarray  # (MEAN_TAPS,) int32: for the neighbours' means
    mean_hints: np.ndarray  # (3, HINTS) int16: for the block's, the top's and the left's levels


class Grid(NamedTuple):
    """What has been coded of one plane. A last row of zeros stands in for missing neighbours."""

    columns: int
    levels: np.ndarray  # (blocks + 1, padded components) int16
    counts: np.ndarray  # (blocks + 1,) int32: levels up to the last non-zero one, or stages
    energies: np.ndarray  # (blocks + 1,) int32: the sum of the levels' magnitudes
    means: np.ndarray  # (blocks + 1,) int32, in plane units
    mean_levels: np.ndarray  # (blocks + 1,) int32: what was coded of each mean


class Trace(NamedTuple):
    """A record of the coded values, for training."""

    rows: np.ndarray  # (room, TRACE_COLUMNS) int16
    length: np.ndarray  # one element


def new_grid(rows: int, columns: int, components: int) -> Grid:
    blocks = rows * columns + 1
    levels = np.zeros((blocks, max(padded_width(components), HINTS)), np.int16)
    return Grid(columns, levels, *np.zeros((4, blocks), np.int32))


def read_contexts(model: Model, components: int) -> list[Contexts]:
    tables = expand_tables(model.array("odds", np.uint8, FAMILIES, TABLES_PER_FAMILY, TOKENS))
    weights = model.array("context_weights", np.int32, 2, 2 + components, FEATURES)
    taps = model.array("mean_taps", np.int16, 2, MEAN_TAPS).astype(np.int32)
    hints = model.array("mean_hints", np.int16, 2, 3, HINTS)
    margins = (0, 0), (0, padded_width(components) - components)
    return [
        Contexts(
            tables,
            weights[kind, :2].copy(),
            np.ascontiguousarray(np.pad(weights[kind, 2:].T, margins)),
            taps[kind],
            hints[kind].copy(),
        )
        for kind in range(2)
    ]


def expected_magnitudes() -> np.ndarray:
    """The middle of the range that each of a family's tables serves."""
    return (
        _SMALLEST_EXPECTED * (2 ** ((np.arange(TABLES_PER_FAMILY) + 0.5) / 4) - 1) / 2**WEIGHT_BITS
    )


@inline
def neighbours(grid: Grid, row: int, column: int) -> Around:
    """The blocks above, to the left, above left and above right, or the nearest that exist."""
    block, columns = row * grid.columns + column, grid.columns
    if row == 0:
        left = block - 1 if column else len(grid.counts) - 1
        return left, left, left, left
    top = block - columns
    top_right = top + 1 if column + 1 < columns else top
    return (top, block - 1, top - 1, top_right) if column else (top, top, top, top_right)


@inline
def fineness(step: int) -> int:
    """The reciprocal of the step: the feature that, times a weight, is a component's spread in
    steps.
    """
    return min((1 << 17) // step, LARGEST_FEATURE)


@inline
def table_for(family: int, expected: int) -> int:
    """The row of `Contexts.tables` for an expected magnitude, given with WEIGHT_BITS fraction bits.

    Its leading one gives the octave, and the next two bits the quarter: `shifted >> octave` is 4 to
    7, since 61 is 64 bits less those three.
    """
    shifted = np.uint64(max(expected, 0) + _SMALLEST_EXPECTED)
    octave = 61 - as_int(leading_zeros(shifted))
    index = 4 * (octave - (WEIGHT_BITS - 7)) + as_int(shifted >> np.uint64(octave)) - 4
    return family * TABLES_PER_FAMILY + min(index, TABLES_PER_FAMILY - 1)


@inline
def block_table(contexts: Contexts, family: int, features: tuple[int, ...]) -> int:
    """The table for a block's COUNT or MEAN."""
    expected = 0
    for index in range(len(features)):
        expected += contexts.block_weights[family, index] * features[index]
    return table_for(family, expected)


@inline
def record(
    trace: Trace | None, slot: int, table: int, value: int, features: tuple[int, ...]
) -> None:
    """`slot` names the weights that were used: COUNT, MEAN, or 2 + the component."""
    if trace is not None:
        row = trace.rows[trace.length[0]]
        trace.length[0] += 1
        row[0], row[1], row[2] = slot, table, abs(value)
        for index in range(len(features)):
            row[3 + index] = features[index]


@inline
def count_features(
    grid: Grid, luma: Grid, around: Around, block: int, step: int
) -> tuple[int, ...]:
    """What the count of a block depends on, in the order of its weights."""
    top, left, top_left, top_right = around
    counts = grid.counts
    return (
        CONSTANT_FEATURE,
        fineness(step),
        as_int(counts[top]),
        as_int(counts[left]),
        counts[top_left] + counts[top_right],
        as_int(min(counts[top], counts[left])),
        grid.energies[top] + grid.energies[left],
        as_int(luma.counts[block]),
        as_int(luma.energies[block]),
    )


@inline
def code_count(
    stream: Stream, contexts: Contexts, table: int, limit: int, count: int | None
) -> int:
    """Write a count, or read it if it is None. A damaged stream's is held to `limit`."""
    return min(code_integer(stream, contexts.tables.bounds, table, False, count), limit)
