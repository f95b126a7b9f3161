"""Aim each block a little off its source, at what would also predict the later blocks better.

A block is chosen for its own cost alone, though its edges are the borders of others. After one pass
the slope of their cost against those edges is known, and the next pass moves its target down it.
"""

import numpy as np

from imgcomp.coders.mixture.border import load_block
from imgcomp.coders.mixture.restoration import find_changes, repeat_edges
from imgcomp.coders.mixture.stripe import MARGIN, Stripe, plane_of
from imgcomp.coders.mixture.weights import (
    BORDER,
    PREDICTOR_BITS,
    SAMPLES,
    SIDE,
    PlaneWeights,
    Restorer,
)
from imgcomp.jit.decorators import inline, kernel
from imgcomp.jit.vectors import (
    Vector,
    convert,
    load,
    multiply_add,
    scratch,
    take,
    total,
)
from imgcomp.primitives.steps import STEP_FRACTION_BITS

_PULL = 0.27  # the shift for each unit of slope
_FARTHEST = 0.5  # steps
_PASSED_ON = 0.8  # of a block's own slope, to the blocks that it is predicted from
_STAYS_ZERO = 0.6  # how surely a zero among levels is still one in the next pass
_LEVEL_SLOPE = 0.65  # squared steps: a level's bits cost about this much times its logarithm
_ABOVE = [(y, x) for y in (-2, -1) for x in range(2 * SIDE)]
_PLACES = np.array(_ABOVE + [(y, x) for y in range(-2, SIDE) for x in (-2, -1)])
_IN_MEAN = np.array([(y == -1 and 0 <= x < SIDE) or (x == -1 and y >= 0) for y, x in _PLACES]) / 16


def shifts_for(
    weights: PlaneWeights, stripe: Stripe, number: int, source: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Float32 plane units, for the blocks of plane `number` of a stripe that was just coded.

    `source` is its int16 plane, and `values` is (blocks, SAMPLES) int16, as recorded.
    """
    slopes = np.zeros(stripe.samples.shape[1:], np.float32)
    _find_slopes(weights.synthesis, stripe, number, source, values, slopes)
    farthest = _FARTHEST * int(stripe.steps[number, :-1].min()) / (1 << STEP_FRACTION_BITS)
    return (slopes[MARGIN:-MARGIN, MARGIN:-MARGIN] * -_PULL).clip(-farthest, farthest)


def restoration_of(restorers: tuple[Restorer, ...], stripe: Stripe) -> np.ndarray:
    """What it would add to each plane of a stripe that was just coded, and had no neighbours."""
    changes, everywhere = np.zeros_like(stripe.samples), np.ones((1, 1), bool)
    for number, samples in enumerate(stripe.samples):
        repeat_edges(samples, True, True)
        find_changes(restorers[number > 0], stripe, number, everywhere, changes[number])
    return changes[:, MARGIN:-MARGIN, MARGIN:-MARGIN]


@kernel
def _find_slopes(
    synthesis: np.ndarray,
    stripe: Stripe,
    number: int,
    source: np.ndarray,
    values: np.ndarray,
    slopes: np.ndarray,
) -> None:
    """Add to the float32 `slopes`, a plane with margins, from the last block to the first.

    A component without a level follows the prediction, so its error moves with the border. One
    with a level stays at its source, so only its bits do.
    """
    plane = plane_of(stripe, number)
    for block in range(plane.rows * plane.columns - 1, -1, -1):
        y, x = block // plane.columns * SIDE, block % plane.columns * SIDE
        matrix, step = synthesis[plane.classes[block], 0], plane.steps[block] / 16
        errors = load_block(plane.samples, MARGIN + y, MARGIN + x) - load_block(source, y, x)
        own = load_block(slopes, MARGIN + y, MARGIN + x) * _PASSED_ON
        own += convert(errors, np.float32) * 2
        length = SAMPLES
        while length and values[block, length - 1] == 0:
            length -= 1
        slope = own
        for index in range(length):
            component, value = _row(matrix, BORDER + index) * 0.5, values[block, index]
            change = total(component * own) * (-1 if value else _STAYS_ZERO - 1)
            change -= _LEVEL_SLOPE * step * value / (value * value + 1)
            slope = multiply_add(component, change, slope)
        by_border, through_mean = scratch(BORDER, np.float32), total(slope)
        for index in range(BORDER):
            by_border[index] = total(_row(matrix, index) * slope)
            through_mean -= by_border[index]
        for index in range(BORDER):
            place = MARGIN + y + _PLACES[index, 0], MARGIN + x + _PLACES[index, 1]
            slopes[place] += by_border[index] + through_mean * _IN_MEAN[index]


@inline
def _row(matrix: np.ndarray, index: int) -> Vector:
    """The SAMPLES float32 weights of one input, from a class's packed Q9 `synthesis`."""
    both = load(matrix, index >> 1, 128)
    weights = take(both, 1, 2, SAMPLES) if index & 1 else take(both, 0, 2, SAMPLES)
    return convert(weights, np.float32) * (1 / (1 << PREDICTOR_BITS))
