"""Counters: what the answers have been, so far, under some context.

A counter is a byte of its key, as a check, above a byte of *history*: how many noes and yeses
there have lately been, and which came last. The network learns what a history is worth.
"""

import numpy as np

from imgcomp.coders.graphics.hashing import place_of
from imgcomp.jit.decorators import as_int, inline

_MOST_PRODUCT = 42  # of (noes + 1)(yeses + 1); 253 histories keep within it


def _transitions() -> np.ndarray:
    """(256 × 2,): the history that follows each, after a no and after a yes."""
    histories = [(0, 0, 0)] + [
        (noes, yeses, last)
        for noes in range(_MOST_PRODUCT)
        for yeses in range(_MOST_PRODUCT // (noes + 1))
        for last in (0, 1)
        if (noes, yeses)[last]
    ]
    numbers = {history: number for number, history in enumerate(histories)}
    following = np.zeros((256, 2), np.uint8)
    for (noes, yeses, _), number in numbers.items():
        for answer in (0, 1):
            counts = [noes + 1 - answer, yeses + answer]
            while (counts[0] + 1) * (counts[1] + 1) > _MOST_PRODUCT:
                counts[1 - answer if counts[1 - answer] else answer] -= 1
            following[number, answer] = numbers[counts[0], counts[1], answer]
    return following.ravel()


_FOLLOWING = _transitions()


@inline
def history_of(counters: np.ndarray, key: int) -> int:
    """0 if the key has no counter."""
    found = as_int(counters[place_of(key, counters)]) ^ _check(key)
    return found if found < 256 else 0


@inline
def count(counters: np.ndarray, key: int, history: int, answer: bool) -> None:
    counters[place_of(key, counters)] = _check(key) | _FOLLOWING[np.uint64(2 * history + answer)]


@inline
def _check(key: int) -> int:
    return key >> 24 & 0xFF00
