"""An open pack. Reads name their own offset, so threads and forked processes can share it."""

import os
import weakref
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain, count, repeat

import numpy as np

from imgcomp.errors import DamagedFileError, DamagedModelError, Error, NewerFormatError
from imgcomp.formats import blobs, tiles
from imgcomp.formats.blobs import Blob, LazyBytes, loaded
from imgcomp.formats.container import Section, can_be_read_in_part, read_container
from imgcomp.formats.fields import ByteReader, varint
from imgcomp.formats.locations import Location, in_blocks, open_location, path_of
from imgcomp.formats.model import Model, read_model
from imgcomp.formats.pack import framing
from imgcomp.formats.pack.deflate import inflated
from imgcomp.formats.pack.details import RECIPE_BYTES, Details, DetailsTable, Traits
from imgcomp.formats.pack.duplicates import follow_links, is_link
from imgcomp.formats.pack.frames import (
    CHECK_BYTES,
    CHUNK_BYTES,
    KIND_BITS,
    KIND_MASK,
    Read,
    Scanner,
    framed,
    framed_size,
    framed_sizes,
)
from imgcomp.formats.pack.framing import Catalogue, Header
from imgcomp.formats.pack.name_list import unpack_names
from imgcomp.formats.pack.parity import unguarded
from imgcomp.formats.pack.records import (
    MOST_DEFLATED,
    SOURCE_HASH_BYTES,
    Kind,
    Record,
    image_record,
    image_sections,
)
from imgcomp.formats.pack.templates import TemplateReader
from imgcomp.formats.salvage import Found, is_cut_short
from imgcomp.formats.urls import is_url, shown
from imgcomp.system import open_to_read, read_at
from imgcomp.threads import map_threads

LOST = "the pack is damaged or cut short: this file is not in it"
_DAMAGED = "the pack is damaged: this file does not match its checksum"
_KINDS = tuple(Kind)
_REQUESTS_AT_ONCE = 32
_MOST_SHARED_BYTES = 1 << 20  # of one request for neighbouring records
_MOST_READ = 1 << 30  # the system reads no more than 2 GB at once


class PackReader:
    """`heads` and `offsets` go by record number. An offset of 0 marks a record that is lost.

    A duplicate has the head and the offset of its original, whose number `owners` gives.
    `faults` lists the damage outside the records that opening has met.
    """

    def __init__(self, location: Location, *, is_patient: bool = False) -> None:
        """Unless it `is_patient`, it searches a pack without an index for only a few seconds.

        Only a pack that is given by its path has a `status`.
        """
        self.path, self.descriptor = path_of(location) or "", -1
        self._elsewhere: Blob | None = None
        self._reads_ahead = False
        if self.path and not is_url(self.path):
            self.path = os.path.abspath(self.path)  # noqa: PTH100
            self.descriptor = open_to_read(self.path)
            self._close = weakref.finalize(self, os.close, self.descriptor)
            self.status = os.fstat(self.descriptor)
            self.size = self.status.st_size
        else:
            self._elsewhere = open_location(location)
            self.size = len(self._elsewhere)
        self.faults: list[str] = []
        self._models: dict[str, Model] = {}
        self._templates = TemplateReader()
        start = self._read(framing.LONGEST_HEADER, 0)
        try:
            self._read_index()
            if not start.startswith(framing.signature(self.version) + self.header.fields):
                self.faults.append("its header is damaged, but has a copy")
        except DamagedFileError:
            self.read_ahead()
            self._rebuild_index(start, is_patient)
        followed = follow_links(np.asarray(self._own_heads), np.asarray(self._own_offsets))
        self.owners, self.heads, self.offsets = (column.data for column in followed)
        self._read_catalogue()

    @property
    def name(self) -> str:
        """For messages: unlike `path`, it has no credentials."""
        return shown(self.path) or "the pack"

    @cached_property
    def names(self) -> list[str]:
        try:
            return unpack_names(self.catalogue.packed_names, self.header.records)
        except DamagedFileError as error:
            raise DamagedFileError("the pack is damaged: its names are lost") from error

    @cached_property
    def details(self) -> DetailsTable:
        """Where the pack holds none, or they are lost, each file takes the pack's mode and time."""
        with suppress(DamagedFileError):
            return DetailsTable.read(self.catalogue.packed_details, self.header.records)
        traits = Traits(self.catalogue.recipe.ljust(RECIPE_BYTES, b"\0"))
        return DetailsTable(repeat(Details(traits), self.header.records))

    @property
    def model(self) -> Model | None:
        """The one that most images name, if the pack holds it."""
        return self.model_named(self.catalogue.model_id)

    def model_named(self, model_id: str) -> Model | None:
        """None if the pack does not hold it."""
        if model_id not in self._models and model_id in self.catalogue.models:
            try:
                self._models[model_id] = read_model(self.catalogue.models[model_id])
            except DamagedModelError as error:
                raise DamagedModelError(
                    f"the pack's copy of the model {model_id} is damaged; give another"
                ) from error
        return self._models.get(model_id)

    def read_ahead(self) -> None:
        """From now on, if most records are to be read, and in their order."""
        if is_url(self.path) and self._elsewhere is not None and not self._reads_ahead:
            self._elsewhere, self._reads_ahead = in_blocks(self._elsewhere), True

    def close(self) -> None:
        is_open, self._elsewhere = self.descriptor >= 0, None
        self.descriptor = -1  # or a later read could reach whichever file takes its number
        if is_open:
            self._close()

    def numbered_names(self) -> list[str]:
        """Stand-ins for names that are lost."""
        return [f"{number:09}" for number in range(self.header.records)]

    def number_of(self, name: str) -> int | None:
        return self._numbers.get(name)

    def is_intact(self, number: int) -> bool:
        with suppress(DamagedFileError):
            deque(self.body_chunks(number), maxlen=0)
            if self.version > 1 and self.kind(number).is_image:
                self.record(number, self.unchecked_body(number))  # which needs its template
            return True
        return False

    def kind(self, number: int) -> Kind:
        return _KINDS[self.heads[number] & KIND_MASK]

    def record(self, number: int, body: Blob | None = None) -> Record:
        """`body` saves reading it again. Else it is checked, and if large left in the pack."""
        if body is None and self.heads[number] >> KIND_BITS > blobs.IN_MEMORY_BYTES:
            deque(self.body_chunks(number), maxlen=0)
            body = self.unchecked_body(number)
        kind, body = self.kind(number), body or self.body(number)
        if self.version == 1 and kind is Kind.IMAGE:  # the hash, and then a whole container
            sections = read_container((body := loaded(body))[SOURCE_HASH_BYTES:])
            return image_record({**sections, Section.FINGERPRINT: body[:SOURCE_HASH_BYTES]})
        record = Record(kind, body, self.catalogue.model_id if kind.is_image else None)
        return self._templates.restored(record, self.owners[number], self._peek)

    def sections(
        self, number: int, body: Blob | None = None, *, in_part: bool = False
    ) -> dict[Section, Blob]:
        """An image's. `body` is as for `record`, and `in_part` as for `read_container`."""
        if (
            in_part
            and self.version > 1
            and self.heads[number] >> KIND_BITS > tiles.MOST_LISTED_BYTES
        ):
            with suppress(DamagedFileError, NewerFormatError):
                sections = image_sections(self.record(number, self.unchecked_body(number)))
                if can_be_read_in_part(sections):
                    return sections
        return image_sections(self.record(number, body))

    def body(self, number: int, read: Read | None = None) -> bytes:
        """Checked, in one read."""
        head, offset = self.heads[number], self.offsets[number]
        if not offset:
            raise DamagedFileError(LOST)
        head_bytes = (head.bit_length() + 6) // 7 or 1
        data = (read or self._read)(size := head_bytes + (head >> KIND_BITS) + CHECK_BYTES, offset)
        check = int.from_bytes(data[-CHECK_BYTES:], "little") ^ self.owners[number]
        if len(data) < size or zlib.crc32(data[:-CHECK_BYTES], offset) != check:
            raise DamagedFileError(_DAMAGED)
        return data[head_bytes:-CHECK_BYTES]

    def bodies(self, numbers: Sequence[int]) -> list[bytes]:
        """`body` of each. A URL's requests are sent together, and neighbours share one."""
        if not is_url(self.path):
            return list(map(self.body, numbers))
        runs: list[list[int]] = []
        start = end = -1
        for number in sorted(set(map(self.owners.__getitem__, numbers))):
            if (offset := self.offsets[number]) != end or end - start >= _MOST_SHARED_BYTES:
                runs.append([])
                start = offset
            runs[-1].append(number)
            end = offset + framed_size(self.heads[number])
        found = dict(chain.from_iterable(map_threads(self._run_of_bodies, runs, _REQUESTS_AT_ONCE)))
        return [found[self.owners[number]] for number in numbers]

    def _run_of_bodies(self, numbers: list[int]) -> list[tuple[int, bytes]]:
        start, last = self.offsets[numbers[0]], numbers[-1]
        data = self._read(self.offsets[last] + framed_size(self.heads[last]) - start, start)

        def read(size: int, offset: int) -> bytes:
            return data[offset - start : offset - start + size]

        return [(number, self.body(number, read)) for number in numbers]

    def check_link(self, number: int) -> None:
        """With the index at hand, reading a duplicate does not touch its own record."""
        head, offset = self._own_heads[number], self._own_offsets[number]
        if is_link(head):
            frame = b"".join(framed(head, (), number, offset))
            if self._read(len(frame), offset) != frame:
                raise DamagedFileError(
                    "the pack is damaged, but not this file; `imgcomp repair` writes a sound copy"
                )

    @property
    def end_of_records(self) -> int:
        """Where the last one that is not lost ends; 0 if all are."""
        offsets = np.asarray(self._own_offsets)
        return self._end_of(int(offsets.argmax())) if offsets.any() else 0

    def _end_of(self, number: int) -> int:
        return self._own_offsets[number] + framed_size(self._own_heads[number])

    def unchecked_body(self, number: int) -> LazyBytes:
        head, offset = self.heads[number], self.offsets[number]
        if not offset:
            raise DamagedFileError(LOST)
        start = offset + len(varint(head))
        return LazyBytes(lambda at, count: self._read(count, at), head >> KIND_BITS, start)

    def remains(self, number: int) -> tuple[Found, Blob]:
        """Of an image that is damaged or cut short, the sections and the body, unchecked."""
        if offset := self.offsets[number]:
            return self._remains_at(offset, self.heads[number])
        if (number := self.owners[number]) and not self._own_offsets[number - 1]:
            return {}, b""
        return self._remains_at(self._end_of(number - 1) if number else self.header.first_record)

    def _remains_at(self, offset: int, head: int | None = None) -> tuple[Found, Blob]:
        rest = LazyBytes(lambda at, count: self._read(count, at), self.size)[offset:]
        body: Blob = b""
        with suppress(DamagedFileError, NewerFormatError):
            head = head or ByteReader(rest).varint()
            if head & KIND_MASK == Kind.IMAGE and self.version > 1:
                body = rest[len(varint(head)) :][: head >> KIND_BITS]
                return image_sections(Record(Kind.IMAGE, body)), body
        return {}, body

    def _is_cut_short(self, offset: int) -> bool:
        """A search through the tiles of a large image would take hours."""
        sections, body = self._remains_at(offset)
        is_at_end = offset + len(body) + framing.LONGEST_HEADER >= self.size
        return is_at_end and is_cut_short(sections.get(Section.PIXELS, b""))

    def body_chunks(self, number: int) -> Iterator[bytes]:
        """A record's body, of any size. Damage raises after the last chunk."""
        head, offset = self.heads[number], self.offsets[number]
        if head >> KIND_BITS <= CHUNK_BYTES:  # as for one that is lost
            yield self.body(number)
            return
        start = offset + len(varint(head))
        end = start + (head >> KIND_BITS)
        chunks = (
            self._read(min(CHUNK_BYTES, end - at), at) for at in range(start, end, CHUNK_BYTES)
        )
        pieces = framed(head, chunks, self.owners[number], offset)
        is_intact = next(pieces) == self._read(start - offset, offset)
        for _ in range(start, end, CHUNK_BYTES):
            yield next(pieces)
        if not is_intact or next(pieces) != self._read(CHECK_BYTES, end):
            raise DamagedFileError(_DAMAGED)

    def file_chunks(self, number: int) -> Iterator[bytes]:
        """The contents of a carried file."""
        if self.kind(number) is Kind.DEFLATED:
            return iter([inflated(self.body(number), MOST_DEFLATED)])
        return self.body_chunks(number)

    def _peek(self, number: int) -> Record | None:
        if not 0 <= number < self.header.records:
            return None
        body = self.unchecked_body(number)
        return Record(self.kind(number), bytes(body) if len(body) <= CHUNK_BYTES else body)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return dict(zip(self.names, count()))

    def _read(self, size: int, offset: int) -> bytes:
        if self._elsewhere is not None:
            return bytes(self._elsewhere[offset : offset + size])
        try:
            if size <= _MOST_READ:
                return read_at(self.descriptor, size, offset)
            read = partial(read_at, self.descriptor, _MOST_READ)
            return b"".join(map(read, range(offset, offset + size, _MOST_READ)))[:size]
        except OSError as error:
            raise DamagedFileError(f"cannot read the pack: {error.strerror}") from error

    def _read_index(self) -> None:
        size = self.size
        tail = self._read(framing.TAIL_BYTES, max(size - framing.TAIL_BYTES, 0))
        length = int.from_bytes(tail[:4], "little") + framing.TAIL_BYTES
        if length > min(size, _MOST_READ):
            raise DamagedFileError("the pack has no index")
        index = self._read(length, size - length)
        self.version, self.header, heads = framing.read_index(index, size - length)
        sizes, first = framed_sizes(heads), self.header.first_record
        if sizes.max(initial=0) > size or first + sizes.sum(dtype=float) != size - length:
            raise DamagedFileError("the pack's index does not add up")
        offsets = np.cumsum(sizes)
        offsets -= sizes
        offsets += first
        self._own_heads, self._own_offsets = heads.data, offsets.data

    def _rebuild_index(self, start: bytes, is_patient: bool) -> None:
        reader = ByteReader(start)
        if not start.startswith(framing.MAGIC):
            raise DamagedFileError("not an imgcomp pack")
        self.version = reader.take(len(framing.SIGNATURE))[-1]
        if self.version not in framing.VERSIONS:
            raise NewerFormatError(f"the pack has format version {self.version}; upgrade imgcomp")
        self.header = header = Header.read(reader)
        if header.first_record > self.size:
            raise DamagedFileError("the pack is damaged or cut short before its first file")
        if not header.can_name_records:
            raise DamagedFileError("the pack is damaged: it claims too many files")
        self._own_heads = np.zeros(header.records, np.uint64).data
        self._own_offsets = np.zeros(header.records, np.int64).data
        scanner = Scanner(self._read, self.size, header.records, is_patient, self._is_cut_short)
        for number, offset, head in scanner.records_from(header.first_record):
            self._own_heads[number], self._own_offsets[number] = head, offset
        self.faults.append("its index is damaged or missing, and was rebuilt")

    def _read_catalogue(self) -> None:
        header = self.header
        data = self._read(header.first_record - header.size, header.size)
        block, damage = unguarded(data, header.parity_width)
        if damage is not False:
            outcome = "and were restored" if damage else "beyond repair"
            self.faults.append(f"its names or its model are damaged, {outcome}")
        self.catalogue = Catalogue("00000000", b"", b"", {})
        with suppress(DamagedFileError):  # each part has a check of its own
            self.catalogue = Catalogue.read(block, self.version)
        self.knows_model_id = damage is not None
        if damage is None:
            self._recover_model_ids()

    def _recover_model_ids(self) -> None:
        """An intact model file tells its own id, whatever became of the one before it."""
        main_id, models = self.catalogue.model_id, dict(self.catalogue.models)
        for stated, file in self.catalogue.models.items():
            with suppress(Error):
                true_id = read_model(file).id
                models[true_id] = models.pop(stated)
                if main_id in (stated, true_id):
                    main_id, self.knows_model_id = true_id, True
        self.catalogue = self.catalogue._replace(model_id=main_id, models=models)
