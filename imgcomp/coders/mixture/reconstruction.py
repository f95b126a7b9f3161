"""A block's samples from its class and values. The encoder and the decoder both end with this."""

import numpy as np

from imgcomp.coders.mixture.context_model import leave_summary
from imgcomp.coders.mixture.stripe import MARGIN, Plane
from imgcomp.coders.mixture.weights import (
    BORDER,
    PREDICTOR_BITS,
    SIDE,
    STEP_SHAPE_BITS,
    SUMMARY,
    PlaneWeights,
)
from imgcomp.jit.decorators import inline
from imgcomp.jit.vectors import Vector, clamp, convert, load, splat, store, take
from imgcomp.primitives.fixed_point import rounded_shift, strip_sums
from imgcomp.primitives.steps import STEP_FRACTION_BITS

_SAMPLE_LIMIT = 16383  # so that any difference of two samples fits an int16
# Coefficients count pairs of plane units, which keeps the largest within an int16.
_COEFFICIENT_SHIFT = STEP_FRACTION_BITS + STEP_SHAPE_BITS + 1


@inline
def reconstruct_block(
    weights: PlaneWeights,
    plane: Plane,
    position: tuple[int, int],
    class_id: int,
    values: np.ndarray,
    mean: int,
    inputs: np.ndarray,
) -> None:
    """Put the samples, class and summary of the block at (row, column) into `plane`.

    `values` are int32 numbers of steps, up to the last that was coded. `inputs` starts with the
    border, less its `mean`; the coefficients overwrite the rest, so that one matrix makes both the
    prediction and the residual.
    """
    row, column = position
    block = row * plane.columns + column
    step, summary_weights = plane.steps[block], weights.summary_weights[class_id]
    summary = splat(np.int32(0), SUMMARY)
    for index in range(len(values)):
        size = abs(values[index])
        scaled = rounded_shift(size * step * plane.step_shape[index], _COEFFICIENT_SHIFT)
        coefficient = min(scaled, 32767)
        inputs[BORDER + index] = -coefficient if values[index] < 0 else coefficient
        summary += convert(load(summary_weights, index, SUMMARY), np.int32) * size
    inputs[np.uint64(BORDER + len(values))] = 0  # inputs are taken in pairs
    plane.classes[block] = class_id
    leave_summary(plane, block, column, summary)
    pairs = (BORDER + len(values) + 1) >> 1
    for half in range(2):
        sums = strip_sums(weights.synthesis[class_id, half], inputs, pairs)
        y, x = MARGIN + row * SIDE + 4 * half, MARGIN + column * SIDE
        _store_rows(plane.samples, y, x, rounded_shift(sums, PREDICTOR_BITS) + mean)


@inline
def _store_rows(samples: np.ndarray, y: int, x: int, values: Vector) -> None:
    """Store 32 int32 values as four rows of a block."""
    rows = convert(clamp(values, -_SAMPLE_LIMIT, _SAMPLE_LIMIT), np.int16)
    store(samples, (y, x), take(rows, 0, 1, SIDE))
    store(samples, (y + 1, x), take(rows, 8, 1, SIDE))
    store(samples, (y + 2, x), take(rows, 16, 1, SIDE))
    store(samples, (y + 3, x), take(rows, 24, 1, SIDE))
