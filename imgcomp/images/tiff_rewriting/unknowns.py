"""What a TIFF file holds that may point into it in ways that imgcomp cannot follow."""

import heapq
import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from imgcomp.errors import ImageError
from imgcomp.formats.blobs import CHUNK_BYTES, Blob, open_blob
from imgcomp.formats.inserts import Span
from imgcomp.images.source import trailing_data
from imgcomp.images.tiff_directory import LONG, LONG8, DirectoryReader
from imgcomp.images.tiff_rewriting.structure import POINTER_TAGS, Entry, Structure

# Tags that point elsewhere in the file or mark a format that does: old JPEG, fax
# profiles, Olympus, MetaMorph, FluoView, Zeiss, NIH, DNG and Hamamatsu.
_VENDOR_TAGS = {513, 400, 33560, 33628, 33629, 33630, 33631, 34361, 34362, 34412, 43314}
_VENDOR_TAGS |= {50706, 65420}
_DIRECTORY_TYPES = (13, 18)
_FIRST_PRIVATE_TAG = 32768
_PRIVATE_NUMBERS = {32997, 32998, 50674, 50838}  # depths, LERC's options, ImageJ's lengths
_SIZE_TAGS = (256, 257)
_LONGEST_GAP = 1 << 20  # more than any padding
_FILE_HEADER = re.compile(rb"(?:II\*\0|MM\0\*).{4}|(?:II\+\0|MM\0\+).{12}", re.DOTALL)


def vendor_tag(structure: Structure) -> int | None:
    """The first tag that is known to hold offsets in a form of its own."""
    for directory in structure.directories:
        for code, type, *_ in directory.entries:
            if code in _VENDOR_TAGS or (type in _DIRECTORY_TYPES and code not in POINTER_TAGS):
                return code
    return None


def private_numbers(structure: Structure) -> np.ndarray:
    """Those that are wide enough to be offsets, in tags that imgcomp does not know."""
    wide = (entry for entry in _private_entries(structure) if entry.type in (LONG, LONG8))
    return np.concatenate([np.empty(0, np.int64), *map(structure.numbers, wide)])


def gaps(structure: Structure) -> list[Span]:
    """The runs of bytes that belong to no directory, value or chunk."""
    end = np.full((1, 2), len(structure.data))
    spans = np.concatenate(
        [structure.tag_spans(), *map(structure.block_spans, structure.images), end]
    )
    spans = spans[np.argsort(spans[:, 0])]
    between = np.column_stack([np.maximum.accumulate(spans[:-1, 1]), spans[1:, 0]])
    return list(map(tuple, between[between[:, 0] < between[:, 1]].tolist()))


def unknown_data(structure: Structure) -> list[Span]:
    """The gaps that are not known litter. Any private tag could point into one."""
    last = structure.images[-1]
    copied = (entry for entry in last.entries if entry.code != last.table_tags[0])
    values = sorted(map(structure.value, copied), key=len, reverse=True)
    known: list[Span] = []  # a heap of the parts of superseded directories
    found = []
    for position, end in gaps(structure):
        while position < end:
            stop = min(known[0][0], end) if known else end
            is_alignment = stop == position + 1 and stop % 2 == 0 and stop < len(structure.data)
            if stop <= position:
                position = max(position, heapq.heappop(known)[1])
            elif is_alignment or _is_litter(structure.data[position:stop], values):
                position = stop
            elif earlier := _superseded_directory(structure, position + position % 2):
                position += position % 2
                for span in earlier:
                    heapq.heappush(known, span)
            else:
                found.append((position, stop))
                position = stop
    return found


def is_mentioned(structure: Structure, offset: int, unknown: list[Span]) -> bool:
    """Whether `unknown` data or a private tag holds this number, as an index of chunks would."""
    word = (offset & 0xFFFFFFFF).to_bytes(4, "little" if structure.dialect.order == "<" else "big")
    for start, end in [*unknown, *(entry.value_span for entry in _private_entries(structure))]:
        for at in range(start, end, CHUNK_BYTES):
            if word in bytes(structure.data[at : min(at + CHUNK_BYTES + len(word), end)]):
                return True
    return False


def _private_entries(structure: Structure) -> Iterator[Entry]:
    known = {*POINTER_TAGS, *_PRIVATE_NUMBERS}
    entries = (entry for image in structure.images for entry in image.entries)
    return (e for e in entries if e.code >= _FIRST_PRIVATE_TAG and e.code not in known)


def _is_litter(gap: Blob, values: list[bytes]) -> bool:
    """Padding, the header that Pillow puts before each page, and tifffile's copies of `values`."""
    if len(gap) > _LONGEST_GAP:
        return False
    rest = _FILE_HEADER.sub(b"", bytes(gap), count=1)
    for value in values:
        rest = rest.replace(value, b"", 1) if len(value) > 4 else rest
    return not trailing_data(rest)


def _superseded_directory(structure: Structure, position: int) -> list[Span]:
    """libtiff changes a tag by writing the directory anew, and leaves the old one where it was."""
    first, reader = structure.images[0], DirectoryReader(open_blob(structure.source))
    reader.following = position
    with suppress(ImageError):
        old = reader.next_directory()
        sizes = [list(reader.dialect.numbers(old.get(code))) for code in _SIZE_TAGS]
        current = [structure.numbers(first.find(code)).tolist() for code in _SIZE_TAGS]
        if reader.is_whole and all(sizes) and sizes == current:
            return reader.spans
    return []
