"""Coefficients that were quantised twice, as in a JPEG that was opened and saved again.

They lie near the multiples of the earlier, coarser step, which no smooth law expects. The network
codes which multiple is nearest, and what remains is coded here, under probabilities that adapt.
"""

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from imgcomp.coders.jpeg.blocks import COEFFICIENTS
from imgcomp.coders.jpeg.planes import LARGEST_STEP
from imgcomp.coders.jpeg.stream import (
    CURSOR,
    Stream,
    code_bits,
    code_flag,
    copy_cursor,
    stop_at_end,
)
from imgcomp.jit.decorators import as_int, inline, kernel
from imgcomp.jit.vectors import scratch
from imgcomp.primitives.rans import TOTAL

_LONGEST = 8  # the most bits of a number's magnitude
MOST_LATTICE_SYMBOLS = COEFFICIENTS * (_LONGEST + 2)  # of one block, or of a component's steps
_FLAGS = _LONGEST + 1  # of one context: zero, negative, and longer than each length
_ACTIVITIES, _PHASES, _STEP_CLASSES = 8, 9, 6
_CONTEXTS = _ACTIVITIES * (COEFFICIENTS + _PHASES * _STEP_CLASSES * 2)
_SLOWEST_RATE = 255
_RATES = (1 << 16) // (np.arange(_SLOWEST_RATE + 1) * 2 + 3) * 2


def new_chances() -> np.ndarray:
    """For each flag: the chance of false in Q22, above a byte that counts its uses."""
    return np.full((_CONTEXTS, _FLAGS), 1 << 29, np.int32)


def to_multiples(coefficients: np.ndarray, steps: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """The nearest multiples of the `earlier` steps."""
    return np.rint(coefficients * (steps / earlier).astype(np.float32)).astype(np.int16)


@kernel
def code_earlier_steps(
    stream: Stream,
    chances: np.ndarray,
    steps: np.ndarray,
    earlier: np.ndarray,
    writing: bool | None,
) -> None:
    """Write `earlier`, or fill it if `writing` is None. The last ratio gives a guess for each."""
    last_step = last_earlier = 1
    for index in range(COEFFICIENTS):
        step, was_same = steps[index], as_int(index > 0 and earlier[index - 1] == steps[index - 1])
        guess = min((step * last_earlier + last_step // 2) // last_step, LARGEST_STEP)
        if writing is None:
            found = step
            if _code_adapting(stream, chances[1], was_same, None):
                found = guess + _code_number(stream, chances[0], None)
            earlier[index] = min(max(found, step), LARGEST_STEP)
        elif _code_adapting(stream, chances[1], was_same, earlier[index] != step):
            _code_number(stream, chances[0], earlier[index] - guess)
        if earlier[index] != step:
            last_step, last_earlier = step, earlier[index]


@kernel
def code_remainders(
    stream: Stream,
    chances: np.ndarray,
    steps: np.ndarray,
    earlier: np.ndarray,
    multiples: np.ndarray,
    blocks: np.ndarray,
    writing: bool | None,
) -> None:
    """Write what (count, COEFFICIENTS) `blocks` add to their `multiples` of the earlier steps.

    If `writing` is None, read that and fill `blocks`, which may be the same array as `multiples`.
    """
    own, activity = copy_cursor(stream, scratch(CURSOR, np.int64)), 0
    indices, count = scratch(COEFFICIENTS, np.uint64), 0
    for index in range(COEFFICIENTS):
        indices[count] = index
        count += earlier[index] != steps[index]
    for block in range(len(blocks)):
        for index in indices[:count]:
            multiple, step = as_int(multiples[block, index]), steps[index]
            eighths = as_int(
                np.uint32(abs(multiple) * earlier[index] * 16 + step) // np.uint32(2 * step)
            )
            centre, phase, sign = (eighths + 3) >> 3, (eighths + 3) & 7, -1 if multiple < 0 else 1
            kind = min(step, _STEP_CLASSES) - 1 + _STEP_CLASSES * (abs(multiple) > 2)
            place = COEFFICIENTS + kind * _PHASES + phase if multiple else as_int(index)
            level = 64 - leading_zeros(activity >> 5)
            flags = chances[np.uint64(place * _ACTIVITIES + min(level, _ACTIVITIES - 1))]
            if writing is None:
                remainder = _code_number(own, flags, None)
                blocks[block, index] = sign * (centre + remainder)
            else:
                remainder = _code_number(own, flags, sign * blocks[block, index] - centre)
            surprise = max(abs(8 * (centre + remainder) - eighths) - 4, 0)
            activity += min(surprise * step, 128) * 8 - ((activity + 7) >> 3)
        if writing is None:
            stop_at_end(own)
    copy_cursor(own, stream.cursor)


@inline
def _code_number(stream: Stream, flags: np.ndarray, number: int | None) -> int:
    """A magnitude below 2⁸, as flags for its length and raw bits below the leading one."""
    if not _code_adapting(stream, flags, 0, None if number is None else number != 0):
        return 0
    is_negative = _code_adapting(stream, flags, 1, None if number is None else number < 0)
    length = 1
    while length < _LONGEST and _code_adapting(
        stream, flags, length + 1, None if number is None else abs(number) >> length != 0
    ):
        length += 1
    lowest = 1 << (length - 1)
    size = lowest + code_bits(stream, length - 1, None if number is None else abs(number) - lowest)
    return -size if is_negative else size


@inline
def _code_adapting(stream: Stream, flags: np.ndarray, which: int, value: bool | None) -> bool:
    chance, uses = flags[np.uint64(which)] >> 8, flags[np.uint64(which)] & 255
    flag = code_flag(stream, min(max(chance >> 7, 1), TOTAL - 1), value)
    chance += ((0 if flag else (1 << 22) - 1) - chance) * _RATES[np.uint64(uses)] >> 16
    flags[np.uint64(which)] = chance << 8 | min(uses + 1, _SLOWEST_RATE)
    return flag
