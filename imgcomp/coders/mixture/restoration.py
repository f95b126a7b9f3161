"""Restoration: a small autoencoder that estimates the coding error, over overlapping windows.

Each 8×8 window is analysed into a few coefficients. A network turns their sizes, and what was
coded in the blocks under the window, into a gate for each. The gated coefficients are synthesised
and added to the plane. Windows at each offset from the block grid have weights of their own.
"""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.mixture.border import load_block
from imgcomp.coders.mixture.context_model import ONE, USUAL_LOG_STEP
from imgcomp.coders.mixture.header import AREA
from imgcomp.coders.mixture.stripe import MARGIN, Plane, Stripe, plane_of
from imgcomp.coders.mixture.weights import (
    MOST_UNITS,
    SAMPLES,
    SIDE,
    SUMMARY,
    WINDOW_CONTEXT,
    Restorer,
)
from imgcomp.jit.decorators import inline, kernel
from imgcomp.jit.vectors import (
    Vector,
    add_saturating,
    clamp,
    convert,
    load,
    maximum,
    pair_products,
    saturate,
    scratch,
    splat,
    store,
    take,
    total,
)
from imgcomp.primitives.fixed_point import WIDTH, rounded_shift, twin_strip_sums
from imgcomp.primitives.logarithms import fixed_log, log_sizes
from imgcomp.primitives.steps import STEP_FRACTION_BITS

_GATE_BITS = 10
_FILTER_BITS = 10  # of the analysis and the synthesis
_AREA_BLOCKS = AREA // SIDE
_BATCH = 16  # windows
_MOST_INPUTS = MOST_UNITS + 2 * WIDTH


class _Batch(NamedTuple):
    windows: np.ndarray  # (_BATCH, SAMPLES) int16, in plane units less their mean
    inputs: np.ndarray  # (_BATCH, _MOST_INPUTS) int16: WINDOW_CONTEXT, then Q6 logarithms of sizes
    steps: np.ndarray  # (_BATCH,), with STEP_FRACTION_BITS


@kernel
def repeat_edges(samples: np.ndarray, is_top: bool, is_bottom: bool) -> None:
    """Fill an int16 plane's margins: at the sides, and above and below where no stripe lies."""
    height, width = samples.shape
    for y in range(height):
        row = max(y, MARGIN) if is_top else y
        row = min(row, height - MARGIN - 1) if is_bottom else row
        if row != y:
            for x in range(MARGIN, width - MARGIN, SIDE):
                store(samples, (y, x), load(samples, (row, x), SIDE))
        store(samples, (y, 0), splat(samples[row, MARGIN], MARGIN))
        store(samples, (y, width - MARGIN), splat(samples[row, width - MARGIN - 1], MARGIN))


@inline
def gather_window(
    plane: Plane, row: int, column: int, up: int, left: int, window: np.ndarray, inputs: np.ndarray
) -> int:
    """For the window that starts `up` and `left` of a block, which may be one past the last.

    Puts its samples, less their mean, in the int16 `window`, and its Q6 context in
    inputs[:WINDOW_CONTEXT]. Returns its step.
    """
    whole = load_block(plane.samples, MARGIN + row * SIDE - up, MARGIN + column * SIDE - left)
    mean = (total(pair_products(whole, splat(np.int16(1), SAMPLES))) + 32) >> 6
    store(window, 0, whole - mean)
    bottom, last = min(row, plane.rows - 1), min(column, plane.columns - 1)
    top, first = min(max(row - (up > 0), 0), bottom), min(max(column - (left > 0), 0), last)
    above, below = top * plane.columns, bottom * plane.columns
    for place, summaries in enumerate((plane.summaries, plane.lead_summaries)):
        sums = load(summaries, above + first, SUMMARY) + load(summaries, above + last, SUMMARY)
        sums += load(summaries, below + first, SUMMARY) + load(summaries, below + last, SUMMARY)
        store(inputs, place * SUMMARY, sums >> 2)
    step = plane.steps[below + last]
    scalars = inputs[2 * SUMMARY :]
    scalars[0] = 4 * ONE  # a constant input, whose weights are the biases
    scalars[1] = fixed_log(step) - USUAL_LOG_STEP
    scalars[2] = (mean + plane.offset) >> 4
    scalars[3] = ONE * plane.weighting
    return step


@kernel
def find_changes(
    restorer: Restorer, stripe: Stripe, number: int, switches: np.ndarray, changes: np.ndarray
) -> None:
    """Add to `changes` what restoration makes of the stripe's plane `number`.

    The plane's margins must be filled. `changes` is int16 of the plane's shape, and is whole only
    in the areas whose place in `switches`, (rows, columns) bool, is on.
    """
    plane = plane_of(stripe, number)
    corners = scratch((_BATCH, 2), np.int64)
    batch = _Batch(
        scratch((_BATCH, SAMPLES), np.int16),
        scratch((_BATCH, _MOST_INPUTS), np.int16),
        scratch(_BATCH, np.int64),
    )
    rows, columns = plane.rows, plane.columns
    for first in range(0, rows + 1, _AREA_BLOCKS):  # a band's samples stay in the cache
        for phase in range(len(restorer.phases)):
            up, left = restorer.phases[phase, 0], restorer.phases[phase, 1]
            # Windows that start before their block need one more row or column to cover the plane.
            end, across = min(first + _AREA_BLOCKS, rows + (up > 0)), columns + (left > 0)
            row, column = first, 0
            while row < end:
                count = 0
                while count < _BATCH and row < end:
                    if _touches_switch(switches, row, column, up, left):
                        batch.steps[count] = gather_window(
                            plane, row, column, up, left, batch.windows[count], batch.inputs[count]
                        )
                        corners[count, 0] = MARGIN + row * SIDE - up
                        corners[count, 1] = MARGIN + column * SIDE - left
                        count += 1
                    row, column = (row, column + 1) if column + 1 < across else (row + 1, 0)
                _add_changes(restorer, phase, batch, corners[:count], changes)


@inline
def _add_changes(
    restorer: Restorer, phase: int, batch: _Batch, corners: np.ndarray, changes: np.ndarray
) -> None:
    """One layer at a time for all the windows, so that none waits for its own last result.

    `corners` is (windows, 2): where in `changes` each window of the batch starts.
    """
    coefficients = scratch((_BATCH, MOST_UNITS), np.int16)
    hidden, sums = scratch((_BATCH, MOST_UNITS), np.int16), scratch((_BATCH, WIDTH), np.int32)
    units, count = restorer.gate_biases.shape[1], len(corners)
    for strip in range(units // WIDTH):
        _batch_sums(restorer.analysis[phase, strip], batch.windows, count, sums)
        for item in range(count):
            found = rounded_shift(load(sums, item, WIDTH), _FILTER_BITS)
            store(coefficients, (item, strip * WIDTH), saturate(found))
            sizes = log_sizes(found, batch.steps[item] >> STEP_FRACTION_BITS)
            store(batch.inputs, (item, WINDOW_CONTEXT + strip * WIDTH), sizes)
    for strip in range(restorer.mixing.shape[1]):
        _batch_sums(restorer.mixing[phase, strip], batch.inputs, count, sums)
        for item in range(count):
            mixed = saturate(load(sums, item, WIDTH) >> 8)  # Q16 to Q8
            store(hidden, (item, strip * WIDTH), maximum(mixed, 0))
    for strip in range(units // WIDTH):
        _batch_sums(restorer.gates[phase, strip], hidden, count, sums)
        first = strip * WIDTH
        for item in range(count):
            gates = load(sums, item, WIDTH) >> 10  # Q20 to Q10
            gates += load(restorer.gate_biases, (phase, first), WIDTH)
            gated = convert(load(coefficients, (item, first), WIDTH), np.int32)
            gated *= clamp(gates, 0, 1 << _GATE_BITS)
            store(coefficients, (item, first), saturate(rounded_shift(gated, _GATE_BITS)))
    for half in range(2):
        _batch_sums(restorer.synthesis[phase, half], coefficients, count, sums)
        for item in range(count):
            part = saturate(rounded_shift(load(sums, item, WIDTH), _FILTER_BITS))
            _add_rows(changes, corners[item, 0] + 4 * half, corners[item, 1], part)


@inline
def _batch_sums(strip: np.ndarray, inputs: np.ndarray, count: int, sums: np.ndarray) -> None:
    """Fill `sums`, (_BATCH, WIDTH) int32. An odd `count` takes in one more row, never used."""
    for item in range(0, count, 2):
        one, other = twin_strip_sums(strip, inputs[item], inputs[item + 1], len(strip))
        store(sums, item, one)
        store(sums, item + 1, other)


@inline
def _touches_switch(switches: np.ndarray, row: int, column: int, up: int, left: int) -> bool:
    """Whether a window overlaps an area that is to be restored."""
    rows, columns = switches.shape
    top = min(max(row - (up > 0), 0) // _AREA_BLOCKS, rows - 1)
    first = min(max(column - (left > 0), 0) // _AREA_BLOCKS, columns - 1)
    bottom, last = min(row // _AREA_BLOCKS, rows - 1), min(column // _AREA_BLOCKS, columns - 1)
    return (
        switches[top, first]
        | switches[top, last]
        | switches[bottom, first]
        | switches[bottom, last]
    )


@inline
def _add_rows(changes: np.ndarray, y: int, x: int, rows: Vector) -> None:
    """Add 32 int16 values to four rows of a window."""
    store(changes, (y, x), load(changes, (y, x), SIDE) + take(rows, 0, 1, SIDE))
    store(changes, (y + 1, x), load(changes, (y + 1, x), SIDE) + take(rows, 8, 1, SIDE))
    store(changes, (y + 2, x), load(changes, (y + 2, x), SIDE) + take(rows, 16, 1, SIDE))
    store(changes, (y + 3, x), load(changes, (y + 3, x), SIDE) + take(rows, 24, 1, SIDE))


@kernel
def apply_changes(changes: np.ndarray, switches: np.ndarray, samples: np.ndarray) -> None:
    """Add what `find_changes` found to the int16 `samples`, in the areas that are switched on."""
    width = samples.shape[1] - 2 * MARGIN
    for y in range(len(samples) - 2 * MARGIN):
        for area in range(switches.shape[1]):
            if not switches[y // AREA, area]:
                continue
            for x in range(area * AREA, min((area + 1) * AREA, width), SIDE):
                place = MARGIN + y, MARGIN + x
                restored = add_saturating(load(samples, place, SIDE), load(changes, place, SIDE))
                store(samples, place, restored)
