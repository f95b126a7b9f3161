"""Whether a TIFF file has all its samples, and whether they and its tags are all that it has."""

import heapq
import math
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from tifffile import COMPRESSION, PHOTOMETRIC, TiffPage

from imgcomp.errors import ImageError
from imgcomp.images.jpeg_stream import check_stream
from imgcomp.images.source import damaged, trailing_data
from imgcomp.images.tiff_directory import Directory, DirectoryReader, Field
from imgcomp.images.tiff_meaning import LAB, PLAIN
from imgcomp.images.tiff_pages import Pages, is_ordinary
from imgcomp.images.tiff_writer import COLOUR_MAP_TAG, HEIGHT_TAG, WIDTH_TAG

_FIRST_TAG, _SUB_DIRECTORIES = 254, 330
# Tags that point elsewhere in the file or mark a format that does: old JPEG, fax profiles,
# Olympus, MetaMorph, FluoView, Zeiss, NIH, DNG and Hamamatsu.
_POINTER_TAGS = {513, 400, 33560, 33628, 33629, 33630, 33631, 34361, 34362, 34412, 43314, 50706}
_POINTER_TAGS |= {65420}
_POINTER_TYPES = (13, 18)
# Their decoders take a stream that ends early for a whole one.
_FAX = (COMPRESSION.CCITTRLE, COMPRESSION.CCITTFAX3, COMPRESSION.CCITTFAX4)
_LONGEST_GAP = 1 << 20  # more than any padding
_FILE_HEADER = re.compile(rb"(?:II\*\0|MM\0\*).{4}|(?:II\+\0|MM\0\+).{12}", re.DOTALL)

Span = tuple[int, int]  # where a part of the file starts and ends


def check_segments(pages: Pages) -> None:
    """Raise if strips or tiles are missing.

    A writer may overstate the last one's length. That is left to decoding, where that will tell.
    """
    decoded = {page.offset for page in pages.full if is_ordinary(page)}
    for page in pages.every:
        spans, is_decoded = _spans(page), page.offset in decoded
        if is_decoded and len(spans) < math.prod(page.chunked) and not page.is_contiguous:
            raise damaged("tiff", "some of its strips or tiles are missing")
        will_tell = is_decoded and page.compression not in _FAX
        for start, end in spans:
            if end > max(start, pages.size) and not (will_tell and start < pages.size):
                raise damaged("tiff")


def check_last_link(pages: Pages, reader: DirectoryReader) -> None:
    """Raise if the last page links to one that was cut off. Writers also leave junk there."""
    link, counter = reader.following, reader.dialect.entry_count
    if not link or link in {page.offset for page in pages.every}:
        return
    if link + counter.size + 2 <= pages.size:
        pages.file.seek(link)
        (count,) = counter.unpack(pages.file.read(counter.size))
        (first_tag,) = struct.unpack(reader.dialect.order + "H", pages.file.read(2))
        is_whole = link + counter.size + count * reader.dialect.entry.size <= pages.size
        is_junk = is_whole or first_tag not in range(_FIRST_TAG, WIDTH_TAG + 1)
    else:  # a file that was cut ends within a page, or not far short of the next
        segments = [span for page in pages.every for span in _spans(page)]
        end = max(end for _, end in reader.spans + segments)
        is_junk = link > 4 * pages.size and 0 <= pages.size - end < 16
    if not is_junk:
        raise damaged("tiff")


def obstacle_to_rebuilding(
    pages: Pages, reader: DirectoryReader, directories: list[Directory]
) -> str | None:
    """Why the samples and tags would not bring the file back whole, if they would not."""
    if not reader.is_whole or reader.following:
        return "some of its tags are unreadable or repeated"
    if len(pages.full) != len(pages.every) or any(_SUB_DIRECTORIES in tags for tags in directories):
        return "it holds a pyramid or other sub-images"
    for page, directory in zip(pages.full, directories, strict=True):
        if obstacle := _tag_obstacle(directory) or _sample_obstacle(page):
            return obstacle
    if len({(page.bitspersample, page.photometric, page.extrasamples) for page in pages.full}) > 1:
        return "its pages differ in depth or in kind of colour"
    if any(tags.get(COLOUR_MAP_TAG) != directories[0].get(COLOUR_MAP_TAG) for tags in directories):
        return "its pages have different palettes"
    if len(pages.forms()) > len(directories):
        return "it is a stack with one directory for all its pages"
    segments = [span for page in pages.full for span in _spans(page)]
    if pages.mended or any(end > pages.size for _, end in segments):
        return "it misstates the length of a strip or tile"
    return _undescribed_data(pages, reader.spans + segments, directories)


def jpeg_complaint(pages: Pages) -> str | None:
    """Raise if a JPEG stream has lost data, and return any lesser irregularity."""
    ordinary = filter(is_ordinary, pages.full)
    found = {complaint for page in ordinary for complaint in _jpeg_complaints(page, pages.file)}
    return min(found, default=None)


def _spans(page: TiffPage) -> list[Span]:
    """Of its strips or tiles."""
    places = zip(page.dataoffsets, page.databytecounts, strict=False)
    return [(offset, offset + count) for offset, count in places]


def _undescribed_data(pages: Pages, spans: list[Span], directories: list[Directory]) -> str | None:
    """Any private tag could point into a gap between the `spans`, so each must be known litter."""
    values = [field.value for field in directories[-1].values() if isinstance(field, Field)]
    values.sort(key=len, reverse=True)
    position, ahead = 0, sorted([*spans, (pages.size, pages.size)])
    while ahead:
        start, end = ahead[0]
        is_alignment = start == position + 1 and start % 2 == 0 and start < pages.size
        if start <= position or is_alignment or _is_litter(pages.file, (position, start), values):
            position = max(position, end)
            heapq.heappop(ahead)
        elif earlier := _superseded_directory(pages, position + position % 2, directories[0]):
            position += position % 2
            for span in earlier:
                heapq.heappush(ahead, span)
        else:
            return "it holds data that its tags do not describe"
    return None


def _is_litter(file: BinaryIO, gap: Span, values: list[bytes]) -> bool:
    """Padding, the header that Pillow puts before each page, and tifffile's copies of `values`."""
    if gap[1] - gap[0] > _LONGEST_GAP:
        return False
    file.seek(gap[0])
    rest = _FILE_HEADER.sub(b"", file.read(gap[1] - gap[0]), count=1)
    for value in values:
        rest = rest.replace(value, b"", 1) if len(value) > 4 else rest
    return not trailing_data(rest)


def _superseded_directory(pages: Pages, position: int, current: Directory) -> list[Span]:
    """libtiff changes a tag by writing the directory anew, and leaves the old one where it was."""
    reader = DirectoryReader(pages.file)
    reader.following = position
    with suppress(ImageError):
        old = reader.next_directory()
        if reader.is_whole and all(
            old.get(code) == current[code] for code in (WIDTH_TAG, HEIGHT_TAG)
        ):
            return reader.spans
    return []


def _jpeg_complaints(page: TiffPage, file: BinaryIO) -> Iterator[str]:
    if page.compression != COMPRESSION.JPEG:
        return
    tables = (page.jpegtables or b"")[:-2]  # a stream of its own, here without its end marker
    max_pixels = max(4 * math.prod(page.chunks), 1 << 20)  # writers may pad a segment
    for offset, count in zip(page.dataoffsets, page.databytecounts, strict=False):
        file.seek(offset)
        segment = file.read(min(count, 8 * max_pixels))
        stream = tables + segment[2:] if tables else segment
        if segment and (complaint := check_stream(stream, max_pixels)):
            yield complaint


def _tag_obstacle(directory: Directory) -> str | None:
    for code, field in directory.items():
        if code in _POINTER_TAGS or (not isinstance(field, dict) and field.type in _POINTER_TYPES):
            return f"its tag {code} points to data in a vendor's own form"
    return None


def _sample_obstacle(page: TiffPage) -> str | None:
    depth, channels = page.bitspersample, page.samplesperpixel
    is_packed = (depth in (1, 2, 4) and channels == 1) or depth in range(9, 16)
    if page.imagedepth > 1:
        return "it is a volume"
    if page.dtype is None or (
        depth != 8 * page.dtype.itemsize and not (is_packed and page.dtype.kind in "bu")
    ):
        return f"its samples have {depth} bits"
    if not is_ordinary(page):
        return "it is compressed in a rare way"
    if 0 in page.databytecounts or 0 in page.dataoffsets:
        return "some of its tiles are left empty"
    if page.compression == COMPRESSION.JPEG:
        is_known = page.shaped[0] == 1 and channels in (1, 3)
    else:
        is_known = page.photometric in (*PLAIN, *LAB, PHOTOMETRIC.SEPARATED)
    return None if is_known else "its kind of colour cannot be written again"
