"""A quick coder for the places of holes.

The coder of graphics makes a mask a little smaller, but may take longer over it than all the
samples do. Here a pixel's odds follow its neighbours, and a calm stretch is one decision.
"""

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from imgcomp.formats.fields import Buffer
from imgcomp.jit.decorators import as_int, inline, kernel
from imgcomp.jit.vectors import load, mask_less, scratch
from imgcomp.primitives import rans

_MARGIN = 2  # rows above a plane, and columns to its left
_LANES = 32
_LONGEST_STRETCH = 1 << 14
_NEAR_BITS = 3  # a stretch mostly breaks near its end, where an edge in the rows above moves on
_NEIGHBOURS = 11
_LASTS = 2 << _NEIGHBOURS  # the contexts of stretches follow those of pixels
_IS_NEAR = _LASTS + 32
_CONTEXTS = _IS_NEAR + 32
_STEADY = 126  # after this many decisions, a context's odds move at a constant rate
_RATES = (1 << 17) // (2 * np.arange(_STEADY + 1) + 3)  # 1 / (decisions + 1.5), in Q16


def encode_mask(mask: np.ndarray) -> bytes:
    """Of (pages, H, W, C) bools."""
    planes, inner = _padded(mask.shape)
    inner[...] = mask
    _code(stream := rans.writing(2 * mask.size + 2 * planes.shape[1]), planes, True)
    return rans.finish(stream)


def decode_mask(data: Buffer, shape: tuple[int, ...]) -> np.ndarray:
    planes, inner = _padded(shape)
    _code(stream := rans.reading(data), planes, None)
    rans.check_finished(stream)
    return np.ascontiguousarray(inner)


def _padded(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Zeroed uint8 planes with margins, and a view of what lies within those, of `shape`."""
    pages, height, width, channels = shape
    padded = np.zeros((pages, channels, _MARGIN + height, 2 * _MARGIN + width + _LANES), np.uint8)
    inner = np.moveaxis(padded[:, :, _MARGIN:, _MARGIN : _MARGIN + width], 1, 3)
    return padded.reshape(-1, *padded.shape[2:]), inner.view(bool)


@kernel
def _code(stream: rans.Stream, planes: np.ndarray, is_writing: bool | None) -> None:
    """Write the padded `planes`, or read them if `is_writing` is None."""
    odds = scratch((_CONTEXTS, 2), np.int32)  # of a 0, out of 2¹⁶, and how often they were used
    odds[:, 0], odds[:, 1] = 1 << 15, 0
    end = planes.shape[2] - _MARGIN - _LANES
    for number in range(len(planes)):
        for y in range(_MARGIN, planes.shape[1]):
            row, above, higher = planes[number, y], planes[number, y - 1], planes[number, y - 2]
            guide = planes[number - 1, y] if number else above
            x = as_int(_MARGIN)
            while x < end:
                context = as_int(guide[np.uint64(x)])
                for offset in range(-1, 2):
                    context += context + higher[np.uint64(x + offset)]
                for offset in range(-2, 3):
                    context += context + above[np.uint64(x + offset)]
                context = context << 2 | row[np.uint64(x - 2)] << 1 | row[np.uint64(x - 1)]
                if context + 1 & (1 << _NEIGHBOURS) - 1 > 1:
                    context += min(number, 1) << _NEIGHBOURS
                    row[np.uint64(x)] = _flag(stream, odds[context], row[x] > 0, is_writing)
                    x += 1
                else:
                    stop = min(x + _LONGEST_STRETCH, end)
                    stop = _first_other(above, x + 2, stop + 2, context & 1) - 2
                    stop = _first_other(higher, x + 1, stop + 1, context & 1) - 1
                    stop = _first_other(guide, x, stop, context & 1)
                    x = _code_stretch(stream, odds, row, x, stop, is_writing)


@inline
def _code_stretch(
    stream: rans.Stream,
    odds: np.ndarray,
    row: np.ndarray,
    start: int,
    stop: int,
    is_writing: bool | None,
) -> int:
    """How far the value on the left lasts, up to `stop`. Returns the first column left to code."""
    value, length_bits = as_int(row[start - 1]), 64 - leading_zeros(stop - start - 1)
    kind = 2 * length_bits + value
    other = stop if is_writing is None else _first_other(row, start, stop, value)
    if _flag(stream, odds[_LASTS + kind], other == stop, is_writing):
        row[start:stop] = value
        return stop
    rest = stop - 1 - other
    if length_bits > _NEAR_BITS and _flag(
        stream, odds[_IS_NEAR + kind], rest >> _NEAR_BITS == 0, is_writing
    ):
        length_bits = _NEAR_BITS
    if is_writing is None:
        other = max(stop - 1 - rans.code_bits(stream, length_bits, None), start)
    else:
        rans.code_bits(stream, length_bits, rest)
    row[start:other], row[other] = value, 1 - value
    return other + 1


@inline
def _flag(stream: rans.Stream, odds: np.ndarray, value: bool, is_writing: bool | None) -> bool:
    false_slots = min(max(odds[0] >> 1, 1), rans.TOTAL - 1)
    if is_writing is None:
        value = rans.code_flag(stream, false_slots, None)
    else:
        rans.code_flag(stream, false_slots, value)
    target = 0 if value else 1 << 16
    odds[0] += (target - odds[0]) * _RATES[odds[1]] >> 16
    odds[1] = min(odds[1] + 1, _STEADY)
    return value


@inline
def _first_other(row: np.ndarray, start: int, stop: int, value: int) -> int:
    """The first column from `start` that does not have `value`, or else `stop`."""
    for x in range(start, stop, _LANES):
        others = mask_less(load(row, x, _LANES) ^ 1 - value, 1)
        if others:
            return min(x + trailing_zeros(others), stop)
    return stop
