"""One plane of a stripe as it is decoded, and the border that a block is predicted from."""

import math
from typing import NamedTuple

import numpy as np

from imgcomp.coders.mixture.weights import BLOCK_INPUTS, BORDER, SIDE, SUMMARY
from imgcomp.jit.decorators import inline
from imgcomp.jit.vectors import (
    Vector,
    clamp,
    convert,
    join,
    load,
    splat,
    store,
    take,
    total,
)

MARGIN = 8  # around the samples, on every side
SAMPLE_LIMIT = 16383  # so that any difference of two samples fits an int16
_ABOVE = 16
_LEFT_START = 2 * _ABOVE


class Canvas(NamedTuple):
    """Arrays by block have a last, empty row that stands in for missing neighbours."""

    samples: np.ndarray  # (rows, columns) int16, with the margins
    summaries: np.ndarray  # (blocks + 1, SUMMARY) int16, Q6: logarithms of what was coded
    classes: np.ndarray  # (blocks + 1,) int16
    steps: np.ndarray  # (blocks + 1,) int32


class Surroundings(NamedTuple):
    """What a plane's contexts know beyond the plane itself."""

    lead: np.ndarray  # the lead plane's summaries
    previous: np.ndarray  # those of the follower before, or zeros
    regions: np.ndarray  # (columns, SUMMARY) int16: fading averages of the summaries so far
    step_shape: np.ndarray  # (SAMPLES,) int32, Q6: each component's share of the step
    place: int  # 0 for the lead, then 1 and 2
    offset: int  # of the plane's zero from mid-grey
    tilt: int
    is_correction: int
    scale_bits: int


class Stripe(NamedTuple):
    canvases: list[Canvas]
    planes: np.ndarray  # the same memory from the first sample on, so the margins come after
    height: int
    width: int


def new_stripe(planes: int, rows: int, columns: int, classes: int) -> Stripe:
    """For this many blocks. The planes share their classes."""
    shape = planes, rows * SIDE + 2 * MARGIN, columns * SIDE + 2 * MARGIN
    origin = MARGIN * shape[2] + MARGIN
    memory = np.empty(math.prod(shape) + origin, np.int16)
    samples = memory[:-origin].reshape(shape)
    summaries = np.zeros((planes, rows * columns + 1, SUMMARY), np.int16)
    chosen = np.full(rows * columns + 1, classes, np.int16)
    steps = np.empty((planes, rows * columns + 1), np.int32)
    canvases = [Canvas(samples[p], summaries[p], chosen, steps[p]) for p in range(planes)]
    return Stripe(canvases, memory[origin:].reshape(shape), rows * SIDE, columns * SIDE)


def interior(canvas: Canvas) -> np.ndarray:
    return canvas.samples[MARGIN:-MARGIN, MARGIN:-MARGIN]


@inline
def gather_border(samples: np.ndarray, row: int, column: int, inputs: np.ndarray) -> int:
    """Put the border, less its mean, in inputs[:BORDER], and return the mean.

    The border is two rows of 16 above, then two columns to the left from two rows up. Where it
    lies outside the stripe it repeats the nearest decoded sample, or is zero for the first block.
    """
    y, x = MARGIN + row * SIDE, MARGIN + column * SIDE
    if row == 0:
        nearest = samples[y, x - 1] if column else np.int16(0)
        for above in range(y - 2, y):
            store(samples, (above, x - 2), splat(nearest, 2))
            store(samples, (above, x), splat(nearest, _ABOVE))
    elif x + SIDE + MARGIN == samples.shape[1]:
        for above in range(y - 2, y):
            store(samples, (above, x + SIDE), splat(samples[above, x + SIDE - 1], SIDE))
    if column == 0:
        for beside in range(y - 2, y + SIDE):
            store(samples, (beside, x - 2), splat(samples[min(beside, y - 1), x], 2))
    corner = join(load(samples, (y - 2, x - 2), 2), load(samples, (y - 1, x - 2), 2))
    left = join(_left_pairs(samples, y, x), _left_pairs(samples, y + 4, x))
    touching = convert(take(left, 1, 2, SIDE), np.int32)
    mean = (total(touching + convert(load(samples, (y - 1, x), SIDE), np.int32)) + 8) >> 4
    store(inputs, 0, load(samples, (y - 2, x), _ABOVE) - mean)
    store(inputs, _ABOVE, load(samples, (y - 1, x), _ABOVE) - mean)
    store(inputs, _LEFT_START, corner - mean)
    store(inputs, _LEFT_START + 4, left - mean)
    return mean


@inline
def gather_block(source: np.ndarray, row: int, column: int, mean: int, inputs: np.ndarray) -> None:
    """Put the source's block, less `mean`, in inputs[BORDER:BLOCK_INPUTS]."""
    for place in range(BORDER, BLOCK_INPUTS, SIDE):
        line = load(source, (row * SIDE + (place - BORDER) // SIDE, column * SIDE), SIDE)
        store(inputs, place, line - mean)


@inline
def blank_padding(inputs: np.ndarray, rows: int, columns: int) -> None:
    """Zero the block's inputs past this many rows and columns."""
    for place in range(BLOCK_INPUTS - BORDER):
        if place // SIDE >= rows or place % SIDE >= columns:
            inputs[BORDER + place] = 0


@inline
def paint_half(samples: np.ndarray, y: int, x: int, values: Vector) -> None:
    """Store 32 int32 values as four rows of a block."""
    rows = convert(clamp(values, -SAMPLE_LIMIT, SAMPLE_LIMIT), np.int16)
    store(samples, (y, x), take(rows, 0, 1, SIDE))
    store(samples, (y + 1, x), take(rows, 8, 1, SIDE))
    store(samples, (y + 2, x), take(rows, 16, 1, SIDE))
    store(samples, (y + 3, x), take(rows, 24, 1, SIDE))


@inline
def _left_pairs(samples: np.ndarray, y: int, x: int) -> Vector:
    upper = join(load(samples, (y, x - 2), 2), load(samples, (y + 1, x - 2), 2))
    return join(upper, join(load(samples, (y + 2, x - 2), 2), load(samples, (y + 3, x - 2), 2)))
