"""A block's samples from its class and values. The encoder and the decoder both end with this."""

import numpy as np

from imgcomp.coders.mixture.context_model import Context, leave_summary
from imgcomp.coders.mixture.stripe import MARGIN, Plane
from imgcomp.coders.mixture.weights import (
    BORDER,
    PREDICTOR_BITS,
    SAMPLES,
    SIDE,
    STEP_SHAPE_BITS,
    SUMMARY,
    PlaneWeights,
)
from imgcomp.jit.decorators import inline
from imgcomp.jit.vectors import Vector, clamp, convert, load, saturate, splat, store, take
from imgcomp.primitives.fixed_point import double_strip_sums, rounded_shift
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
    context: Context,
) -> None:
    """Put the samples, class and summary of the block at (row, column) into `plane`.

    `values` are int32 numbers of steps, up to the last that was coded. The context's inputs
    start with the border, less its `mean`; the coefficients overwrite the rest, so that one matrix
    makes both the prediction and the residual.
    """
    (row, column), inputs = position, context.inputs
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
    sums = double_strip_sums(weights.synthesis[class_id, 0], inputs, pairs)
    share = convert(load(context.share, 0, SAMPLES), np.int32)
    samples = saturate(rounded_shift(sums, PREDICTOR_BITS) + mean + share)
    y, x = MARGIN + row * SIDE, MARGIN + column * SIDE
    samples = clamp(samples, -_SAMPLE_LIMIT, _SAMPLE_LIMIT)
    _store_rows(plane.samples, y, x, take(samples, 0, 1, 32))
    _store_rows(plane.samples, y + 4, x, take(samples, 32, 1, 32))


@inline
def _store_rows(samples: np.ndarray, y: int, x: int, rows: Vector) -> None:
    """Store 32 int16 values as four rows of a block."""
    store(samples, (y, x), take(rows, 0, 1, SIDE))
    store(samples, (y + 1, x), take(rows, 8, 1, SIDE))
    store(samples, (y + 2, x), take(rows, 16, 1, SIDE))
    store(samples, (y + 3, x), take(rows, 24, 1, SIDE))
