"""Find the steps of a JPEG's quantisers, from the coefficients of its decoded blocks."""

import math

import numpy as np

from imgcomp.jit.decorators import as_int, kernel
from imgcomp.jit.vectors import scratch

_LARGEST_STEP = 255
_BINS = 1100  # 8-bit samples give no larger coefficient
_NOISE = 0.7  # the deviation that rounding the samples leaves in a coefficient
_LAGRANGIAN = 1.2  # the squared error that a bit is worth
_LEVEL_BITS = np.append(0, 4 + np.log2(np.arange(1, _BINS + 1)))
_STRAY = -4.0  # nats: the most that one coefficient counts against a step


def find_steps(coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A step for each column of float32 `coefficients`, and the evidence for it in nats.

    The best step by rate and distortion is the JPEG's own, since that one leaves almost no error.
    A frequency with nothing but noise gets the largest step of those before it.
    """
    steps, evidence = np.zeros(coefficients.shape[1], np.uint16), np.zeros(coefficients.shape[1])
    _find_steps(coefficients, steps, evidence)
    return np.where(steps, steps, np.maximum.accumulate(steps).clip(1)), evidence


@kernel
def _find_steps(coefficients: np.ndarray, steps: np.ndarray, evidence: np.ndarray) -> None:
    """Leaves a step at 0 where it is best to code nothing."""
    counts, values = scratch(_BINS, np.int64), scratch(_BINS, np.int64)
    for index in range(len(steps)):
        counts[:] = 0
        for block in range(len(coefficients)):
            counts[min(as_int(abs(coefficients[block, index]) + 0.5), _BINS - 1)] += 1
        least, seen = 0.0, 0
        for value in range(1, _BINS):
            values[seen] = value
            seen += counts[value] > 0
            least += counts[value] * value * value
        for step in range(1, min(values[seen - 1], _LARGEST_STEP) + 1 if seen else 0):
            cost = found = 0.0
            reciprocal, surprise = 1 / step, math.log(step / (_NOISE * math.sqrt(2 * math.pi)))
            for value in values[:seen]:
                level = as_int(value * reciprocal + 0.4)
                square = (value - level * step) ** 2
                cost += counts[value] * (square + _LAGRANGIAN * _LEVEL_BITS[level])
                found += (
                    counts[value] * (level > 0) * max(surprise - square / (2 * _NOISE**2), _STRAY)
                )
                if cost >= least:
                    break
            if cost < least:
                least, steps[index], evidence[index] = cost, step, found
