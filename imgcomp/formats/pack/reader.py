"""An open pack. Reads name their own offset, so threads and forked processes can share it."""

import os
import weakref
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import count

import numpy as np

from imgcomp.errors import DamagedFileError, DamagedModelError, Error, NewerFormatError
from imgcomp.formats.fields import ByteReader, varint
from imgcomp.formats.model import Model, read_model
from imgcomp.formats.pack import framing
from imgcomp.formats.pack.framing import Catalogue, Header
from imgcomp.formats.pack.names import unpack_names
from imgcomp.formats.pack.parity import unguarded
from imgcomp.formats.pack.records import (
    CHECK_BYTES,
    KIND_BITS,
    KIND_MASK,
    MOST_DEFLATED,
    Kind,
    Record,
    framed,
    inflated,
)
from imgcomp.formats.pack.scan import CHUNK_BYTES, Scanner

LOST = "the pack is damaged or cut short: this file is not in it"
_DAMAGED = "the pack is damaged: this file does not match its checksum"
_KINDS = tuple(Kind)
_MOST_READ = 1 << 30  # the system reads no more than 2 GB at once


class PackReader:
    """`heads` and `offsets` go by record number. An offset of 0 marks a record that is lost.

    `faults` lists the damage outside the records that opening has met.
    """

    def __init__(self, path: str | os.PathLike[str], *, is_patient: bool = False) -> None:
        """Unless it `is_patient`, it searches a pack without an index for only a few seconds."""
        self.path = os.path.abspath(path)  # noqa: PTH100
        self.descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a pipe must not hang this
        self._close = weakref.finalize(self, os.close, self.descriptor)
        self.status = os.fstat(self.descriptor)
        self.faults: list[str] = []
        start = self._read(framing.LONGEST_HEADER, 0)
        try:
            self._read_index()
            if not start.startswith(framing.SIGNATURE + self.header.fields):
                self.faults.append("its header is damaged, but has a copy")
        except DamagedFileError:
            self._rebuild_index(start, is_patient)
        self._read_catalogue()

    @cached_property
    def names(self) -> list[str]:
        try:
            return unpack_names(self.catalogue.packed_names, self.header.records)
        except DamagedFileError as error:
            raise DamagedFileError("the pack is damaged: its names are lost") from error

    @cached_property
    def model(self) -> Model | None:
        """None if the pack holds none."""
        if not self.catalogue.model_file:
            return None
        try:
            return read_model(self.catalogue.model_file)
        except DamagedModelError as error:
            raise DamagedModelError(
                f"the pack's copy of the model {self.catalogue.model_id} is damaged; give another"
            ) from error

    def close(self) -> None:
        self.descriptor = -1  # or a later read could reach whichever file takes its number
        self._close()

    def numbered_names(self) -> list[str]:
        """Stand-ins for names that are lost."""
        return [f"{number:09}" for number in range(self.header.records)]

    def number_of(self, name: str) -> int | None:
        return self._numbers.get(name)

    def is_intact(self, number: int) -> bool:
        with suppress(DamagedFileError):
            deque(self.body_chunks(number), maxlen=0)
            return True
        return False

    def kind(self, number: int) -> Kind:
        return _KINDS[self.heads[number] & KIND_MASK]

    def record(self, number: int) -> Record:
        return Record(self.kind(number), self.body(number))

    def body(self, number: int) -> bytes:
        head, offset = self.heads[number], self.offsets[number]
        if not offset:
            raise DamagedFileError(LOST)
        head_bytes = (head.bit_length() + 6) // 7 or 1
        data = self._read(size := head_bytes + (head >> KIND_BITS) + CHECK_BYTES, offset)
        check = int.from_bytes(data[-CHECK_BYTES:], "little")
        if len(data) < size or zlib.crc32(data[:-CHECK_BYTES], offset) ^ number != check:
            raise DamagedFileError(_DAMAGED)
        return data[head_bytes:-CHECK_BYTES]

    def body_chunks(self, number: int) -> Iterator[bytes]:
        """A record's body, of any size. Damage raises after the last chunk."""
        head, offset = self.heads[number], self.offsets[number]
        if not offset:
            raise DamagedFileError(LOST)
        start = offset + len(varint(head))
        end = start + (head >> KIND_BITS)
        chunks = (
            self._read(min(CHUNK_BYTES, end - at), at) for at in range(start, end, CHUNK_BYTES)
        )
        pieces = framed(head, chunks, number, offset)
        is_intact = next(pieces) == self._read(start - offset, offset)
        for _ in range(start, end, CHUNK_BYTES):
            yield next(pieces)
        if not is_intact or next(pieces) != self._read(CHECK_BYTES, end):
            raise DamagedFileError(_DAMAGED)

    def file_chunks(self, number: int) -> Iterator[bytes]:
        """The contents of a carried file."""
        if self.kind(number) is Kind.DEFLATED:
            return iter([inflated(self.record(number).body, MOST_DEFLATED)])
        return self.body_chunks(number)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return dict(zip(self.names, count()))

    def _read(self, size: int, offset: int) -> bytes:
        try:
            if size <= _MOST_READ:
                return os.pread(self.descriptor, size, offset)
            read = partial(os.pread, self.descriptor, _MOST_READ)
            return b"".join(map(read, range(offset, offset + size, _MOST_READ)))[:size]
        except OSError as error:
            raise DamagedFileError(f"cannot read the pack: {error.strerror}") from error

    def _read_index(self) -> None:
        size = self.status.st_size
        tail = self._read(framing.TAIL_BYTES, max(size - framing.TAIL_BYTES, 0))
        length = int.from_bytes(tail[:4], "little") + framing.TAIL_BYTES
        if length > min(size, _MOST_READ):
            raise DamagedFileError("the pack has no index")
        self.header, heads = framing.read_index(self._read(length, size - length), size - length)
        head_bytes = np.searchsorted(1 << 7 * np.arange(1, 9, dtype=np.uint64), heads, "right") + 1
        sizes = (heads >> KIND_BITS).astype(np.int64) + head_bytes + CHECK_BYTES
        first = self.header.first_record
        if sizes.max(initial=0) > size or first + sizes.sum(dtype=float) != size - length:
            raise DamagedFileError("the pack's index does not add up")
        self.heads, self.offsets = heads.data, (np.cumsum(sizes) - sizes + first).data

    def _rebuild_index(self, start: bytes, is_patient: bool) -> None:
        reader = ByteReader(start)
        if not start.startswith(framing.MAGIC):
            raise DamagedFileError("not an imgcomp pack")
        if (version := reader.take(len(framing.SIGNATURE))[-1]) != framing.VERSION:
            raise NewerFormatError(f"the pack has format version {version}; upgrade imgcomp")
        self.header = header = Header.read(reader)
        # Deflate shrinks names, of two bytes at least, by no more than this.
        if header.first_record > self.status.st_size or header.records > 516 * header.first_record:
            raise DamagedFileError("the pack is damaged or cut short before its first file")
        self.heads = np.zeros(header.records, np.uint64).data
        self.offsets = np.zeros(header.records, np.int64).data
        scanner = Scanner(self._read, self.status.st_size, header.records, is_patient)
        for number, offset, head in scanner.records_from(header.first_record):
            self.heads[number], self.offsets[number] = head, offset
        self.faults.append("its index is damaged or missing, and was rebuilt")

    def _read_catalogue(self) -> None:
        header = self.header
        data = self._read(header.first_record - header.size, header.size)
        block, damage = unguarded(data, header.parity_width)
        if damage is not False:
            outcome = "and were restored" if damage else "beyond repair"
            self.faults.append(f"its names or its model are damaged, {outcome}")
        self.catalogue = Catalogue(b"", "00000000", b"", b"")
        with suppress(DamagedFileError):  # each part has a check of its own
            self.catalogue = Catalogue.read(block)
        self.knows_model_id = damage is not None
        if damage is None:
            with suppress(Error):
                if self.model is not None:
                    self.catalogue = self.catalogue._replace(model_id=self.model.id)
                    self.knows_model_id = True
