"""A uniform sample of what streams past, in bounded memory."""

import heapq
import operator
from itertools import count
from typing import Generic, TypeVar

import numpy as np

Item = TypeVar("Item")


class Reservoir(Generic[Item]):
    """Each item draws a random key, and the highest keys that fit stay; one at least.

    An item has a size for each of the `rooms`, such as its bytes and its work.
    """

    def __init__(self, random: np.random.Generator, *rooms: int) -> None:
        self._random, self._rooms, self._serials = random, rooms, count()
        self._kept: list[tuple[float, int, tuple[int, ...], Item]] = []
        self._bar = 0.0  # the last key dropped. A lower one must not stay, however small its item.

    def __len__(self) -> int:
        return len(self._kept)

    def add(self, item: Item, *sizes: int) -> None:
        if key := self.draw():
            self.keep(key, item, *sizes)

    def draw(self) -> float | None:
        """The next item's key; None if that item need not even be made."""
        return key if (key := self._random.random()) > self._bar else None

    def keep(self, key: float, item: Item, *sizes: int) -> None:
        heapq.heappush(self._kept, (key, next(self._serials), sizes, item))
        self._rooms = tuple(map(operator.sub, self._rooms, sizes))
        while min(self._rooms) < 0 and len(self._kept) > 1:
            self._bar, _, freed, _ = heapq.heappop(self._kept)
            self._rooms = tuple(map(operator.add, self._rooms, freed))

    def drain(self) -> list[Item]:
        """In random order."""
        return [heapq.heappop(self._kept)[3] for _ in range(len(self._kept))]
