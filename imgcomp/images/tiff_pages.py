"""Which of a TIFF file's images are its pages, and their samples."""

import copy
import io
import json
import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import BinaryIO

import imagecodecs
import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, PREDICTOR, TiffPage

from imgcomp.formats import blobs
from imgcomp.formats.blobs import blob_behind
from imgcomp.formats.page import LazyPage, by_pixel
from imgcomp.formats.placed_pages import placed_pages
from imgcomp.formats.segments import Places, are_valid
from imgcomp.images.source import PageForm, damaged
from imgcomp.images.tiff_directory import METAMORPH_PLANES, SLIDE_SCANNERS
from imgcomp.images.tiff_meaning import as_read
from imgcomp.images.tiff_places import following, places_of
from imgcomp.images.tiff_rewriting.chunks import chunked_page
from imgcomp.images.tiff_rewriting.storage import SHORT_STRIP_ROWS, ChunkGrid

_EXIF_THUMBNAIL, _DNG_VERSION, _HAMAMATSU = 513, 50706, 65420
_MOST_SUB_IMAGES = 64  # of one directory; a pyramid has a dozen
_MOST_PLANES = 1 << 16  # in a file of fewer bytes
_RAW_SENSOR = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)


class _NoFill:
    """Newer releases of tifffile pad a short chunk with the page's fill value, and only log it."""

    def __bool__(self) -> bool:
        raise damaged("tiff", "a strip or tile is cut short")


class Pages:
    """`every` image of the file, and the `full` ones: no pyramid level, thumbnail or mask."""

    def __init__(self, file: BinaryIO, directory_count: int) -> None:
        self.file, self.size = file, file.seek(0, io.SEEK_END)
        file.seek(0)
        self._tiff = tifffile.TiffFile(file, is_lsm=False, is_ndpi=False, is_scanimage=False)
        self.every: list[TiffPage] = []
        for index in range(directory_count):
            page = self._tiff.pages[index].aspage()
            self.every += [page, *self._sub_images(page)]
        for page in self.every:
            vars(page)["fillvalue"] = _NoFill()
        self.mended = [page for page in self.every if self._mend_last_length(page)]
        pictures = [page for page in self.every if page.size and page.shape and not page.is_mask]
        largest = max(pictures, key=_area, default=self.every[0])
        # Slide scanners do not always mark their levels, labels and overviews.
        is_slide = bool(SLIDE_SCANNERS & self.every[0].flags)
        self.full = [page for page in pictures if not _is_reduced(page, largest, is_slide)]
        self.is_raw = any(_DNG_VERSION in page.tags for page in self.every)
        self._counts = [self._plane_count(page) for page in self.full]
        if sum(self._counts) > max(self.size, _MOST_PLANES):
            raise damaged("tiff", "it claims more pages than it can hold")

    def forms(self) -> list[PageForm]:
        counted = zip(map(_form, self.full), self._counts, strict=True)
        return [form for form, count in counted for _ in range(count)]

    @property
    def part_pixels(self) -> int | None:
        """Of the largest strip or tile, if no large page need be whole in memory."""
        pages = zip(self.full, self._counts, strict=True)
        large = [pair for pair in pages if pair[0].nbytes > blobs.IN_MEMORY_BYTES]
        chunked = [page for page, count in large if not self._raw_places(page, count)]
        if not large or not all(map(_is_read_by_chunks, chunked)):
            return None
        return max((math.prod(_chunk_sides(page)) for page in chunked), default=1)

    def decode(self, threads: int) -> Iterator[np.ndarray | LazyPage]:
        for page, count in zip(self.full, self._counts, strict=True):
            is_large = page.nbytes > blobs.IN_MEMORY_BYTES
            try:
                if is_large and (places := self._raw_places(page, count)):
                    stored = placed_pages(blob_behind(self.file), places, *_form(page))
                    yield from (by_pixel(plane, partial(as_read, page)) for plane in stored)
                elif is_large and _is_read_by_chunks(page):
                    yield from (self._lazy_plane(page, plane, threads) for plane in range(count))
                else:
                    yield from self._planes(page, count, threads)
            except Exception as error:
                if is_ordinary(page) or isinstance(error, MemoryError):
                    raise
                return  # the fault may well be the decoder's

    def decode_parts(self) -> Iterator[np.ndarray]:
        """Tile by tile where possible: a slide is huge, and a sparse file may be nearly blank."""
        for page, count in zip(self.full, self._counts, strict=True):
            if _has_readable_chunks(page):
                chunks = (self._chunk(page, number) for number in range(math.prod(page.chunked)))
                yield from (chunk for chunk in chunks if chunk is not None)
            elif is_ordinary(page) and not self._raw_places(page, count):  # or it cannot fail
                yield from self._planes(page, count, 1)

    def _raw_places(self, page: TiffPage, count: int) -> Places | None:
        """Of each plane, if plain strips hold all its samples."""
        is_raw = (page.compression, page.predictor, page.fillorder) == (1, 1, 1)
        is_plain = page.bitspersample not in (2, 4) and _form(page).dtype.kind != "c"
        if not (is_raw and is_plain and is_ordinary(page)) or page.is_tiled or page.is_subsampled:
            return None
        places = places_of(page)
        places = following(places[0], page.nbytes, count) if count > len(places) else places
        held = sum(math.prod(place.shape) for of_plane in places for place in of_plane)
        is_whole = held == count * math.prod(_form(page).shape) and all(page.dataoffsets)
        return places if is_whole and are_valid(places, self.size) else None

    def _lazy_plane(self, page: TiffPage, plane: int, threads: int) -> LazyPage:
        def read_chunk(number: int) -> np.ndarray | None:
            chunk = self._chunk(page, number)
            return None if chunk is None else _interleaved(page, chunk[None])[0]

        grid = ChunkGrid(_form(page).shape, (*_chunk_sides(page), page.shaped[4]), page.imagedepth)
        fill = _interleaved(page, np.full((1,) * 5, page.nodata, page.dtype)).reshape(())
        return chunked_page(grid, plane, read_chunk, fill, threads)

    def _chunk(self, page: TiffPage, number: int) -> np.ndarray | None:
        """(planes, rows, columns, channels); None if it is empty."""
        start, size = page.dataoffsets[number], page.databytecounts[number]
        data = bytes(blob_behind(self.file)[start : start + size]) if start and size else None
        tables = {"jpegtables": page.jpegtables, "jpegheader": page.jpegheader}
        try:
            return page.decode(data, number, **tables)[0]
        except RuntimeError as error:
            return _padded(page, error).decode(data, number, **tables)[0]

    def _planes(self, page: TiffPage, count: int, threads: int) -> Iterator[np.ndarray]:
        if _is_subsampled_without_jpeg(page):  # which only libtiff decodes
            self.file.seek(0)
            rgba = imagecodecs.tiff_decode(self.file.read(), page.index, asrgb=True)
            yield _unflipped(rgba[..., :3], page.tags.valueof("Orientation", 1))
        elif count > page.imagedepth:
            for index in range(count):
                self.file.seek(page.dataoffsets[0] + index * page.nbytes)
                stored = self._tiff.filehandle.read_array(
                    f"{self._tiff.byteorder}{np.dtype(page.dtype).char}", page.size
                )
                yield from _interleaved(page, stored.reshape(page.shaped))
        else:
            yield from _interleaved(page, _samples(page, threads))

    def _mend_last_length(self, page: TiffPage) -> bool:
        """Where a writer gave none, or one past the file's end: it runs up to what must follow."""
        if not page.dataoffsets or not page.databytecounts:
            return False
        start, count = page.dataoffsets[-1], page.databytecounts[-1]
        is_given = count and ("StripByteCounts" in page.tags or "TileByteCounts" in page.tags)
        is_missing = not is_given and len(page.dataoffsets) == 1 and 0 < start < self.size
        if not is_missing and not (start < page.offset and start + count > self.size):
            return False
        end = page.offset if start < page.offset else self.size
        page.databytecounts = (*page.databytecounts[:-1], end - start)
        return True

    def _sub_images(self, page: TiffPage) -> list[TiffPage]:
        """Cameras put a thumbnail first, and the picture itself below it."""
        found = []
        for index, offset in enumerate((page.subifds or ())[:_MOST_SUB_IMAGES]):
            with suppress(Exception):  # a vendor's may be no TIFF directory at all
                self._tiff.filehandle.seek(offset)
                found.append(TiffPage(self._tiff, (page.index, index)))
        return found

    def _plane_count(self, page: TiffPage) -> int:
        """More than one in a volume, and where planes follow the first with no directory."""
        if page.imagedepth > 1 or not page.is_final:
            return page.imagedepth
        declared = 1
        with suppress(ValueError, LookupError, TypeError):
            if METAMORPH_PLANES in page.tags:
                declared = page.tags[METAMORPH_PLANES].count
            elif page.is_imagej and len(self.every) == 1:
                declared = int((self._tiff.imagej_metadata or {})["images"])
            elif (shaped := json.loads(page.shaped_description or "{}"))["truncated"]:
                declared = int(math.prod(map(int, shaped["shape"])) // page.size)
        held = (self.size - page.dataoffsets[0]) // page.nbytes
        if 1 < held < declared:
            raise damaged("tiff", f"it is cut short after {held} of its {declared} pages")
        return max(min(declared, held), 1)  # a page saved from a stack may keep its description


def is_ordinary(page: TiffPage) -> bool:
    """Whether the page is of a kind that always decodes, unless it is damaged."""
    is_compressed_raw = page.photometric in _RAW_SENSOR and page.compression != COMPRESSION.NONE
    return (
        page.dtype is not None
        and page.bitspersample in (1, 2, 4, *range(8, 17), 32, 64)
        and page.compression in tifffile.TIFF.DECOMPRESSORS
        and page.compression != COMPRESSION.OJPEG
        and page.predictor in tifffile.TIFF.UNPREDICTORS
        and (page.predictor == PREDICTOR.NONE or page.bitspersample in (8, 16, 32, 64))
        and not is_compressed_raw
        and _HAMAMATSU not in page.tags  # whose strips are too large for libjpeg
    )


def _has_readable_chunks(page: TiffPage) -> bool:
    """Uncompressed strips need not be what their tags say, and hold no damage that shows."""
    is_cut = page.is_tiled or page.compression != COMPRESSION.NONE
    return is_cut and is_ordinary(page) and not _is_subsampled_without_jpeg(page)


def _is_read_by_chunks(page: TiffPage) -> bool:
    return page.tiledepth == 1 and _has_readable_chunks(page)


def _form(page: TiffPage) -> PageForm:
    dtype = np.dtype(np.uint8 if page.dtype is None or page.dtype == bool else page.dtype)
    return PageForm((page.imagelength, page.imagewidth, page.samplesperpixel), dtype)


def _chunk_sides(page: TiffPage) -> tuple[int, int]:
    return (
        (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)
    )


def _samples(page: TiffPage, threads: int) -> np.ndarray:
    workers = min(threads, page.maxworkers) or 1
    try:
        return page.asarray(squeeze=False, maxworkers=workers)
    except RuntimeError as error:
        padded = _padded(page, error).asarray(squeeze=False, maxworkers=workers)
        return padded[:, :, : page.imagelength]


def _padded(page: TiffPage, error: RuntimeError) -> TiffPage:
    """Some writers fill the last strip up with rows, for which tifffile leaves no room.

    If that cannot be why a decompressor raised `error`, it is raised again.
    """
    rows = page.tags.valueof("RowsPerStrip")
    if page.is_tiled or rows not in range(1, 2 * page.imagelength + SHORT_STRIP_ROWS):
        raise error
    padded = copy.copy(page)
    for cached in "decode", "hash", "chunks", "chunked", "size", "nbytes":
        vars(padded).pop(cached, None)
    padded.rowsperstrip, padded.imagelength = rows, -(-page.imagelength // rows) * rows
    padded.shape = padded.shaped = (*page.shaped[:2], padded.imagelength, *page.shaped[3:])
    return padded


def _is_reduced(page: TiffPage, largest: TiffPage, is_slide: bool) -> bool:
    """Whether it is a smaller copy: marked as one, or placed where only those are."""
    cross = page.imagewidth * largest.imagelength - page.imagelength * largest.imagewidth
    is_similar = abs(cross) <= largest.imagelength + largest.imagewidth  # but for rounding
    is_copy = page.is_reduced or is_slide or (page.is_subifd and is_similar)
    return _area(page) < _area(largest) and (is_copy or _EXIF_THUMBNAIL in page.tags)


def _area(page: TiffPage) -> int:
    return page.imagelength * page.imagewidth


def _is_subsampled_without_jpeg(page: TiffPage) -> bool:
    is_jpeg = page.compression in tifffile.TIFF.IMAGE_COMPRESSIONS
    return page.photometric == PHOTOMETRIC.YCBCR and page.is_subsampled and not is_jpeg


def _unflipped(picture: np.ndarray, orientation: int) -> np.ndarray:
    """libtiff's RGB is mirrored as the orientation asks, though never transposed."""
    rows = -1 if orientation in (3, 4, 7, 8) else 1
    columns = -1 if orientation in (2, 3, 6, 7) else 1
    return picture[::rows, ::columns]


def _interleaved(page: TiffPage, stored: np.ndarray) -> np.ndarray:
    """tifffile's (separate channels, depth, H, W, contiguous channels) as (depth, H, W, C)."""
    planes = np.moveaxis(stored, 0, -1).reshape(*stored.shape[1:4], -1)
    return as_read(page, planes.astype(np.uint8) if planes.dtype == bool else planes)
