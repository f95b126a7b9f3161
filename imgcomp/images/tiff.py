"""TIFF. tifffile decodes the samples; each page's other tags are carried as they are."""

import math
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffPage

from imgcomp.channels import Channels
from imgcomp.images import description as records
from imgcomp.images.description import Description, Record
from imgcomp.images.directory import SHORT, Directory, DirectoryReader, has_maker_note, parse_exif
from imgcomp.images.jpeg_stream import check_stream
from imgcomp.images.metadata import STORAGE_TAGS
from imgcomp.images.samples import palette_record, stretch
from imgcomp.images.source import SourceImage, damaged, page_shape, trailing_data
from imgcomp.images.tiff_writer import COLOUR_MAP_TAG, PHOTOMETRIC_TAG, write

__all__ = ["read", "write"]

_NO_DATA, _SUB_DIRECTORIES = 42113, 330
_YCBCR_TAGS = (529, 532)
# Tags that point elsewhere in the file or mark a format that does: old JPEG, fax profiles,
# Olympus, MetaMorph, FluoView, Zeiss, NIH, DNG and Hamamatsu.
_POINTER_TAGS = {513, 400, 33560, 33628, 33629, 33630, 33631, 34361, 34362, 34412, 43314, 50706}
_POINTER_TAGS |= {65420}
_POINTER_TYPES = (13, 18)
_LAB = (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB, PHOTOMETRIC.ITULAB)
_PLAIN = (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
# Unused bytes that are normal: padding, and the old directory that an editor leaves behind.
_SLACK, _SLACK_PER_SEGMENT = 4096, 64


def read(file: BinaryIO) -> SourceImage:
    reader = DirectoryReader(file)
    directories = _directories(reader)
    file.seek(0)
    tiff = tifffile.TiffFile(file, is_lsm=False, is_ndpi=False, is_scanimage=False)
    first = _page(tiff, 0)
    obstacle = _survey(tiff, reader, directories, file)
    page_count = 1 if _differ(tiff, len(directories)) else len(directories)
    if page_count < len(directories):
        obstacle = "its pages differ in size or type, as those of a pyramid do"
    elif any(
        tags.get(COLOUR_MAP_TAG) != directories[0].get(COLOUR_MAP_TAG) for tags in directories
    ):
        obstacle = "its pages have different palettes"
    is_readable = first.dtype is not None and first.compression in tifffile.TIFF.DECOMPRESSORS

    def decode() -> Iterator[np.ndarray]:
        for index in range(page_count if is_readable else 0):
            yield from _planes(_page(tiff, index))

    def examine(description: Description) -> str | None:
        pages = (_page(tiff, index) for index in range(0 if obstacle else page_count))
        complaints = {complaint for page in pages for complaint in _jpeg_complaints(page, file)}
        return min(complaints, default=None) or _maker_note(description)

    shape = page_shape(first.imagelength, first.imagewidth, first.samplesperpixel)
    if (planes := page_count * first.imagedepth) > 1:
        shape = (planes, first.imagelength, first.imagewidth, first.samplesperpixel)
    alphas = [kind in _ALPHAS for kind in first.extrasamples]
    is_colour = first.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.SEPARATED)
    return SourceImage(
        shape,
        np.dtype(np.uint8 if first.dtype is None or first.dtype == bool else first.dtype),
        Description("tiff", tuple(_records(first, reader, directories))),
        decode,
        indexed=first.photometric in (PHOTOMETRIC.PALETTE, *_LAB)
        or first.bitspersample in (1, 2, 4)
        or any(alphas[:-1])
        or any(_NO_DATA in directory for directory in directories),
        unkeepable=obstacle if is_readable else "its compression or sample type is unknown",
        frames=len(directories) * first.imagedepth,
        declared_channels=Channels(
            colour=is_colour and first.samplesperpixel >= 3,
            alpha=any(alphas[-1:]) and first.samplesperpixel > 1,
        ),
        examine=examine,
    )


def _directories(reader: DirectoryReader) -> list[Directory]:
    found: dict[int, Directory] = {}
    while position := reader.following:
        if position in found:
            raise damaged("tiff", "its pages form a loop")
        found[position] = reader.next_directory()
    if reader.is_cut_short:
        raise damaged("tiff")
    if not found:
        raise damaged("tiff", "it has no pages")
    return list(found.values())


def _page(tiff: tifffile.TiffFile, index: int) -> TiffPage:
    return tiff.pages[index].aspage()


def _jpeg_complaints(page: TiffPage, file: BinaryIO) -> Iterator[str]:
    if page.compression != COMPRESSION.JPEG:
        return
    tables = (page.jpegtables or b"")[:-2]  # a stream of its own, here without its end marker
    max_pixels = max(4 * math.prod(page.chunks), 1 << 20)  # writers may pad a segment
    for offset, count in zip(page.dataoffsets, page.databytecounts, strict=False):
        file.seek(offset)
        segment = file.read(count)
        if complaint := check_stream(tables + segment[2:] if tables else segment, max_pixels):
            yield complaint


def _planes(page: TiffPage) -> np.ndarray:
    """A page as (depth, H, W, C); only volumes have a depth over 1."""
    stored = page.asarray(squeeze=False, maxworkers=1)
    planes = np.moveaxis(stored, 0, -1).reshape(*stored.shape[1:4], -1)
    if planes.dtype == bool:
        planes = planes.astype(np.uint8)
    if _is_inverted_on_reading(page):
        planes = 2**page.bitspersample - 1 - planes
    if (factor := stretch(page.bitspersample, page.photometric == PHOTOMETRIC.PALETTE)) > 1:
        planes *= factor
    return planes


def _is_inverted_on_reading(page: TiffPage) -> bool:
    """As by Pillow, which leaves deeper white-is-zero samples alone."""
    is_plain_grey = page.samplesperpixel == 1 and page.dtype in (bool, np.uint8)
    return page.photometric == PHOTOMETRIC.MINISWHITE and is_plain_grey


def _records(
    first: TiffPage, reader: DirectoryReader, directories: list[Directory]
) -> Iterator[Record]:
    if isinstance(first.bitspersample, int) and 0 < first.bitspersample < 16:
        yield from records.depth_records(first.bitspersample)
    if reader.dialect.is_big:
        yield records.BIG_TIFF, b"\1"
    if first.photometric == PHOTOMETRIC.PALETTE and first.colormap is not None:
        # Some writers put 8-bit colours into the 16-bit map.
        yield palette_record(first.colormap.T >> (8 if first.colormap.max() > 255 else 0))
    elif first.photometric == PHOTOMETRIC.SEPARATED and first.samplesperpixel == 4:
        yield records.INK, records.CMYK
    elif first.photometric == PHOTOMETRIC.MINISWHITE and first.dtype == np.uint16:
        yield records.INK, records.WHITE_IS_ZERO
    elif (
        first.photometric not in (*_PLAIN, PHOTOMETRIC.YCBCR)
        or EXTRASAMPLE.ASSOCALPHA in first.extrasamples
        or (first.photometric == PHOTOMETRIC.MINISWHITE and not _is_inverted_on_reading(first))
    ):
        yield records.INK, records.OTHER_INK
    for directory in directories:
        kept = {code: field for code, field in directory.items() if code not in STORAGE_TAGS}
        if first.photometric == PHOTOMETRIC.YCBCR:  # the JPEG decoder returns RGB
            kept = {code: field for code, field in kept.items() if code not in _YCBCR_TAGS}
            kept[PHOTOMETRIC_TAG] = reader.dialect.field(SHORT, PHOTOMETRIC.RGB)
        yield records.TIFF_TAGS, reader.dialect.to_exif(kept)


def _differ(tiff: tifffile.TiffFile, count: int) -> bool:
    pages = (_page(tiff, index) for index in range(count))
    forms = {(p.shaped, p.dtype, p.bitspersample, p.photometric, p.extrasamples) for p in pages}
    return len(forms) > 1


def _survey(
    tiff: tifffile.TiffFile, reader: DirectoryReader, directories: list[Directory], file: BinaryIO
) -> str | None:
    """Raise if samples are missing, and return any reason why the file cannot be rebuilt."""
    obstacle = None if reader.is_whole else "some of its tags are unreadable or repeated"
    used, end = reader.bytes_read + _SLACK, reader.end
    for index, directory in enumerate(directories):
        page = _page(tiff, index)
        obstacle = obstacle or _tag_obstacle(directory) or _sample_obstacle(page)
        for offset, count in zip(page.dataoffsets, page.databytecounts, strict=False):
            used, end = used + count + _SLACK_PER_SEGMENT, max(end, offset + count)
        segments = min(len(page.dataoffsets), len(page.databytecounts))
        if end > reader.size or (not obstacle and segments < math.prod(page.chunked)):
            raise damaged("tiff")
    if obstacle or used < reader.size:
        return obstacle or "it holds data that its tags do not describe"
    file.seek(end)
    rest = file.read()
    for field in directories[
        -1
    ].values():  # tifffile leaves spare copies of values that pages share
        if not isinstance(field, dict) and len(field.value) > reader.dialect.offset.size:
            rest = rest.replace(field.value, b"", 1)
    return trailing_data(rest)


def _tag_obstacle(directory: Directory) -> str | None:
    if _SUB_DIRECTORIES in directory:
        return "it holds a pyramid or other sub-images"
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
    if 0 in page.databytecounts or 0 in page.dataoffsets:
        return "some of its tiles are left empty"
    if page.compression == COMPRESSION.JPEG:
        is_known = page.shaped[0] == 1 and channels in (1, 3)
    else:
        is_known = page.photometric in (*_PLAIN, *_LAB, PHOTOMETRIC.SEPARATED)
    return None if is_known else "its kind of colour cannot be written again"


def _maker_note(description: Description) -> str | None:
    for tags in set(description.every(records.TIFF_TAGS)):
        if has_maker_note(parse_exif(tags)[1]):
            return "its camera maker's notes cannot be moved"
    return None
