"""PBM, PGM and PPM, plain or raw. Samples keep their values, whatever the file's maximum."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from imgcomp.formats.fields import Buffer
from imgcomp.formats.layout import Layout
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
_PLAIN_PER_LINE = 11  # lines may have 70 characters


class _Page(NamedTuple):
    kind: int
    maximum: int
    form: PageForm
    start: int  # of its samples in the file
    end: int

    def values(self, data: bytes) -> np.ndarray:
        """All that it holds, flat: too many or too large, if the file has them so."""
        (height, width, channels), dtype = self.form
        stored = memoryview(data)[self.start : self.end]
        if self.kind == _RAW_BITS:
            rows = np.frombuffer(stored, np.uint8).reshape(height, -1)
            return np.unpackbits(rows, axis=1, count=width).ravel()
        if self.kind > _RAW_BITS:
            return np.frombuffer(stored, dtype.newbyteorder(">"))
        values = _plain_values(bytes(stored), self.kind == _PLAIN_BITS)
        if values.size < height * width * channels or values.max() > self.maximum:
            raise damaged("pnm", "its samples do not match its header")
        return values


def read(file: BinaryIO) -> SourceImage:
    data = file.read()
    pages = list(read_pages(data))
    first, forms = pages[0], [page.form for page in pages]

    def decode() -> Iterator[np.ndarray]:
        for page in pages:
            values = page.values(data)[: math.prod(page.form.shape)]
            is_bilevel = page.kind in (_PLAIN_BITS, _RAW_BITS)  # in which 1 is black
            yield (1 - values if is_bilevel else values).astype(page.form.dtype)

    def examine(description: Description) -> str | None:
        values = first.values(data)
        if values.size > math.prod(first.form.shape) or values.max() > first.maximum:
            return "it has more or larger samples than its header allows"
        return None

    comments = _COMMENT.findall(data, 0, first.start if first.kind >= _RAW_BITS else first.end)
    records = [
        (HEADER, bytes([first.kind]) + first.maximum.to_bytes(2, "little")),
        *depth_records(1 if first.maximum == 1 else 8),
        *Metadata(comments=tuple(comments)).to_records(),
    ]
    codes = Codes.LOW_DEPTH if first.maximum < 128 else Codes.LOW_MAXIMUM
    return SourceImage(
        shape_of_pages(forms),
        first.form.dtype,
        Description("pnm", tuple(records)),
        decode,
        codes=codes if first.maximum < 255 else None,
        unkeepable="it holds several images" if pages[1:] else trailing_data(data[first.end :]),
        forms=forms,
        examine=examine,
    )


def write(
    file: BinaryIO, pages: Iterable[np.ndarray], layout: Layout, description: Description
) -> None:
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
    for row in page.reshape(layout.height, -1):
        row = np.minimum(row, maximum)  # loss may have pushed a sample past it
        row = 1 - row if is_bilevel else row
        if kind == _RAW_BITS:
            file.write(np.packbits(row).tobytes())
        elif kind > _RAW_BITS:
            file.write(row.astype(layout.dtype.newbyteorder(">")).tobytes())
        else:
            words = [b"%d" % value for value in row.tolist()]
            for start in range(0, len(words), _PLAIN_PER_LINE):
                file.write(b" ".join(words[start : start + _PLAIN_PER_LINE]) + b"\n")


def read_pages(data: bytes) -> Iterator[_Page]:
    end = 0
    while found := _START.match(data, end):
        kind = int(found[1])
        count = 2 if kind in (_PLAIN_BITS, _RAW_BITS) else 3
        numbers, start = read_header(data, count, found.end())
        width, height, maximum = (*numbers, 1)[:3]
        if not 0 < maximum < 65536 or not width * height:
            raise damaged("pnm", f"its size is {width}×{height} and its maximum {maximum}")
        shape = height, width, 3 if kind in (_PLAIN_COLOUR, _RAW_COLOUR) else 1
        dtype = np.dtype(np.uint16 if maximum > 255 else np.uint8)
        if kind == _RAW_BITS:
            end = start + height * ((width + 7) // 8)
        elif kind > _RAW_BITS:
            end = start + math.prod(shape) * dtype.itemsize
        elif text := _PLAIN_SAMPLES.match(data, start):
            end = text.end()
        if end > len(data):
            raise damaged("pnm")
        yield _Page(kind, maximum, PageForm(shape, dtype), start, end)


def read_header(data: Buffer, count: int, position: int = 2) -> tuple[list[int], int]:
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
