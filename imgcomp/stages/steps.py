"""Quantiser steps. A file holds a step as a 12-bit code, 256 to the octave."""

import math

STEP_CODE_BITS = 12
CODES_PER_OCTAVE = 256
COARSEST_CODE = (1 << STEP_CODE_BITS) - 1
STEP_FRACTION_BITS = 4


def step_size(code: int) -> int:
    """The step in sixteenths of a plane unit, so in 256ths of an 8-bit grey level."""
    octave, mantissa = divmod(code, CODES_PER_OCTAVE)
    return (CODES_PER_OCTAVE + mantissa) << octave >> STEP_FRACTION_BITS


def step_code(levels: float) -> int:
    """The code of a step of about this many 8-bit grey levels."""
    mantissa, exponent = math.frexp(levels * 16)
    code = round((exponent - 1 + 2 * mantissa - 1) * CODES_PER_OCTAVE)
    return min(max(code, 0), COARSEST_CODE)
