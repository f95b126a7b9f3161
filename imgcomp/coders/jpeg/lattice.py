"""Coefficients that were quantised twice, as in a JPEG that was opened and saved again.

They lie near the multiples of the earlier, coarser step, which no smooth law expects. The network
codes which multiple is nearest, and what remains is coded here, under probabilities that adapt.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from imgcomp.coders.jpeg.component_planes import LARGEST_STEP
from imgcomp.coders.jpeg.interleaved_rans import (
    CURSOR,
    InterleavedStream,
    advance,
    code_flag,
    copy_cursor,
    put,
    stop_at_end,
)
from imgcomp.coders.jpeg.zigzag import COEFFICIENTS
from imgcomp.jit.decorators import as_int, inline, kernel
from imgcomp.jit.vectors import scratch
from imgcomp.primitives.rans import TOTAL

_LONGEST = 8  # the most bits of a number's magnitude
_FLAGS = _LONGEST + 1  # of one context: zero, negative, and longer than each length
_ACTIVITIES, _PHASES, _STEP_CLASSES = 8, 8, 6
_CONTEXTS = _ACTIVITIES * (COEFFICIENTS + _PHASES * _STEP_CLASSES * 2)
_SLOWEST_RATE = 255
_RATES = (1 << 16) // (np.arange(_SLOWEST_RATE + 1) * 2 + 3) * 2


class Lattice(NamedTuple):
    """A component that was quantised twice."""

    steps: np.ndarray  # (COEFFICIENTS,) int64
    earlier: np.ndarray  # the same, and nowhere less
    multiples: np.ndarray  # (count, COEFFICIENTS) int16, of the earlier steps
    blocks: np.ndarray  # of the steps. A reader may give the same array for both


def new_chances() -> np.ndarray:
    """For each flag: the chance of false in Q22, above a byte that counts its uses."""
    return np.full((_CONTEXTS, _FLAGS), 1 << 29, np.int32)


def most_symbols(lattice: Lattice) -> int:
    """Of a component's earlier steps and remainders."""
    steps, earlier, _, blocks = lattice
    ratios = (earlier // steps)[earlier != steps].tolist()
    return COEFFICIENTS * (_LONGEST + 3) + len(blocks) * sum(
        3 + ratio.bit_length() for ratio in ratios
    )


def to_multiples(coefficients: np.ndarray, steps: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """The nearest multiples of the `earlier` steps."""
    return np.rint(coefficients * (steps / earlier).astype(np.float32)).astype(np.int16)


@kernel
def code_earlier_steps(
    stream: InterleavedStream, chances: np.ndarray, lattice: Lattice, writing: bool | None
) -> None:
    """Write the earlier steps, or read them if `writing` is None. The last ratio guesses each."""
    steps, earlier, _, _ = lattice
    last_step = last_earlier = 1
    differs = False
    for index in range(COEFFICIENTS):
        step, found = steps[index], earlier[index]
        guess = min((step * last_earlier + last_step // 2) // last_step, LARGEST_STEP)
        differs = _code_adapting(stream, chances[1], as_int(differs), found != step, writing)
        if differs:
            found = guess + _code_number(stream, chances[0], found - guess, writing)
            last_step, last_earlier = step, min(max(found, step), LARGEST_STEP)
        earlier[index] = last_earlier if differs else step
    if writing is None:
        stop_at_end(stream)


@kernel
def code_remainders(
    stream: InterleavedStream, chances: np.ndarray, lattice: Lattice, writing: bool | None
) -> None:
    """Write what the blocks add to their multiples, or if `writing` is None read it and fill them.

    The context is how much recent coefficients strayed, and either the frequency of a zero or where
    between two values another multiple falls.
    """
    steps, earlier, multiples, blocks = lattice
    own, activity = copy_cursor(stream, scratch(CURSOR, np.int64)), 0
    indices, count = scratch(COEFFICIENTS, np.uint64), 0
    for index in range(COEFFICIENTS):
        indices[count] = index
        count += earlier[index] != steps[index]
    for block in range(len(blocks)):
        for index in indices[:count]:
            multiple, step = as_int(multiples[block, index]), steps[index]
            size, sign = abs(multiple), -1 if multiple < 0 else 1
            eighths = as_int(np.uint32(16 * size * earlier[index] + step) // np.uint32(2 * step))
            centre, phase = (eighths + 3) >> 3, (eighths + 3) & 7
            kind = min(step, _STEP_CLASSES) - 1 + _STEP_CLASSES * (size > 2)
            place = COEFFICIENTS + kind * _PHASES + phase if size else as_int(index)
            level = min(64 - leading_zeros(activity >> 5), _ACTIVITIES - 1)
            flags = chances[np.uint64(place * _ACTIVITIES + level)]
            remainder = _code_number(own, flags, sign * blocks[block, index] - centre, writing)
            if writing is None:
                blocks[block, index] = sign * (centre + remainder)
            surprise = max(abs(8 * (centre + remainder) - eighths) - 4, 0)
            activity += min(surprise * step, 128) * 8 - ((activity + 7) >> 3)
        if writing is None:
            stop_at_end(own)
    copy_cursor(own, stream.cursor)


@inline
def _code_number(
    stream: InterleavedStream, flags: np.ndarray, number: int, writing: bool | None
) -> int:
    """A magnitude below 2⁸, as flags for its length and raw bits. A reader ignores `number`."""
    if not _code_adapting(stream, flags, 0, number != 0, writing):
        return 0
    is_negative = _code_adapting(stream, flags, 1, number < 0, writing)
    size, bits = abs(number), 0
    while bits + 1 < _LONGEST and _code_adapting(
        stream, flags, bits + 2, size >> bits > 1, writing
    ):
        bits += 1
    if writing is None:
        size = (1 << bits) + advance(stream, 0, TOTAL, bits)
    else:
        put(stream, 0, TOTAL, bits, size - (1 << bits))
    return -size if is_negative else size


@inline
def _code_adapting(
    stream: InterleavedStream, flags: np.ndarray, which: int, flag: bool, writing: bool | None
) -> bool:
    chance, uses = flags[np.uint64(which)] >> 8, flags[np.uint64(which)] & 255
    flag = code_flag(stream, max(chance >> 7, 1), flag, writing)
    chance += ((0 if flag else (1 << 22) - 1) - chance) * _RATES[np.uint64(uses)] >> 16
    flags[np.uint64(which)] = chance << 8 | min(uses + 1, _SLOWEST_RATE)
    return flag
