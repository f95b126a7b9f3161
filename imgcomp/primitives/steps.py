"""Quantiser steps. A file holds a step as a 12-bit code, 256 to the octave."""

import math
from functools import lru_cache

STEP_CODE_BITS = 12
CODES_PER_OCTAVE = 256
COARSEST_CODE = (1 << STEP_CODE_BITS) - 1
STEP_FRACTION_BITS = 4
DB_PER_OCTAVE = 4.3  # of the step, on photographs
DB_PER_QUALITY = 0.2
_LEVEL = 256  # an 8-bit grey level, in the units of `step_size`
_FLATTENING = 0.06  # at coarse steps, where few levels are left, an octave costs fewer dB
_DEEP_STEP = 0.42  # deep images are kept for their fine detail, so a quality means more there


def step_size(code: int) -> int:
    """The step in sixteenths of a plane unit, so in 256ths of an 8-bit grey level."""
    octave, mantissa = divmod(code, CODES_PER_OCTAVE)
    return (CODES_PER_OCTAVE + mantissa) << octave >> STEP_FRACTION_BITS


def step_code(levels: float) -> int:
    """The code of a step of about this many 8-bit grey levels."""
    mantissa, exponent = math.frexp(levels * 16)
    code = round((exponent - 1 + 2 * mantissa - 1) * CODES_PER_OCTAVE)
    return min(max(code, 0), COARSEST_CODE)


@lru_cache(64)
def code_for_quality(quality: float, step_at_50: float, is_deep: bool) -> int:
    """About 26 + 0.2 × quality dB on photographs, for data that fills its range."""
    octaves = (50 - min(max(quality, -100), 300)) * DB_PER_QUALITY / DB_PER_OCTAVE
    octaves += _FLATTENING * max(octaves, 0) ** 2
    return step_code(step_at_50 * (_DEEP_STEP if is_deep else 1) * 2**octaves)


def scaled_code(code: int, spread: float) -> int:
    """The code that stands for this one in data that uses this share of its range."""
    return code if spread == 1 else step_code(step_size(code) * spread / _LEVEL)
