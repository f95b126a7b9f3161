"""The boxes that AVIF, HEIF, JPEG 2000 and JPEG XL files are made of."""

from collections.abc import Iterator
from typing import NamedTuple


class Box(NamedTuple):
    name: bytes
    position: int  # of its size, which its name follows
    start: int  # of its content
    end: int


def walk(data: bytes, position: int, end: int) -> Iterator[Box]:
    """The boxes from `position` on, up to `end` or to the first thing that cannot be one."""
    while position + 8 <= end:
        size, start = int.from_bytes(data[position : position + 4]), position + 8
        if size == 1:
            size, start = int.from_bytes(data[start : start + 8]), start + 8
        stop = position + size if size else end
        if not start <= stop <= end or not any(name := data[position + 4 : position + 8]):
            return
        yield Box(name, position, start, stop)
        position = stop
