"""How wrong a block may come out, and the checks that hold every stage to that.

The encoder chooses by estimates, which suppose that a model is sound: that its bases are
orthonormal, that no sum overflows, that its restoration helps. A model need not be, so what the
decoder will really make is measured too, against a limit that depends on the step alone.
"""

import numpy as np

from imgcomp.coders.mixture.border import load_block
from imgcomp.coders.mixture.header import AREA
from imgcomp.coders.mixture.stripe import MARGIN, Stripe, plane_of
from imgcomp.coders.mixture.weights import SAMPLES, SIDE
from imgcomp.jit.decorators import inline, kernel
from imgcomp.jit.vectors import Vector, convert, load, splat, total
from imgcomp.primitives.steps import STEP_FRACTION_BITS

# A block's root mean square error, in steps. Sound coding leaves about a half in a busy block.
ERROR_LIMIT = 1.25
PERCEPTUAL_ERROR_LIMIT = 2.0  # its later components have steps up to 1.8 times as large
LAYERS_ALLOWANCE = 1.6  # times the limit, for a picture that is halved or corrected
_ROUNDING = 8  # plane units that count towards a step: fixed point errs this much at any step
_LEAST_GAIN = 0.03  # of the squared error; up to here, not restoring costs almost no bytes


@inline
def block_error(errors: Vector, step: int) -> float:
    """The root mean square of a block's int16 `errors`, in units of its Q4 `step`."""
    floats = convert(errors, np.float32)
    unit = step / (1 << STEP_FRACTION_BITS) + _ROUNDING
    return np.sqrt(total(floats * floats) / SAMPLES) / unit


@kernel
def worst_block_error(errors: np.ndarray, step: int) -> float:
    """The largest `block_error` in (planes, height, width) int16 `errors` of whole blocks."""
    worst = 0.0
    for number in range(len(errors)):
        for y in range(0, errors.shape[1], SIDE):
            for x in range(0, errors.shape[2], SIDE):
                worst = max(worst, block_error(load_block(errors[number], y, x), step))
    return worst


@kernel
def set_switches(
    source: np.ndarray,
    limit: float,
    stripe: Stripe,
    number: int,
    changes: np.ndarray,
    switches: np.ndarray,
) -> None:
    """Switch restoration off where it gains little, or would leave a block past the `limit`.

    `source` is the stripe's int16 planes, without margins. `changes` is what restoration would add
    to plane `number`, with margins, and `switches` is (rows, columns) bool, one for each area.
    """
    plane, wanted = plane_of(stripe, number), source[number]
    height, width = plane.rows * SIDE, plane.columns * SIDE
    for row in range(switches.shape[0]):
        for area in range(switches.shape[1]):
            top, bottom = row * AREA, min((row + 1) * AREA, height)
            left, right = area * AREA, min((area + 1) * AREA, width)
            before = after = splat(np.float32(0), SIDE)
            for y in range(top, bottom):
                for x in range(left, right, SIDE):
                    place = MARGIN + y, MARGIN + x
                    error = load(plane.samples, place, SIDE) - load(wanted, (y, x), SIDE)
                    old = convert(error, np.float32)
                    new = old + convert(load(changes, place, SIDE), np.float32)
                    before, after = before + old * old, after + new * new
            if total(after) >= (1 - _LEAST_GAIN) * total(before):
                switches[row, area] = False
                continue
            for y in range(top, bottom, SIDE):
                for x in range(left, right, SIDE):
                    error = load_block(plane.samples, MARGIN + y, MARGIN + x)
                    error += load_block(changes, MARGIN + y, MARGIN + x) - load_block(wanted, y, x)
                    step = plane.steps[y // SIDE * plane.columns + x // SIDE]
                    if block_error(error, step) > limit:
                        switches[row, area] = False
