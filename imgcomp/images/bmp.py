"""BMP. The file's own header is carried, with its palette, resolution and colour space."""

import io
import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL.BmpImagePlugin import BmpImageFile

from imgcomp.formats.blobs import Blob, blob_behind
from imgcomp.formats.inserts import RawArray
from imgcomp.formats.layout import Layout
from imgcomp.formats.page import LazyPage, Page, bands, by_pixel
from imgcomp.formats.placed_pages import placed_pages
from imgcomp.formats.segments import Place
from imgcomp.images.bmp_places import guesser
from imgcomp.images.description import HEADER, Description, depth_records
from imgcomp.images.metadata import Metadata
from imgcomp.images.pillow_bridge import to_page
from imgcomp.images.samples import pack_rows, palette_record
from imgcomp.images.source import Codes, SourceImage, damaged, page_shape, trailing_data

_FIXED = struct.Struct("<2sIIIIiiHHIIiiII")
_FILE_HEADER_BYTES, _INFO_BYTES, _V4_INFO_BYTES = 14, 40, 108
_COLOUR_SPACE_AT = 70
_RAW, _RUNS, _MASKED, _ALPHA_MASKED = 0, (1, 2), 3, 6
_BYTE_MASKS = (0xFF, 0xFF00, 0xFF0000, 0xFF000000)
_RARE = "it is a kind of BMP that imgcomp does not write"
_BGRA = [2, 1, 0, 3]
_GREYS = np.arange(256, dtype=np.uint8).repeat(3).reshape(-1, 3)


class _Header(NamedTuple):
    magic: bytes
    file_bytes: int
    reserved: int
    start: int
    info_bytes: int
    width: int
    height: int  # negative where the top row comes first
    planes: int
    depth: int
    compression: int
    image_bytes: int
    x_density: int
    y_density: int
    colours: int
    important_colours: int

    @property
    def row_bytes(self) -> int:
        return (self.width * self.depth + 31) // 32 * 4

    def stored_page(self, data: Blob) -> np.ndarray | LazyPage:
        """Of raw rows: each pixel's bytes as they lie, or its index."""
        shape = abs(self.height), self.width, max(self.depth // 8, 1)
        start, step = self.start, self.row_bytes
        if self.height > 0:
            start, step = start + (self.height - 1) * step, -step
        place = Place(start, (0, 0, 0), shape, (step, shape[2], 1), min(self.depth, 8))
        return next(placed_pages(data, [[place]], shape, np.dtype(np.uint8)))

    def stored_words(self) -> list[RawArray]:
        """Pixels of 16 or 32 bits, whose bytes stand in for channels that lie under other masks."""
        if (
            self.depth not in (16, 32)
            or self.info_bytes < _INFO_BYTES
            or self.width * self.height == 0
        ):
            return []
        size = self.depth // 8
        shape = 1, abs(self.height), abs(self.row_bytes) // size, size
        return [RawArray(self.start, shape, np.dtype(np.uint8))]

    def rows(self, page: np.ndarray) -> np.ndarray:
        return page if self.height < 0 else page[::-1]


def read(file: BinaryIO) -> SourceImage:
    image, head = _read(file), bytes(blob_behind(file)[: _FIXED.size])
    image.guess_places = guesser(head.ljust(_FIXED.size, b"\0"), image.page_form(0).shape)
    return image


def _read(file: BinaryIO) -> SourceImage:
    data = blob_behind(file)
    header = _Header(*_FIXED.unpack(file.read(_FIXED.size).ljust(_FIXED.size, b"\0")))
    head = bytes(data[: max(header.start, _FILE_HEADER_BYTES + _V4_INFO_BYTES)])
    order = _byte_order(header, head)
    height, width = abs(header.height), header.width
    size = header.image_bytes if header.compression in _RUNS else height * header.row_bytes
    is_indexed = header.depth in (1, 4, 8) and header.compression in (_RAW, *_RUNS)
    count = (header.colours or 1 << header.depth) if is_indexed else 0
    table_start = _FILE_HEADER_BYTES + header.info_bytes
    if (
        header.info_bytes < _INFO_BYTES
        or not (order or is_indexed)
        or not table_start + 4 * count <= header.start <= len(data) - size
    ):
        return replace(_rare_kind(header, bytes(data)), inserts=header.stored_words)
    if width < 0:
        raise damaged("bmp", "its width is negative")
    records = Metadata(pixels_per_metre=(header.x_density, header.y_density)).to_records()
    compression = _RAW if header.compression in _RUNS else header.compression
    carried = header._replace(file_bytes=0, image_bytes=0, compression=compression)
    records.append((HEADER, _FIXED.pack(*carried) + head[_FIXED.size : header.start]))
    has_palette = False
    if len(order) == 4 and width * height and not _has_alpha(header, head):
        pixels = header.stored_page(data)
        if not any(pixels[band][..., order[3]].any() for band in bands(pixels)):
            order = order[:3]  # else the spare byte is alpha, as many programs write it
    elif not order:
        palette = np.frombuffer(head, np.uint8, 4 * count, table_start).reshape(-1, 4)[:256, 2::-1]
        if has_palette := not np.array_equal(palette, _GREYS):
            records += [*depth_records(header.depth), palette_record(palette)]

    def decode() -> Iterator[np.ndarray | LazyPage]:
        if header.compression in _RUNS:
            yield _indices(header, bytes(data))
        else:
            yield by_pixel(header.stored_page(data), lambda raw: raw.take(order or [0], axis=2))

    return SourceImage(
        page_shape(height, width, len(order) or 1),
        np.dtype(np.uint8),
        Description("bmp", tuple(records)),
        decode,
        part_pixels=None if header.compression in _RUNS else 1,
        codes=Codes.PALETTE if has_palette else None,
        unkeepable=trailing_data(data[header.start + size :]) or _calibration(header, head),
    )


def write(file: BinaryIO, pages: Iterable[Page], layout: Layout, description: Description) -> None:
    (page,) = pages
    head = description.first(HEADER) or _new_head(layout, Metadata.of(description))
    header = _Header(*_FIXED.unpack_from(head))
    if (abs(header.height), header.width) != page.shape[:2] or header.depth > 32:
        raise ValueError("its header is that of another image")
    order, size = _byte_order(header, head), layout.height * header.row_bytes
    header = header._replace(file_bytes=len(head) + size, start=len(head), image_bytes=size)
    file.write(_FIXED.pack(*header) + head[_FIXED.size :])
    for band in map(page.__getitem__, bands(page)[:: 1 if header.height < 0 else -1]):
        if order:
            samples = np.zeros((*band.shape[:2], len(order)), np.uint8)
            samples[..., order[: layout.channels]] = band
        else:
            samples = band if header.depth == 8 else pack_rows(band, header.depth, has_palette=True)
        rows = header.rows(samples).reshape(len(band), -1)
        file.write(np.pad(rows, ((0, 0), (0, header.row_bytes - rows.shape[1]))).tobytes())


def resized_head(
    head: bytes, width: int, height: int, scaled: Callable[[int, int], list[int]]
) -> bytes:
    """`scaled` gives the new pixels to a metre, across and down, for the old."""
    old = _Header(*_FIXED.unpack_from(head))
    across, down = scaled(old.x_density, old.y_density)
    height = -height if old.height < 0 else height
    new = old._replace(width=width, height=height, x_density=across, y_density=down)
    return _FIXED.pack(*new) + head[_FIXED.size :]


def _byte_order(header: _Header, head: bytes) -> list[int]:
    """The places in a pixel of red, green, blue and any fourth byte; none if they are not bytes."""
    if header.compression == _RAW and header.depth in (24, 32):
        return _BGRA[: header.depth // 8]
    if header.compression == _MASKED and header.depth == 32:
        masks = struct.unpack_from("<3I", head, _FIXED.size)
        if len(spare := set(_BYTE_MASKS) - set(masks)) == 1:
            return [_BYTE_MASKS.index(mask) for mask in (*masks, *spare)]
    return []


def _has_alpha(header: _Header, head: bytes) -> bool:
    alpha_mask = head[_FIXED.size + 12 : _FILE_HEADER_BYTES + header.info_bytes][:4]
    return header.compression == _MASKED and any(alpha_mask)


def _calibration(header: _Header, head: bytes) -> str | None:
    space = head[_COLOUR_SPACE_AT : _FILE_HEADER_BYTES + _V4_INFO_BYTES]
    is_calibrated = header.info_bytes >= _V4_INFO_BYTES and not any(space[:4]) and any(space[4:])
    return "it has a calibrated colour space" if is_calibrated else None


def _indices(header: _Header, data: bytes) -> np.ndarray:
    # Pillow misreads the depth of images whose palette it finds grey, so give it a red entry.
    at = _FILE_HEADER_BYTES + header.info_bytes
    return to_page(BmpImageFile(io.BytesIO(data[:at] + b"\0\0\xff" + data[at + 3 :])))


def _rare_kind(header: _Header, data: bytes) -> SourceImage:
    """Old or irregular headers, and rare kinds of pixel."""
    try:
        image = BmpImageFile(io.BytesIO(data))
    except OSError as error:
        if header.compression in (_MASKED, _ALPHA_MASKED) and header.depth in (16, 32):
            return _bit_fields(header, data)
        if "Unsupported" in str(error) and header.file_bytes <= len(data):
            return SourceImage.without_pixels("bmp", _RARE)
        raise
    records = []
    if image.mode == "P" and image.palette:
        entries = np.frombuffer(bytes(image.palette.palette), np.uint8)
        records = [palette_record(entries.reshape(-1, len(image.palette.rawmode or ""))[:, 2::-1])]
    return SourceImage(
        page_shape(image.height, image.width, len(image.getbands())),
        np.dtype(np.uint8),
        Description("bmp", tuple(records)),
        lambda: [to_page(BmpImageFile(io.BytesIO(data)))],
        unkeepable=_RARE,
    )


def _bit_fields(header: _Header, data: bytes) -> SourceImage:
    """Pixels whose channels lie under any masks, each stretched to 8 bits."""
    has_alpha = header.compression == _ALPHA_MASKED or _has_alpha(header, data)
    masks = struct.unpack_from(f"<{3 + has_alpha}I", data, _FIXED.size)
    height = abs(header.height)
    if header.width < 0 or header.start + height * header.row_bytes > len(data):
        raise damaged("bmp")

    def decode() -> Iterator[np.ndarray]:
        rows = np.frombuffer(data, np.uint8, height * header.row_bytes, header.start)
        words = rows.view(f"<u{header.depth // 8}").reshape(height, -1)[:, : header.width]
        pixels = header.rows(words).astype(np.uint32)
        yield np.dstack(
            [np.rint((pixels & mask) * (255 / (mask or 1))).astype(np.uint8) for mask in masks]
        )

    shape = height, header.width, len(masks)
    return SourceImage(shape, np.dtype(np.uint8), Description("bmp"), decode, unkeepable=_RARE)


def _new_head(layout: Layout, metadata: Metadata) -> bytes:
    info_bytes, compression, rest = _INFO_BYTES, _RAW, b""
    if layout.channels == 1:
        rest = np.pad(_GREYS, ((0, 0), (0, 1))).tobytes()
    elif layout.channels == 4:
        info_bytes, compression = _V4_INFO_BYTES, _MASKED
        rest = struct.pack("<4I4s48x", *(_BYTE_MASKS[place] for place in _BGRA), b"BGRs")
    density = [round(count) for count in metadata.pixels_per_metre or (0, 0)]
    form = (layout.width, layout.height, 1, 8 * layout.channels, compression)
    return _FIXED.pack(b"BM", 0, 0, 0, info_bytes, *form, 0, *density, 0, 0) + rest
