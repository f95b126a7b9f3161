"""Restoration: a small autoencoder that estimates the coding error, over overlapping windows.

Each 8×8 window is analysed into a few coefficients. A network turns their sizes, and what was
coded in the blocks under the window, into a gate for each. The gated coefficients are synthesised
and added to the plane. Windows at each offset from the block grid have weights of their own.
"""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.mixture.canvas import MARGIN, Canvas
from imgcomp.coders.mixture.layer import AREA
from imgcomp.coders.mixture.weights import MOST_UNITS, SAMPLES, SIDE, SUMMARY
from imgcomp.formats.model import Model
from imgcomp.jit.decorators import inline, kernel
from imgcomp.jit.vectors import (
    Vector,
    add_saturating,
    clamp,
    convert,
    join,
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
from imgcomp.primitives.fixed_point import WIDTH, packed, rounded_shift, twin_strip_sums
from imgcomp.primitives.logarithms import fixed_log, log_sizes
from imgcomp.primitives.steps import STEP_FRACTION_BITS

SIDE_INPUTS = 2 * SUMMARY + 4
MOST_PHASES = 16
GATE_BITS = 10
_LEAST_GAIN = 0.03  # of the squared error; up to here, giving it up costs almost no bytes
_AREA_BLOCKS = AREA // SIDE
_USUAL_LOG_STEP = 11 << 6
_BATCH = 16
_MOST_INPUTS = MOST_UNITS + 2 * WIDTH


class Restorer(NamedTuple):
    """Matrices are packed, and indexed by phase first."""

    phases: np.ndarray  # (phases, 2): how far up and left of a block its window starts, 0 to 7
    analysis: np.ndarray  # SAMPLES → units, Q10
    mixing: np.ndarray  # SIDE_INPUTS + units → hidden, Q10
    gates: np.ndarray  # hidden → units, Q12
    gate_biases: np.ndarray  # (phases, units) int32, Q10
    synthesis: np.ndarray  # units → SAMPLES, Q10


class Scene(NamedTuple):
    """A plane of a stripe, with its margins filled."""

    samples: np.ndarray
    summaries: np.ndarray  # (rows, columns, SUMMARY)
    lead_summaries: np.ndarray
    steps: np.ndarray  # (rows, columns)
    offset: int
    tilt: int


class _Batch(NamedTuple):
    windows: np.ndarray  # (_BATCH, SAMPLES) int16, in plane units less their mean
    inputs: np.ndarray  # (_BATCH, _MOST_INPUTS) int16: SIDE_INPUTS, then Q6 logarithms of sizes
    steps: np.ndarray  # (_BATCH,), with STEP_FRACTION_BITS


def read_restorer(model: Model, name: str) -> Restorer:
    phases = model.array(f"{name}_phases", np.uint8, None, 2).astype(np.int64)
    model.require(0 < len(phases) <= MOST_PHASES and phases.max() < SIDE, f"{name}_phases")
    analysis = model.array(f"{name}_analysis", np.int16, len(phases), SAMPLES, None)
    units = analysis.shape[2]
    gates = model.array(f"{name}_gates", np.int16, len(phases), None, units)
    hidden = gates.shape[1]
    model.require(all(0 < n <= MOST_UNITS and n % WIDTH == 0 for n in (units, hidden)), name)
    return Restorer(
        phases,
        packed(analysis),
        packed(model.array(f"{name}_mixing", np.int16, len(phases), SIDE_INPUTS + units, hidden)),
        packed(gates),
        model.array(f"{name}_gate_biases", np.int16, len(phases), units).astype(np.int32),
        packed(model.array(f"{name}_synthesis", np.int16, len(phases), units, SAMPLES)),
    )


@kernel
def repeat_edges(samples: np.ndarray, is_top: bool, is_bottom: bool) -> None:
    """Fill the margins at the sides, and those above and below that have no neighbour."""
    height, width = samples.shape
    for y in range(height):
        row = max(y, MARGIN) if is_top else y
        row = min(row, height - MARGIN - 1) if is_bottom else row
        for x in range(MARGIN, width - MARGIN if row != y else 0, SIDE):
            store(samples, (y, x), load(samples, (row, x), SIDE))
        store(samples, (y, 0), splat(samples[row, MARGIN], MARGIN))
        store(samples, (y, width - MARGIN), splat(samples[row, width - MARGIN - 1], MARGIN))


def scene_of(canvases: list[Canvas], place: int, offset: int, tilt: int) -> Scene:
    canvas = canvases[place]
    grid = [(length - 2 * MARGIN) // SIDE for length in canvas.samples.shape]
    summaries, lead = (c.summaries[:-1].reshape(*grid, SUMMARY) for c in (canvas, canvases[0]))
    return Scene(canvas.samples, summaries, lead, canvas.steps[:-1].reshape(grid), offset, tilt)


def restore(
    restorer: Restorer, scene: Scene, switches: np.ndarray, source: np.ndarray | None = None
) -> None:
    """Restore, in place, the areas whose switch is on.

    The encoder gives the `source`, and areas that gain too little to be worth the decoder's time
    are switched off first.
    """
    changes = np.zeros(scene.samples.shape, np.int16)
    find_changes(restorer, scene, switches, changes)
    if source is not None:
        _switch_off_idle(source, scene.samples, changes, switches)
    apply_changes(changes, switches, scene.samples)


@inline
def gather_window(
    scene: Scene, row: int, column: int, up: int, left: int, window: np.ndarray, inputs: np.ndarray
) -> int:
    """Put the window, less its mean, in `window`, fill inputs[:SIDE_INPUTS], return the step."""
    y, x, samples = MARGIN + row * SIDE - up, MARGIN + column * SIDE - left, scene.samples
    upper = join(_two_rows(samples, y, x), _two_rows(samples, y + 2, x))
    whole = join(upper, join(_two_rows(samples, y + 4, x), _two_rows(samples, y + 6, x)))
    mean = (total(pair_products(whole, splat(np.int16(1), SAMPLES))) + 32) >> 6
    store(window, 0, whole - mean)
    rows, columns = scene.steps.shape
    top, bottom = max(row - (up > 0), 0), min(row, rows - 1)
    first, last = max(column - (left > 0), 0), min(column, columns - 1)
    top, first = min(top, bottom), min(first, last)
    for place, summaries in enumerate((scene.summaries, scene.lead_summaries)):
        sums = load(summaries, (top, first), SUMMARY) + load(summaries, (top, last), SUMMARY)
        sums += load(summaries, (bottom, first), SUMMARY) + load(summaries, (bottom, last), SUMMARY)
        store(inputs, place * SUMMARY, sums >> 2)
    step = scene.steps[bottom, last]
    scalars = inputs[2 * SUMMARY :]
    scalars[0], scalars[1] = 256, fixed_log(step) - _USUAL_LOG_STEP
    scalars[2], scalars[3] = (mean + scene.offset) >> 4, 64 * scene.tilt
    return step


@inline
def _two_rows(samples: np.ndarray, y: int, x: int) -> Vector:
    return join(load(samples, (y, x), SIDE), load(samples, (y + 1, x), SIDE))


@kernel
def find_changes(
    restorer: Restorer, scene: Scene, switches: np.ndarray, changes: np.ndarray
) -> None:
    corners = scratch((_BATCH, 2), np.int64)
    batch = _Batch(
        scratch((_BATCH, SAMPLES), np.int16),
        scratch((_BATCH, _MOST_INPUTS), np.int16),
        scratch(_BATCH, np.int64),
    )
    rows, columns = scene.steps.shape
    for first in range(0, rows + 1, _AREA_BLOCKS):  # a band's samples stay in the cache
        for phase in range(len(restorer.phases)):
            up, left = restorer.phases[phase, 0], restorer.phases[phase, 1]
            end, across = min(first + _AREA_BLOCKS, rows + (up > 0)), columns + (left > 0)
            row, column = first, 0
            while row < end:
                count = 0
                while count < _BATCH and row < end:
                    if _touches_switch(switches, row, column, up, left):
                        batch.steps[count] = gather_window(
                            scene, row, column, up, left, batch.windows[count], batch.inputs[count]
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
    """One layer at a time for all the windows, so that none waits for its own last result."""
    coefficients = scratch((_BATCH, MOST_UNITS), np.int16)
    hidden, sums = scratch((_BATCH, MOST_UNITS), np.int16), scratch((_BATCH, WIDTH), np.int32)
    units, count = restorer.gate_biases.shape[1], len(corners)
    for strip in range(units // WIDTH):
        _batch_sums(restorer.analysis[phase, strip], batch.windows, count, sums)
        for item in range(count):
            found = rounded_shift(load(sums, item, WIDTH), 10)
            store(coefficients, (item, strip * WIDTH), saturate(found))
            sizes = log_sizes(found, batch.steps[item] >> STEP_FRACTION_BITS)
            store(batch.inputs, (item, SIDE_INPUTS + strip * WIDTH), sizes)
    for strip in range(restorer.mixing.shape[1]):
        _batch_sums(restorer.mixing[phase, strip], batch.inputs, count, sums)
        for item in range(count):
            store(hidden, (item, strip * WIDTH), maximum(saturate(load(sums, item, WIDTH) >> 8), 0))
    for strip in range(units // WIDTH):
        _batch_sums(restorer.gates[phase, strip], hidden, count, sums)
        first = strip * WIDTH
        for item in range(count):
            gates = load(sums, item, WIDTH) >> 10
            gates += load(restorer.gate_biases, (phase, first), WIDTH)
            gated = convert(load(coefficients, (item, first), WIDTH), np.int32)
            gated *= clamp(gates, 0, 1 << GATE_BITS)
            store(coefficients, (item, first), saturate(rounded_shift(gated, GATE_BITS)))
    for half in range(2):
        _batch_sums(restorer.synthesis[phase, half], coefficients, count, sums)
        for item in range(count):
            part = saturate(rounded_shift(load(sums, item, WIDTH), 10))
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
    store(changes, (y, x), load(changes, (y, x), SIDE) + take(rows, 0, 1, SIDE))
    store(changes, (y + 1, x), load(changes, (y + 1, x), SIDE) + take(rows, 8, 1, SIDE))
    store(changes, (y + 2, x), load(changes, (y + 2, x), SIDE) + take(rows, 16, 1, SIDE))
    store(changes, (y + 3, x), load(changes, (y + 3, x), SIDE) + take(rows, 24, 1, SIDE))


@kernel
def _switch_off_idle(
    source: np.ndarray, samples: np.ndarray, changes: np.ndarray, switches: np.ndarray
) -> None:
    height, width = samples.shape[0] - 2 * MARGIN, samples.shape[1] - 2 * MARGIN
    for row in range(switches.shape[0]):
        for area in range(switches.shape[1]):
            before = after = splat(np.float32(0), SIDE)
            for y in range(row * AREA, min((row + 1) * AREA, height)):
                for x in range(area * AREA, min((area + 1) * AREA, width), SIDE):
                    place = MARGIN + y, MARGIN + x
                    error = load(samples, place, SIDE) - load(source, (y, x), SIDE)
                    left = convert(error, np.float32)
                    changed = left + convert(load(changes, place, SIDE), np.float32)
                    before, after = before + left * left, after + changed * changed
            switches[row, area] &= total(after) < (1 - _LEAST_GAIN) * total(before)


@kernel
def apply_changes(changes: np.ndarray, switches: np.ndarray, samples: np.ndarray) -> None:
    width = samples.shape[1] - 2 * MARGIN
    for y in range(len(samples) - 2 * MARGIN):
        for area in range(switches.shape[1]):
            end = min((area + 1) * AREA, width) if switches[y // AREA, area] else 0
            for x in range(area * AREA, end, SIDE):
                place = MARGIN + y, MARGIN + x
                restored = add_saturating(load(samples, place, SIDE), load(changes, place, SIDE))
                store(samples, place, restored)
