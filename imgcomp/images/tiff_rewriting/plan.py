"""Which of a TIFF file's images can be taken out of it and put back, and how the rest may move."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from imgcomp.errors import ImageError
from imgcomp.formats.blobs import Blob
from imgcomp.formats.page import LazyPage
from imgcomp.images.source import reading
from imgcomp.images.stripping import strip_blob
from imgcomp.images.tiff_directory import MAKER_NOTE, METAMORPH_PLANES
from imgcomp.images.tiff_rewriting.chunks import stored_pages, with_margins
from imgcomp.images.tiff_rewriting.compression import CODECS
from imgcomp.images.tiff_rewriting.relocation import hollowed, overlaps
from imgcomp.images.tiff_rewriting.storage import Storage
from imgcomp.images.tiff_rewriting.structure import COG_MARGIN, Structure
from imgcomp.images.tiff_rewriting.unknowns import (
    is_mentioned,
    private_numbers,
    unknown_data,
    vendor_tag,
)

UNWRITABLE = "it is compressed with loss, or in a way that imgcomp cannot write"
_OFFSET_HOLDERS = (288, MAKER_NOTE)  # free space, and a camera maker's notes
_LEAST_TELLING_OFFSET = 1 << 12  # a smaller number could be anything


class ImmovableError(ImageError):
    """The file is sound, but must keep its chunks as they are."""


@dataclass(frozen=True)
class Plan:
    structure: Structure
    storages: dict[int, Storage]  # of the images to take out, by number
    is_pinned: bool
    coded_bytes: int  # that their chunks take

    @classmethod
    def of(cls, data: Blob, max_pixels: int) -> Self:
        """Raises an ImmovableError with the reason if there is none."""
        try:
            structure = Structure(data)
            spans = list(map(structure.block_spans, structure.images))
        except ImageError as error:
            raise ImmovableError("some of its tags are unreadable or misstate a length") from error
        found = ((n, _storage(structure, n, max_pixels)) for n in range(len(structure.images)))
        if not (storages := {number: storage for number, storage in found if storage}):
            raise ImmovableError(UNWRITABLE)
        holes = np.concatenate([spans[number] for number in storages])
        kept = [own for number, own in enumerate(spans) if number not in storages]
        if overlaps(holes, np.concatenate([structure.tag_spans(), *kept])):
            raise ImmovableError("its strips or tiles overlap")
        blocks = (structure.data[start:end] for start, end in holes)
        if structure.margin and not all(map(_has_margins, blocks)):
            raise ImmovableError("its tiles are not laid out as its header says")
        is_pinned = _must_be_pinned(structure, holes)
        if is_pinned and structure.margin and any(map(len, kept)):
            raise ImmovableError("its tiles must keep their order, and its other data their place")
        return cls(structure, storages, is_pinned, int(np.diff(holes).sum()))

    @property
    def keeps_chunks(self) -> bool:
        return len(self.storages) < len(self.structure.images)

    def hollow(self) -> Blob:
        return hollowed(self.structure, self.storages, self.is_pinned)


def pages_of(structure: Structure, number: int, storage: Storage, threads: int) -> list[LazyPage]:
    offsets, sizes = structure.chunks(structure.images[number])
    return stored_pages(storage, structure.data, offsets, sizes, threads)


def stripped_hollow(hollow: Blob, numbers: list[int], name: str) -> Blob:
    """No tag that stays holds an unknown offset, so the result need not be pinned."""
    return hollowed(Structure(strip_blob(hollow, name)), numbers, is_pinned=False)


def _storage(structure: Structure, number: int, max_pixels: int) -> Storage | None:
    image = structure.images[number]
    planes, spans = image.find(METAMORPH_PLANES), structure.block_spans(image)
    storage = Storage.of(structure, image)
    if storage is None or not len(spans) or (planes and planes.items > 1):
        return None
    start, end = spans[0] + [structure.margin, -structure.margin]
    try:
        storage.check_limit(max_pixels)
        if CODECS[storage.compression].may_be_lossy:
            with reading("tiff"):
                storage.read(bytes(structure.data[start:end]), 0)
    except ImageError:
        return None
    return storage


def _has_margins(block: Blob) -> bool:
    size = len(block) - 2 * COG_MARGIN
    ending = bytes(block[max(size, COG_MARGIN) :])  # the chunk's last bytes, and their copy
    is_repeated = with_margins(ending[:-COG_MARGIN]).endswith(ending)
    return is_repeated and int.from_bytes(bytes(block[:COG_MARGIN]), "little") == size


def _must_be_pinned(structure: Structure, holes: np.ndarray) -> bool:
    """Raise if something unknown seems to point at the chunks themselves."""
    unknown, numbers = unknown_data(structure), private_numbers(structure)
    offsets, size = holes[:, 0] + structure.margin, len(structure.data)
    last = np.sort(offsets)[-2:].tolist()  # one alone could turn up by chance
    is_telling = last[-1] >= _LEAST_TELLING_OFFSET
    is_listed = is_telling and all(is_mentioned(structure, offset, unknown) for offset in last)
    if is_listed or np.isin(numbers, offsets[offsets > structure.header_end]).any():
        raise ImmovableError("a vendor's data points at its strips or tiles")
    first = int(holes[:, 0].min())
    if np.diff(holes).sum() == size - first:
        return False  # only chunks follow the first, so nothing else would move
    may_point = ((first <= numbers) & (numbers < size)).any()
    has_notes = any(
        directory.find(code) for directory in structure.directories for code in _OFFSET_HOLDERS
    )
    return bool(unknown or may_point or has_notes or vendor_tag(structure))
