"""The law that stands in for the coder's tables in training, since it has gradients.

It is an equal mixture of two logistics around one mean. Their log scales lie either side of the
predicted one, by a spread that grows with the tail.
"""

import math

import numpy as np

from imgcomp.coders.jpeg.inference import STOP_CLASSES_PER_OCTAVE
from imgcomp.coders.jpeg.symbols import (
    MEAN_BITS,
    OFFSETS,
    RUN_STARTS,
    SCALES,
    SCALES_PER_OCTAVE,
    TAILS,
    UNIT_SCALE,
)
from imgcomp.coders.jpeg.weights import STOP_CLASSES
from imgcomp.jit.decorators import inline
from imgcomp.jit.vectors import (
    Vector,
    absolute,
    clamp,
    convert,
    multiply_add,
    reinterpret,
    where_less,
)
from imgcomp.primitives.rans import TOTAL

_SPREAD, _SPREAD_PER_TAIL = 0.6, 0.35  # in octaves
_HEAVIEST_TAIL = (TAILS - 1) / 2
_LOWEST, _HIGHEST = ((scale - UNIT_SCALE) / SCALES_PER_OCTAVE for scale in (0.5, SCALES - 0.5))
_LEAST_PROBABILITY = 1e-7
_LN2 = math.log(2)
_SERIES = tuple(_LN2**power / math.factorial(power) for power in range(6, -1, -1))


def initial_probabilities() -> np.ndarray:
    """(SCALES, TAILS, OFFSETS, SYMBOLS): the law, at the middle of each class."""
    scale, tail, offset = np.ogrid[:SCALES, :TAILS, :OFFSETS]
    mean = np.where(offset < 8, offset, 2 * offset - 23.5) / (1 << MEAN_BITS)
    edges = RUN_STARTS[scale] - 0.5 - mean[..., None]
    octaves = (scale + 0.5 - UNIT_SCALE) / SCALES_PER_OCTAVE
    spread = _SPREAD + _SPREAD_PER_TAIL * (tail - _HEAVIEST_TAIL)
    below = sum(
        (1 + np.tanh(edges / 2 ** (octaves + side * spread + 1)[..., None])) / 4 for side in (-1, 1)
    )
    inside = np.diff(below)
    return np.concatenate([inside, np.maximum(1 - inside.sum(-1, keepdims=True), 0)], axis=-1)


def stop_slots() -> np.ndarray:
    octaves = (np.arange(STOP_CLASSES) + 0.5 - STOP_CLASSES // 2) / STOP_CLASSES_PER_OCTAVE
    return np.rint(TOTAL / (1 + 2**octaves)).clip(1, TOTAL - 1).astype(np.int16)


@inline
def powers_of_two(exponents: Vector) -> Vector:
    limited = clamp(exponents, -60, 60)
    whole = convert(limited + 127.5, np.int32)
    fraction = limited - convert(whole - 127, np.float32)
    result = fraction * 0
    for term in _SERIES:
        result = multiply_add(result, fraction, fraction * 0 + term)
    return result * reinterpret(whole << 23, np.float32)


@inline
def _logistic(distance: Vector, octaves: Vector) -> tuple[Vector, Vector, Vector]:
    """The mass within half a step of `distance`, and its slopes by that and by `octaves`."""
    sharpness = powers_of_two(0 - octaves)
    near, far = (distance - 0.5) * sharpness, (distance + 0.5) * sharpness
    beyond_near = 1 / (1 + powers_of_two(near * (1 / _LN2)))
    beyond_far = 1 / (1 + powers_of_two(far * (1 / _LN2)))
    at_near, at_far = beyond_near * (1 - beyond_near), beyond_far * (1 - beyond_far)
    by_octaves = (at_near * near - at_far * far) * _LN2
    return beyond_near - beyond_far, (at_far - at_near) * sharpness, by_octaves


@inline
def likelihood(
    errors: Vector, octaves: Vector, tails: Vector
) -> tuple[Vector, Vector, Vector, Vector]:
    """The probabilities of errors, in steps, and the slopes of −ln of them by mean, scale, tail."""
    distance, middle = absolute(errors), clamp(octaves, _LOWEST, _HIGHEST)
    limited = clamp(tails, -_HEAVIEST_TAIL, _HEAVIEST_TAIL)
    spread = limited * _SPREAD_PER_TAIL + _SPREAD
    narrow, wide = _logistic(distance, middle - spread), _logistic(distance, middle + spread)
    probability = (narrow[0] + wide[0]) * 0.5 + _LEAST_PROBABILITY
    factor = -0.5 / probability
    by_distance = (narrow[1] + wide[1]) * factor
    by_tail = (wide[2] - narrow[2]) * factor * _SPREAD_PER_TAIL
    # Beyond its limits, a tail may only come back.
    by_tail = where_less((tails - limited) * by_tail, 0, 0, by_tail)
    by_mean = where_less(errors, 0, by_distance, 0 - by_distance)
    return probability, by_mean, (narrow[2] + wide[2]) * factor, by_tail
