"""Integers as entropy-coded tokens, under learned probability tables.

Magnitudes below 8 have a token each. Larger ones share a token and add raw bits. A signed value
splits its token's slots in two, so that the sign needs no symbol of its own.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from imgcomp.jit.decorators import as_int, inline
from imgcomp.jit.vectors import load, mask_less, splat, total
from imgcomp.primitives.rans import TOTAL, Stream, advance, code_bits, peek, put

TOKENS = 32
EXTRA_BITS = np.array([0] * 8 + [1] * 4 + [bits for bits in range(3, 13) for _ in range(2)])
FIRST_MAGNITUDE = np.cumsum(1 << EXTRA_BITS) - (1 << EXTRA_BITS)
TOKEN_OF = np.repeat(np.arange(TOKENS, dtype=np.uint8), 1 << EXTRA_BITS)
MAX_MAGNITUDE = len(TOKEN_OF) - 1
COST_SCALE = 64  # `Tables.costs` per bit
_ROW = TOKENS + 1  # of `Tables.bounds`
_PLAIN_TOKENS = 8  # these have no raw bits
_CODES_PER_OCTAVE = 8  # of probability, in a stored table


class Tables(NamedTuple):
    bounds: np.ndarray  # (tables, TOKENS + 1) uint16
    costs: np.ndarray  # (tables, TOKENS) int16, with the raw bits but without the sign


def table_from_counts(counts: np.ndarray) -> np.ndarray:
    """A probability table as a model stores it: along the last axis, about 8·log₂ of each count."""
    weights = np.maximum(counts / counts.max(axis=-1, keepdims=True) * 2.0**16, 1)
    mantissa, exponent = np.frexp(weights)
    return np.rint((exponent - 2 + 2 * mantissa) * _CODES_PER_OCTAVE).astype(np.uint8)


def bounds_from_table(table: np.ndarray) -> np.ndarray:
    """Where each symbol's slots start and, last, TOTAL; from a stored probability table.

    Each symbol gets at least 2 slots, and an even number, so that a sign can halve them.
    """
    octave, mantissa = np.divmod(table.astype(np.int64), _CODES_PER_OCTAVE)
    weights = (_CODES_PER_OCTAVE + mantissa) << octave
    running = np.cumsum(weights, axis=-1)
    symbols = table.shape[-1]
    pairs = running * (TOTAL // 2 - symbols) // running[..., -1:] + np.arange(1, symbols + 1)
    return np.insert(2 * pairs, 0, 0, axis=-1).astype(np.uint16)


def bits_of(bounds: np.ndarray) -> np.ndarray:
    """What each symbol costs, in bits."""
    return -np.log2(np.diff(bounds.astype(np.int64)) / TOTAL)


def expand_tables(stored: np.ndarray) -> Tables:
    """From (..., TOKENS) stored probability tables."""
    bounds = bounds_from_table(stored.reshape(-1, TOKENS))
    return Tables(bounds, np.rint((bits_of(bounds) + EXTRA_BITS) * COST_SCALE).astype(np.int16))


def heavy_tailed(means: np.ndarray) -> np.ndarray:
    """Token probabilities for magnitudes of about these means: the prior of a learned table."""
    edges = np.append(FIRST_MAGNITUDE, MAX_MAGNITUDE + 1)
    rate = np.log1p(1 / means)[..., None]
    return -np.diff((1 + edges * rate / 6) ** -7.0) + 1e-12


@inline
def code_integer(
    stream: Stream, bounds: np.ndarray, table: int, signed: bool, value: int | None
) -> int:
    """Write `value`, whose magnitude is at most MAX_MAGNITUDE, or read it if it is None."""
    magnitude, negative = code_magnitude_and_sign(stream, bounds, table, signed, value)
    return (magnitude ^ -negative) + negative


@inline
def code_magnitude_and_sign(
    stream: Stream, bounds: np.ndarray, table: int, signed: bool, value: int | None
) -> tuple[int, int]:
    """Like `code_integer`, under row `table` of `bounds`, (tables, TOKENS + 1) uint16.

    Returns the magnitude, and 1 for a negative value. They come apart because a reader knows the
    magnitude well before the sign, and the next context can start on it. Unsigned indices spare
    numba's test for negative ones.
    """
    if value is None:
        ends = load(bounds, (0, table * _ROW + 1), TOKENS)
        token = np.uint64(trailing_zeros(mask_less(splat(np.uint16(peek(stream)), TOKENS), ends)))
        negative = _read_token(stream, bounds, table, signed, as_int(token))
        magnitude = as_int(token)
        if token >= _PLAIN_TOKENS:
            magnitude = FIRST_MAGNITUDE[token] + code_bits(stream, EXTRA_BITS[token], None)
        return magnitude, negative
    token = np.uint64(TOKEN_OF[np.uint64(abs(value))])
    low, size = _slots(bounds, table, signed, as_int(token))
    put(stream, low + (size & -as_int(value < 0)), size)
    if token >= _PLAIN_TOKENS:
        code_bits(stream, EXTRA_BITS[token], abs(value) - FIRST_MAGNITUDE[token])
    return as_int(abs(value)), as_int(value < 0)


@inline
def read_small_integer(stream: Stream, bounds: np.ndarray, table: int) -> tuple[int, int]:
    """The magnitude and sign of a signed integer that is mostly 0 or ±1.

    Each of those has a branch, so the processor guesses it, and starts on the next context.
    """
    if peek(stream) < _bound(bounds, table, 1):
        advance(stream, 0, _bound(bounds, table, 1))
        return as_int(0), as_int(0)
    if peek(stream) < _bound(bounds, table, 2):
        return as_int(1), _read_token(stream, bounds, table, True, 1)
    return code_magnitude_and_sign(stream, bounds, table, True, None)


@inline
def _read_token(stream: Stream, bounds: np.ndarray, table: int, signed: bool, token: int) -> int:
    """Consume the `token` that owns the next slot. Returns 1 for a negative value."""
    low, size = _slots(bounds, table, signed, token)
    negative = as_int(peek(stream) - low >= size)
    advance(stream, low + (size & -negative), size)
    return negative


@inline
def _slots(bounds: np.ndarray, table: int, signed: bool, token: int) -> tuple[int, int]:
    """The first and the number of a token's slots. As many again follow for negative values."""
    low = _bound(bounds, table, token)
    return low, (_bound(bounds, table, token + 1) - low) >> as_int(signed and token > 0)


@inline
def _bound(bounds: np.ndarray, table: int, token: int) -> int:
    """A flat place spares the multiplication by a row's length, which is not known in advance."""
    return as_int(total(load(bounds, (0, table * _ROW + token), 1)))
