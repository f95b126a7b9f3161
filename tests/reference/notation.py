"""format.md: the notation, and the entropy coding."""

from bisect import bisect_right
from itertools import accumulate

import numpy as np


def rounded(a, n):
    return (a + (2**n >> 1)) >> n


def clamp(a, low, high):
    return (
        np.minimum(np.maximum(a, low), high)
        if isinstance(a, np.ndarray)
        else min(max(int(a), low), high)
    )


def sat(a):
    return clamp(a, -32768, 32767)


def wrap(a, bits):
    return (a + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def dot(x, matrix):
    return wrap(np.asarray(x, np.int64) @ matrix, 32)


def rounded_wrapping(a, n):
    return wrap(a + (2**n >> 1), 32) >> n


def rounded_dot(x, matrix, n):
    return rounded_wrapping(dot(x, matrix), n)


def lg(v):
    v = np.asarray(v, np.int64)
    whole = np.frexp(v)[1] - 1
    return np.where(v > 0, 64 * (whole - 1) + (64 * v >> whole.clip(0)), -8128)


def ex(v):
    return np.where(v < 0, 0, (64 + v % 64) << (v.clip(0) // 64) >> 6)


def ceil_div(a, b):
    return -(-a // b)


def step_of(code):
    return ((256 + code % 256) << (code // 256)) >> 4


class Reader:
    """Bit fields, bytes, varints and parts."""

    def __init__(self, data):
        self.data = data
        self.bit = 0

    def u(self, n):
        covering = self.data[self.bit // 8 : ceil_div(self.bit + n, 8)]
        value = (int.from_bytes(covering, "little") >> self.bit % 8) % 2**n
        self.bit += n
        return value

    def s(self, n):
        return wrap(self.u(n), n)

    def take(self, count):
        start = ceil_div(self.bit, 8)
        assert start + count <= len(self.data)
        self.bit = 8 * (start + count)
        return self.data[start : start + count]

    def rest(self):
        return self.take(len(self.data) - ceil_div(self.bit, 8))

    def varint(self):
        (byte,) = self.take(1)
        return byte if byte < 128 else byte - 128 + (self.varint() << 7)

    def parts(self, count):
        return [self.take(self.varint()) for _ in range(count - 1)] + [self.rest()]


def bounds_of(odds):
    sums = [0, *accumulate((8 + b % 8) << (b // 8) for b in odds.tolist())]
    return [2 * (total * (16384 - len(odds)) // sums[-1] + i) for i, total in enumerate(sums)]


EXTRA_BITS = [0] * 8 + [1] * 4 + [n for n in range(3, 13) for _ in range(2)]
FIRST_MAGNITUDES = [0, *accumulate(2**n for n in EXTRA_BITS)]


class Stream:
    """One rANS stream."""

    def __init__(self, data):
        self.words = np.frombuffer(bytes(-len(data) % 4) + data, ">u4").tolist()[::-1]
        self.state = 0
        while self.state < 2**31 and self.words:
            self.state = self.state << 32 | self.words.pop()

    @property
    def slot(self):
        return self.state & 32767

    def advance(self, low, size):
        self.state = size * (self.state >> 15) + self.slot - low
        if self.state < 2**31 and self.words:
            self.state = self.state << 32 | self.words.pop()

    def finish(self):
        assert not self.words
        assert self.state == 0

    def symbol(self, bounds):
        i = bisect_right(bounds, self.slot) - 1
        self.advance(bounds[i], bounds[i + 1] - bounds[i])
        return i

    def bits(self, n):
        return self.symbol(range(0, 32769, 1 << (15 - n)))

    def flag(self, f):
        return self.symbol([0, f, 32768]) == 1

    def magnitude(self, token):
        return FIRST_MAGNITUDES[token] + self.bits(EXTRA_BITS[token])

    def unsigned(self, odds):
        return self.magnitude(self.symbol(bounds_of(odds)))

    def signed(self, odds):
        bounds = bounds_of(odds)
        halves = [0]
        for token in range(1, 32):
            halves += [bounds[token], (bounds[token] + bounds[token + 1]) // 2]
        half = self.symbol([*halves, 32768])
        return self.magnitude((half + 1) // 2) * (1 if half % 2 else -1)
