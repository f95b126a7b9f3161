"""Code a plane under the network, in both directions.

Up to LANES rows advance together, each two blocks behind the one above, so that the blocks of a
*wave* do not depend on each other. They take turns at each coefficient: that hides the latency of
the network, and each weight is fetched once a wave. Before each diagonal a flag may stop a block.
"""

import numpy as np

from imgcomp.coders.jpeg.component_planes import Plane, used_count
from imgcomp.coders.jpeg.context import (
    Record,
    gather_context,
    note_block,
    refit_guides,
    start_plane,
    step_octaves,
)
from imgcomp.coders.jpeg.inference import (
    GROUP,
    LANES,
    mix,
    predict,
    predict_stops,
    start_lanes,
    take_in,
)
from imgcomp.coders.jpeg.interleaved_rans import (
    CURSOR,
    InterleavedStream,
    code_flag,
    copy_cursor,
    stop_at_end,
)
from imgcomp.coders.jpeg.symbols import code_distance, from_distances, to_distances
from imgcomp.coders.jpeg.weights import Tables, Weights
from imgcomp.coders.jpeg.zigzag import COEFFICIENTS, DIAGONAL_STARTS, DIAGONALS
from imgcomp.jit.decorators import as_int, inline, kernel, subroutine
from imgcomp.jit.vectors import load, scratch, splat, store
from imgcomp.primitives.rans import TOTAL

_LAG = 2
MOST_SYMBOLS = COEFFICIENTS + DIAGONALS  # of one block


@kernel
def code_plane(
    stream: InterleavedStream,
    weights: Weights,
    tables: Tables,
    plane: Plane,
    history: np.ndarray,
    contexts: np.ndarray,
    lanes: np.ndarray,
    turns: np.ndarray,
    writing: bool | None,
) -> None:
    """Write the plane's coefficients, or read them if `writing` is None."""
    coefficients = plane.own.coefficients
    rows, columns, _ = coefficients.shape
    positions, period = scratch((LANES, 2), np.int64), max(columns, _LAG * LANES)
    start_plane(plane, history)
    for wave in range((rows - 1) // LANES * period + (rows - 1) % LANES * _LAG + columns):
        count = _find_wave(wave, period, rows, columns, positions)
        _gather_wave(plane, history, positions[:count], contexts)
        start_lanes(weights, step_octaves(history), contexts, lanes[:count])
        for turn in range(count):
            if writing is None:
                block = splat(np.int16(0), COEFFICIENTS)
            else:
                block = load(coefficients, (positions[turn, 0], positions[turn, 1]), COEFFICIENTS)
            store(lanes[turn].block, 0, block)
            lanes[turn].used = used_count(block)
        _code_wave(stream, weights, tables, plane, contexts, lanes[:count], turns[0], writing)
        if writing is None:
            stop_at_end(stream)
            for turn in range(count):
                block = load(lanes[turn].block, 0, COEFFICIENTS)
                store(coefficients, (positions[turn, 0], positions[turn, 1]), block)
        _note_wave(plane, history, positions[:count], contexts)


@inline
def _find_wave(wave: int, period: int, rows: int, columns: int, positions: np.ndarray) -> int:
    """List the wave's (row, column) pairs, and return how many. A band starts every `period`."""
    count, row, column = 0, wave // period * LANES, wave % period
    for _ in range(LANES):
        if 0 <= row < rows and column < columns:
            positions[count, 0], positions[count, 1] = row, column
            count += 1
        row, column = row + 1, column - _LAG
        if column < 0:  # from here on, lanes have not yet left the band before
            row, column = row - LANES, column + period
    return count


@subroutine
def _gather_wave(
    plane: Plane, history: np.ndarray, positions: np.ndarray, contexts: np.ndarray
) -> None:
    """Fill a record of `contexts` for each block at the (lanes, 2) rows and columns."""
    for turn in range(len(positions)):
        gather_context(plane, history, positions[turn, 0], positions[turn, 1], contexts[turn])


@subroutine
def _note_wave(
    plane: Plane, history: np.ndarray, positions: np.ndarray, contexts: np.ndarray
) -> None:
    """Enter the coded blocks at `positions` in `history`, for their neighbours' contexts."""
    for turn in range(len(positions)):
        note_block(plane, history, positions[turn, 0], positions[turn, 1], contexts[turn])


@inline
def _code_wave(
    stream: InterleavedStream,
    weights: Weights,
    tables: Tables,
    plane: Plane,
    contexts: np.ndarray,
    lanes: np.ndarray,
    turns: Record,
    writing: bool | None,
) -> None:
    active = scratch(LANES, np.uint64)[: len(lanes)]
    for turn in range(len(lanes)):
        active[turn], turns.levels[turn], turns.seen[turn] = turn, contexts[turn].level, 1
    for diagonal in range(DIAGONALS):
        start, end = DIAGONAL_STARTS[diagonal], DIAGONAL_STARTS[diagonal + 1]
        if diagonal:
            predict_stops(weights, lanes, active, diagonal, turns)
            active = active[: _code_stops(stream, tables, lanes, active, start, turns, writing)]
        if len(active) == 0:
            break
        if weights.mixer_numbers[diagonal] >= 0:
            mix(weights.mixers[weights.mixer_numbers[diagonal]], plane.unit, lanes, active)
        for index in range(np.uint64(start), np.uint64(end)):
            step = as_int(plane.own.scaling[0, index])
            predict(weights, contexts, lanes, active, index, step, turns)
            _code_coefficients(stream, tables, lanes, active, index, turns, writing)
            take_in(weights, lanes, active, index, step, turns)
        if plane.number:
            for number in active:
                refit_guides(plane, contexts[number], lanes[number].block, start, end)


@inline
def _code_coefficients(
    stream: InterleavedStream,
    tables: Tables,
    lanes: np.ndarray,
    active: np.ndarray,
    index: int,
    turns: Record,
    writing: bool | None,
) -> None:
    own, distances = copy_cursor(stream, scratch(CURSOR, np.int64)), turns.values
    if writing is not None:
        for turn in range(len(active)):
            turns.coefficients[turn] = lanes[active[turn]].block[index]
        for first in range(0, len(active), GROUP):
            coefficients = load(turns.coefficients, first, GROUP)
            store(distances, first, to_distances(coefficients, load(turns.means, first, GROUP)))
    for turn in range(len(active)):
        distances[turn] = code_distance(
            own, tables.starts, turns.tables[turn], distances[turn], writing
        )
    if writing is None:
        for first in range(0, len(active), GROUP):
            means = load(turns.means, first, GROUP)
            store(turns.coefficients, first, from_distances(load(distances, first, GROUP), means))
    copy_cursor(own, stream.cursor)


@inline
def _code_stops(
    stream: InterleavedStream,
    tables: Tables,
    lanes: np.ndarray,
    active: np.ndarray,
    start: int,
    turns: Record,
    writing: bool | None,
) -> int:
    """Drop from `active` the blocks that hold only zeros from `start` on. Returns how many stay.

    After a diagonal of zeros a block goes on for certain, or it would have stopped before that.
    """
    own, kept = copy_cursor(stream, scratch(CURSOR, np.int64)), 0
    for turn in range(len(active)):
        slots = as_int(tables.stop_slots[np.uint64(turns.tables[turn])])
        slots = max(slots, TOTAL * (turns.seen[turn] == 0))
        stops = code_flag(own, slots, lanes[active[turn]].used <= start, writing)
        active[np.uint64(kept)] = active[turn]
        kept += not stops
    store(turns.seen, 0, splat(np.int32(0), LANES))
    copy_cursor(own, stream.cursor)
    return kept
