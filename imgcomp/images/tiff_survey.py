"""Whether a TIFF file has all its samples, and whether they and its tags are all that it has.

The second matters where a file is written from its pages alone: by `restore`, and by release 0.1.0.
"""

import math
import struct
from collections.abc import Iterator
from typing import BinaryIO

from tifffile import COMPRESSION, PHOTOMETRIC, TiffPage

from imgcomp.errors import ImageError
from imgcomp.formats.blobs import blob_behind
from imgcomp.images.jpeg_stream import check_stream
from imgcomp.images.source import damaged
from imgcomp.images.tiff_directory import Directory, DirectoryReader
from imgcomp.images.tiff_meaning import LAB, PLAIN
from imgcomp.images.tiff_pages import Pages, is_ordinary
from imgcomp.images.tiff_rewriting.structure import SUB_DIRECTORIES, Span, Structure
from imgcomp.images.tiff_rewriting.unknowns import unknown_data, vendor_tag
from imgcomp.images.tiff_writer import COLOUR_MAP_TAG, WIDTH_TAG

_FIRST_TAG = 254
_MISSTATED = "it misstates the length of a strip or tile"
# Their decoders take a stream that ends early for a whole one.
_FAX = (COMPRESSION.CCITTRLE, COMPRESSION.CCITT_T4, COMPRESSION.CCITT_T6)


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
    if len(pages.full) != len(pages.every) or any(SUB_DIRECTORIES in tags for tags in directories):
        return "it holds a pyramid or other sub-images"
    if obstacle := next(filter(None, map(_sample_obstacle, pages.full)), None):
        return obstacle
    if len({(page.bitspersample, page.photometric, page.extrasamples) for page in pages.full}) > 1:
        return "its pages differ in depth or in kind of colour"
    if any(tags.get(COLOUR_MAP_TAG) != directories[0].get(COLOUR_MAP_TAG) for tags in directories):
        return "its pages have different palettes"
    if len(pages.forms()) > len(directories):
        return "it is a stack with one directory for all its pages"
    try:
        structure = Structure(blob_behind(pages.file))
        has_unknown_data = bool(unknown_data(structure))
    except ImageError:
        return _MISSTATED
    if code := vendor_tag(structure):
        return f"its tag {code} points to data in a vendor's own form"
    if pages.mended:
        return _MISSTATED
    return "it holds data that its tags do not describe" if has_unknown_data else None


def jpeg_complaint(pages: Pages) -> str | None:
    """Raise if a JPEG stream has lost data, and return any lesser irregularity."""
    ordinary = filter(is_ordinary, pages.full)
    found = {complaint for page in ordinary for complaint in _jpeg_complaints(page, pages.file)}
    return min(found, default=None)


def _spans(page: TiffPage) -> list[Span]:
    """Of its strips or tiles."""
    places = zip(page.dataoffsets, page.databytecounts, strict=False)
    return [(offset, offset + count) for offset, count in places]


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
