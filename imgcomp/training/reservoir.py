"""A uniform sample of what streams past, in bounded memory."""

import heapq
from itertools import count
from typing import Generic, TypeVar

import numpy as np

Item = TypeVar("Item")


class Reservoir(Generic[Item]):
    """Each item draws a random key, and the highest keys that fit in `room` stay; one at least."""

    def __init__(self, room: int, random: np.random.Generator) -> None:
        self._room, self._random, self._serials = room, random, count()
        self._kept: list[tuple[float, int, int, Item]] = []

    def __len__(self) -> int:
        return len(self._kept)

    def add(self, item: Item, size: int) -> None:
        heapq.heappush(self._kept, (self._random.random(), next(self._serials), size, item))
        self._room -= size
        while self._room < 0 and len(self._kept) > 1:
            self._room += heapq.heappop(self._kept)[2]

    def drain(self) -> list[Item]:
        """In random order."""
        return [heapq.heappop(self._kept)[3] for _ in range(len(self._kept))]
