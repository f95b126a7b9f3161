"""Find a pack's records without its index."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress

from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import ByteReader
from imgcomp.formats.pack.records import CHECK_BYTES, framed_size

Read = Callable[[int, int], bytes]  # takes a length and an offset
CHUNK_BYTES = 1 << 22
_LONGEST_HEAD = 9
_MOST_SKIPPED = 1 << 16  # records that one damaged stretch is taken to hide
_SEARCH_BYTES = 1 << 32  # with _TRIAL_BYTES, a few seconds of searching for each pack
_TRIAL_BYTES = 1 << 11


class Scanner:
    def __init__(self, read: Read, size: int, records: int) -> None:
        self._read, self._size, self._records = read, size, records
        self._budget = _SEARCH_BYTES
        self._largest = 0

    def records_from(self, offset: int) -> Iterator[tuple[int, int, int]]:
        """The number, offset and head of each intact record."""
        number = 0
        while number < self._records and offset < self._size:
            head = self._head_at(offset)
            if self._number_at(offset, head) != number:
                if (found := self._search(number, offset, head)) is None:
                    return
                number, offset, head = found
            yield number, offset, head
            self._largest = max(self._largest, size := framed_size(head))
            number, offset = number + 1, offset + size

    def _search(self, damaged: int, start: int, stated: int) -> tuple[int, int, int] | None:
        """Trust the damaged record's length first, and then try every byte."""
        head = self._head_at(offset := start + framed_size(stated))
        self._budget -= min(framed_size(stated), self._size) + min(framed_size(head), self._size)
        if self._budget > 0 and self._number_at(offset, head) == damaged + 1 < self._records:
            return damaged + 1, offset, head
        for offset in range(start + 1, self._size):
            size = framed_size(head := self._head_at(offset))
            is_likely = size <= 2 * max(self._largest, offset - start) + _TRIAL_BYTES
            self._budget -= _TRIAL_BYTES + size * is_likely
            if self._budget < 0:
                break
            number = self._number_at(offset, head) if is_likely else -1
            if damaged < number < min(damaged + _MOST_SKIPPED, self._records):
                # Some bytes pass for a record by chance, but hardly ever for two.
                after = self._number_at(offset + size, self._head_at(offset + size))
                if number in (damaged + 1, after - 1):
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
