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
from imgcomp.jit.vectors import Vector, convert, load, scratch, splat, store, total
from imgcomp.options import EncodeOptions
from imgcomp.primitives.steps import STEP_FRACTION_BITS

# A block's root mean square error, in steps. Sound coding leaves about a half in a busy block.
ERROR_LIMIT = 1.25
PERCEPTUAL_ERROR_LIMIT = 2.0  # its later components have steps up to 1.8 times as large
LAYERS_ALLOWANCE = 1.6  # times the limit, for a picture that is halved or corrected
_ROUNDING = 8  # plane units that count towards a step: fixed point errs this much at any step
_AREA_BLOCKS = AREA // SIDE


def error_limit(options: EncodeOptions) -> float:
    return PERCEPTUAL_ERROR_LIMIT if options.tune == "perceptual" else ERROR_LIMIT


def step_with_rounding(step: int) -> float:
    """A Q4 step in plane units, as the limits count it."""
    return step / (1 << STEP_FRACTION_BITS) + _ROUNDING


@inline
def block_error(errors: Vector, step: int) -> float:
    """The root mean square of a block's int16 `errors`, in units of its Q4 `step`."""
    floats = convert(errors, np.float32)
    return _in_steps(floats * floats, step)


def block_errors(errors: np.ndarray, step: int) -> np.ndarray:
    """Each `block_error` in (planes, height, width) int16 `errors` of whole blocks."""
    planes, height, width = errors.shape
    found = np.empty((planes, height // SIDE, width // SIDE), np.float32)
    _find_block_errors(errors, step, found)
    return found


@kernel
def _find_block_errors(errors: np.ndarray, step: int, found: np.ndarray) -> None:
    """The kernel of `block_errors`."""
    for number in range(len(found)):
        for row in range(found.shape[1]):
            for column in range(found.shape[2]):
                block = load_block(errors[number], row * SIDE, column * SIDE)
                found[number, row, column] = block_error(block, step)


@kernel
def set_switches(
    source: np.ndarray,
    limit: float,
    least_gain: float,
    stripe: Stripe,
    number: int,
    changes: np.ndarray,
    switches: np.ndarray,
) -> None:
    """Switch restoration off where it would leave a block past the `limit`, or remove less than
    `least_gain` of the squared error.

    `source` is the stripe's int16 planes, without margins. `changes` is what restoration would add
    to plane `number`, with margins, and `switches` is (rows, columns) bool, one for each area.
    """
    plane, wanted = plane_of(stripe, number), source[number]
    height, zeros = plane.rows * SIDE, splat(np.float32(0), SIDE)
    squares = scratch((_AREA_BLOCKS, SIDE), np.float32)  # so far, of each block in a row of blocks
    for row in range(switches.shape[0]):
        for area in range(switches.shape[1]):
            first, end = area * _AREA_BLOCKS, min((area + 1) * _AREA_BLOCKS, plane.columns)
            before, after, worst = zeros, zeros, 0.0
            for y in range(row * AREA, min((row + 1) * AREA, height)):
                for column in range(first, end):
                    x = column * SIDE
                    place = MARGIN + y, MARGIN + x
                    error = load(plane.samples, place, SIDE) - load(wanted, (y, x), SIDE)
                    old = convert(error, np.float32)
                    new = old + convert(load(changes, place, SIDE), np.float32)
                    before, after = before + old * old, after + new * new
                    so_far = load(squares, column - first, SIDE) if y % SIDE else zeros
                    store(squares, column - first, so_far + new * new)
                if y % SIDE == SIDE - 1:
                    for column in range(first, end):
                        step = plane.steps[y // SIDE * plane.columns + column]
                        worst = max(worst, _in_steps(load(squares, column - first, SIDE), step))
            gains = total(after) < (1 - least_gain) * total(before)
            switches[row, area] &= gains and worst <= limit


@inline
def _in_steps(squares: Vector, step: int) -> float:
    """`block_error`, from float32 lanes that add up to the block's squared error."""
    unit = np.float32(step / (1 << STEP_FRACTION_BITS) + _ROUNDING)
    return np.sqrt(total(squares) * np.float32(1 / SAMPLES)) / unit
