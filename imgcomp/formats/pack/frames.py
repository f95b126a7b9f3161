"""The frame around a pack's record, and how to find records without the index.

A frame is a head, which is a size and a kind; a body; and a check. Kind 0 has no body, and in place
of a size it has a link's distance.
"""

import math
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import takewhile
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import Buffer, ByteReader, varint

Piece = TypeVar("Piece", bound=Buffer)
Read = Callable[[int, int], bytes]  # takes a length and an offset
KIND_BITS = 3
KIND_MASK = (1 << KIND_BITS) - 1
CHECK_BYTES = 4
CHUNK_BYTES = 1 << 22
_LONGEST_HEAD = 9
_MOST_SKIPPED = 1 << 16  # records that one damaged stretch is taken to hide
_SEARCH_BYTES = 1 << 32  # with _TRIAL_BYTES, a few seconds of searching for each pack
_TRIAL_BYTES = 1 << 11


Found = tuple[int, int, int]  # a record's number, offset and head


def framed_size(head: int) -> int:
    return len(varint(head)) + (head >> KIND_BITS if head & KIND_MASK else 0) + CHECK_BYTES


def framed(head: int, body: Iterable[Piece], number: int, offset: int) -> Iterator[Piece | bytes]:
    """The check ties a record to its place, so that one in a carried pack is never taken for it."""
    yield varint(head)
    checksum = zlib.crc32(varint(head), offset)
    for piece in body:
        yield piece
        checksum = zlib.crc32(piece, checksum)
    yield (checksum ^ number).to_bytes(CHECK_BYTES, "little")


def framed_sizes(heads: np.ndarray) -> np.ndarray:
    """`framed_size` of each uint64, as int64."""
    sizes = (heads >> KIND_BITS).view(np.int64)
    framing = np.full(len(heads), 1 + CHECK_BYTES, np.uint8)
    sizes[kinds_of(heads) == 0] = 0
    for bits in range(7, min(int(heads.max(initial=0)).bit_length(), 57), 7):
        framing += heads >= 1 << bits
    return np.add(sizes, framing, out=sizes)


def kinds_of(heads: ArrayLike) -> np.ndarray:
    """As uint8, since a million wider numbers would take much of the time of opening a pack."""
    return np.asarray(heads).astype(np.uint8) & KIND_MASK


class Scanner:
    """`is_last` takes the offset of a damaged record, and says if the file surely ends in it."""

    def __init__(
        self, read: Read, size: int, records: int, is_patient: bool, is_last: Callable[[int], bool]
    ) -> None:
        self._is_last = is_last
        self._read, self._size, self._records = read, size, records
        self._budget = math.inf if is_patient else _SEARCH_BYTES
        self._largest = 0

    def records_from(self, offset: int) -> Iterator[Found]:
        number = 0
        while number < self._records and offset < self._size:
            head = self._head_at(offset)
            if self._number_at(offset, head) != number:
                if number + 1 == self._records or self._is_last(offset):
                    return
                if (found := self._search(number, offset, head)) is None:
                    return
                number, offset, head = found
            yield number, offset, head
            self._largest = max(self._largest, size := framed_size(head))
            number, offset = number + 1, offset + size

    def _search(self, damaged: int, start: int, stated: int) -> Found | None:
        """The next intact record. Trust the damaged one's length first, and then try every byte.

        Most bytes read as the head of a huge record, which would take long to check. So those wait
        until a likely record turns up where one of them ends, or nothing else is left.
        """
        head = self._head_at(offset := start + framed_size(stated))
        self._budget -= min(framed_size(stated), self._size) + min(framed_size(head), self._size)
        if self._budget > 0 and self._number_at(offset, head) == damaged + 1 < self._records:
            return damaged + 1, offset, head
        waiting: dict[int, list[int]] = defaultdict(list)  # offsets, by where their records end
        for offset in range(start + 1, self._size):
            size = framed_size(self._head_at(offset))
            self._budget -= _TRIAL_BYTES
            if self._budget < 0:
                return None
            if size <= 2 * self._largest + _TRIAL_BYTES:
                if found := self._tried(damaged, offset):
                    return self._earliest(damaged, found, waiting)
            elif offset + size <= self._size:
                waiting[offset + size].append(offset)
                if offset in waiting and (found := self._first_of(damaged, waiting[offset])):
                    return self._earliest(damaged, found, waiting)
        ends = sorted(waiting, reverse=True)  # the last record ends just before the index
        found = self._first_of(damaged, (offset for end in ends for offset in waiting[end]))
        return found and self._earliest(damaged, found, waiting)

    def _earliest(self, damaged: int, found: Found, waiting: dict[int, list[int]]) -> Found:
        while earlier := self._first_of(damaged, waiting.get(found[1], ())):
            found = earlier
        return found

    def _first_of(self, damaged: int, offsets: Iterable[int]) -> Found | None:
        affordable = takewhile(lambda _: self._budget > 0, offsets)
        return next(filter(None, (self._tried(damaged, offset) for offset in affordable)), None)

    def _tried(self, damaged: int, offset: int) -> Found | None:
        size = framed_size(head := self._head_at(offset))
        self._budget -= size
        number = self._number_at(offset, head)
        if damaged < number < min(damaged + _MOST_SKIPPED, self._records):
            # Some bytes pass for a record by chance, but hardly ever for two.
            after = self._number_at(offset + size, self._head_at(offset + size))
            if number in (damaged + 1, after - 1, self._records - 1):
                return number, offset, head
        return None

    def _head_at(self, offset: int) -> int:
        with suppress(DamagedFileError):
            return ByteReader(self._read(_LONGEST_HEAD, min(offset, self._size))).varint()
        return 0

    def _number_at(self, offset: int, head: int) -> int:
        """The number of the record at `offset`, if there is one; else any number."""
        end = offset + framed_size(head) - CHECK_BYTES
        if end + CHECK_BYTES > self._size:
            return -1
        checksum = offset
        for start in range(offset, end, CHUNK_BYTES):
            checksum = zlib.crc32(self._read(min(CHUNK_BYTES, end - start), start), checksum)
        return checksum ^ int.from_bytes(self._read(CHECK_BYTES, end), "little")
