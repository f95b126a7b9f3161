"""PBM, PGM and PPM, plain or raw. Samples keep their values, whatever the file's maximum."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from imgcomp.formats.blobs import Blob, LazyBytes, blob_behind, loaded, sliceable
from imgcomp.formats.fields import Buffer
from imgcomp.formats.inserts import RawArray
from imgcomp.formats.layout import Layout
from imgcomp.formats.page import LazyPage, Page, bands
from imgcomp.formats.placed_pages import placed_pages
from imgcomp.formats.segments import Place
from imgcomp.images.description import HEADER, Description, depth_records
from imgcomp.images.metadata import COMMENT_KEY, TEXT_CHUNKS, Metadata, text_of
from imgcomp.images.samples import white_level
from imgcomp.images.source import (
    Codes,
    PageForm,
    SourceImage,
    damaged,
    shape_of_pages,
    trailing_data,
)

_NUMBER = re.compile(rb"(?:\s|#[^\r\n]*+)++(\d{1,10})")
_HEADER_END = re.compile(rb"(?:#[^\r\n]*+)?\s")
_COMMENT = re.compile(rb"#([^\r\n]*)")
_START = re.compile(rb"\s*+P([1-6])(?=[\s#])")
_PLAIN_SAMPLES = re.compile(rb"(?:[\d\s]++|#[^\r\n]*+)*+")
_PLAIN_BITS, _PLAIN_COLOUR, _RAW_BITS, _RAW_GREY, _RAW_COLOUR = 1, 3, 4, 5, 6
_LONGEST_HEADER = 1 << 20  # that is sought in a file which is not in memory
_PLAIN_PER_LINE = 11  # lines may have 70 characters


class _Page(NamedTuple):
    kind: int
    maximum: int
    form: PageForm
    start: int  # of its samples in the file
    end: int

    @property
    def place(self) -> Place:
        """Of raw samples."""
        (_, width, channels), size = self.form.shape, self.form.dtype.itemsize
        depth = 1 if self.kind == _RAW_BITS else 8 * size
        strides = -(-width * channels * depth // 8), channels * size, size
        return Place(self.start, (0, 0, 0), self.form.shape, strides, depth, size > 1, depth == 1)

    @property
    def array(self) -> RawArray:
        """Of raw samples. Bits go eight to a sample."""
        place = self.place
        return RawArray(self.start, (1, *place.stored_shape), place.stored_type)

    def samples(self, data: Blob) -> np.ndarray | LazyPage:
        shape, dtype = self.form
        if self.kind >= _RAW_BITS:
            return next(placed_pages(data, [[self.place]], shape, dtype))
        values = self.plain_values(data)[: math.prod(shape)]
        return (1 - values if self.kind == _PLAIN_BITS else values).astype(dtype)  # 1 is black

    def plain_values(self, data: Blob) -> np.ndarray:
        """All that it holds, flat: too many, if the file has them so."""
        values = _plain_values(bytes(data[self.start : self.end]), self.kind == _PLAIN_BITS)
        if values.size < math.prod(self.form.shape) or values.max() > self.maximum:
            raise damaged("pnm", "its samples do not match its header")
        return values

    def breaks_header(self, data: Blob) -> bool:
        if self.kind < _RAW_BITS:
            return self.plain_values(data).size > math.prod(self.form.shape)
        if self.maximum == np.iinfo(self.form.dtype).max:
            return False
        page = self.samples(data)
        return any(page[band].max() > self.maximum for band in bands(page))


def read(file: BinaryIO) -> SourceImage:
    data = blob_behind(file)
    pages = list(read_pages(data))
    first, forms = pages[0], [page.form for page in pages]

    def examine(description: Description) -> str | None:
        is_broken = first.breaks_header(data)
        return "it has more or larger samples than its header allows" if is_broken else None

    text = bytes(data[: first.start if first.kind >= _RAW_BITS else first.end])
    records = [
        (HEADER, bytes([first.kind]) + first.maximum.to_bytes(2, "little")),
        *depth_records(1 if first.maximum == 1 else 8),
        *Metadata(comments=tuple(_COMMENT.findall(text))).to_records(),
    ]
    codes = Codes.LOW_DEPTH if first.maximum < 128 else Codes.LOW_MAXIMUM
    return SourceImage(
        shape_of_pages(forms),
        first.form.dtype,
        Description("pnm", tuple(records)),
        lambda: (page.samples(data) for page in pages),
        codes=codes if first.maximum < 255 else None,
        unkeepable="it holds several images" if pages[1:] else trailing_data(data[first.end :]),
        forms=forms,
        guess_places=lambda: [[[page.place] for page in pages]] if first.kind >= _RAW_BITS else [],
        part_pixels=1 if all(page.kind >= _RAW_BITS for page in pages) else None,
        examine=examine,
        inserts=lambda: (page.array for page in pages if page.kind >= _RAW_BITS),
    )


def write(file: BinaryIO, pages: Iterable[Page], layout: Layout, description: Description) -> None:
    (page,) = pages
    kind = _RAW_GREY if layout.channels == 1 else _RAW_COLOUR
    kind = int.from_bytes(description.first(HEADER)[:1]) or kind
    maximum = white_level(description, layout.dtype)
    is_bilevel = kind in (_PLAIN_BITS, _RAW_BITS)
    lines = [b"P%d" % kind]
    for name, content in description.records:
        if content.startswith(COMMENT_KEY) and name in TEXT_CHUNKS:
            lines += [b"#" + line for line in text_of(name, content).splitlines() or [b""]]
    lines += [b"%d %d" % (layout.width, layout.height)] + ([] if is_bilevel else [b"%d" % maximum])
    file.write(b"\n".join(lines) + b"\n")
    for row in (row for band in bands(page) for row in page[band]):
        row = np.minimum(row.ravel(), maximum)  # loss may have pushed a sample past it
        row = 1 - row if is_bilevel else row
        if kind == _RAW_BITS:
            file.write(np.packbits(row).tobytes())
        elif kind > _RAW_BITS:
            file.write(row.astype(layout.dtype.newbyteorder(">")).tobytes())
        else:
            words = [b"%d" % value for value in row.tolist()]
            for start in range(0, len(words), _PLAIN_PER_LINE):
                file.write(b" ".join(words[start : start + _PLAIN_PER_LINE]) + b"\n")


def read_pages(data: Blob) -> Iterator[_Page]:
    data, end = sliceable(data), 0
    while found := _START.match(head := _head(data[end:])):
        kind = int(found[1])
        numbers, start = _read_header(
            head, 2 if kind in (_PLAIN_BITS, _RAW_BITS) else 3, found.end()
        )
        start += end
        width, height, maximum = (*numbers, 1)[:3]
        if not 0 < maximum < 65536 or not width * height:
            raise damaged("pnm", f"its size is {width}×{height} and its maximum {maximum}")
        shape = height, width, 3 if kind in (_PLAIN_COLOUR, _RAW_COLOUR) else 1
        dtype = np.dtype(np.uint16 if maximum > 255 else np.uint8)
        if kind == _RAW_BITS:
            end = start + height * ((width + 7) // 8)
        elif kind > _RAW_BITS:
            end = start + math.prod(shape) * dtype.itemsize
        elif text := _PLAIN_SAMPLES.match(data := memoryview(loaded(data)), start):
            end = text.end()
        if end > len(data):
            raise damaged("pnm")
        yield _Page(kind, maximum, PageForm(shape, dtype), start, end)


def _head(data: Blob) -> Buffer:
    return bytes(data[:_LONGEST_HEADER]) if isinstance(data, LazyBytes) else data


def _read_header(data: Buffer, count: int, position: int) -> tuple[list[int], int]:
    """The header's numbers, and where the samples start."""
    numbers: list[int] = []
    while len(numbers) < count and (found := _NUMBER.match(data, position)):
        numbers.append(int(found[1]))
        position = found.end()
    if len(numbers) < count or not (found := _HEADER_END.match(data, position)):
        raise damaged("pnm", "its header is incomplete")
    return numbers, found.end()


def _plain_values(text: bytes, is_bilevel: bool) -> np.ndarray:
    text = _COMMENT.sub(b"", text)
    if is_bilevel:  # these need no spaces between them
        return np.frombuffer(text.translate(None, b" \t\r\n"), np.uint8) - ord("0")
    return np.fromstring(text.strip(), np.int64, sep=" ")
