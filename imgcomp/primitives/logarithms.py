"""A cheap base-2 logarithm: exact at powers of two, and a straight line between them."""

import numpy as np

from imgcomp.jit.decorators import inline
from imgcomp.jit.vectors import Vector, absolute, convert, maximum, reinterpret, splat, total

LOG_BITS = 6
_MANTISSA_BITS = 23
_EXPONENT_OF_ONE = 127


@inline
def fixed_logs(values: Vector) -> Vector:
    """Of int32 lanes from 1 to 2²⁴, in Q6. A float's bits hold just this, with no rounding."""
    bits = reinterpret(convert(values, np.float32), np.int32)
    return (bits >> (_MANTISSA_BITS - LOG_BITS)) - (_EXPONENT_OF_ONE << LOG_BITS)


@inline
def fixed_log(value: int) -> int:
    """`fixed_logs` of one number."""
    return total(fixed_logs(splat(np.int32(value), 1)))


@inline
def log_sizes(values: Vector, unit: int) -> Vector:
    """log₂(1 + |values| / unit) as int16 in Q6, for magnitudes up to 2²³."""
    return convert(fixed_logs(absolute(values) + unit) - fixed_log(unit), np.int16)


@inline
def rough_logs(values: Vector) -> Vector:
    """Of positive float32 lanes, for the encoder's estimates."""
    bits = reinterpret(values, np.int32) - (_EXPONENT_OF_ONE << _MANTISSA_BITS)
    return convert(bits, np.float32) * (1 / (1 << _MANTISSA_BITS))


@inline
def fixed_powers(logs: Vector) -> Vector:
    """The inverse of `fixed_logs`, rounded down, for int32 lanes up to 30 in Q6."""
    bits = maximum(logs, -1) + (_EXPONENT_OF_ONE << LOG_BITS) << _MANTISSA_BITS - LOG_BITS
    return convert(reinterpret(bits, np.float32), np.int32)
