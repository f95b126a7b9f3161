"""PBM, PGM and PPM, plain or raw. Samples keep their values, whatever the file's maximum."""

import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np

from imgcomp.formats.fields import Buffer
from imgcomp.formats.layout import Layout
from imgcomp.images.description import HEADER, Description, depth_records
from imgcomp.images.metadata import Metadata
from imgcomp.images.source import SourceImage, damaged, page_shape, trailing_data

_NUMBER = re.compile(rb"(?:\s|#[^\r\n]*+)++(\d{1,10})")
_HEADER_END = re.compile(rb"(?:#[^\r\n]*+)?\s")
_COMMENT = re.compile(rb"#([^\r\n]*)")
_PLAIN_BITS, _PLAIN_COLOUR, _RAW_BITS, _RAW_GREY, _RAW_COLOUR = 1, 3, 4, 5, 6
_PLAIN_PER_LINE = 11  # lines may have 70 characters


def read(file: BinaryIO) -> SourceImage:
    data = file.read()
    kind = int(data[1:2])
    is_bilevel = kind in (_PLAIN_BITS, _RAW_BITS)
    numbers, start = read_header(data, 2 if is_bilevel else 3)
    width, height, maximum = (*numbers, 1)[:3]
    if not 0 < maximum < 65536:
        raise damaged("pnm", f"its maximum is {maximum}")
    shape = page_shape(height, width, 3 if kind in (_PLAIN_COLOUR, _RAW_COLOUR) else 1)
    dtype = np.dtype(np.uint16 if maximum > 255 else np.uint8)
    count = height * width * (*shape, 1)[2]
    size = height * ((width + 7) // 8) if kind == _RAW_BITS else count * dtype.itemsize
    if kind >= _RAW_BITS and start + size > len(data):
        raise damaged("pnm")

    def decode() -> Iterator[np.ndarray]:
        if kind == _RAW_BITS:
            rows = np.frombuffer(data, np.uint8, size, start).reshape(height, -1)
            values = np.unpackbits(rows, axis=1, count=width)
        elif kind > _RAW_BITS:
            values = np.frombuffer(data, dtype.newbyteorder(">"), count, start)
        else:
            values = _plain_values(data[start:], is_bilevel)
        if values.size != count or values.min() < 0 or values.max() > maximum:
            raise damaged("pnm", "its samples do not match its header")
        yield (1 - values if is_bilevel else values).astype(dtype)

    comments = _COMMENT.findall(data, 0, start if kind >= _RAW_BITS else len(data))
    records = [
        (HEADER, bytes([kind]) + maximum.to_bytes(2, "little")),
        *depth_records(1 if maximum == 1 else 8),
        *Metadata(comments=tuple(comments)).to_records(),
    ]
    return SourceImage(
        shape,
        dtype,
        Description("pnm", tuple(records)),
        decode,
        indexed=maximum < 255,
        unkeepable=trailing_data(data[start + size :]) if kind >= _RAW_BITS else None,
    )


def write(
    file: BinaryIO, pages: Iterable[np.ndarray], layout: Layout, description: Description
) -> None:
    (page,) = pages
    kind, maximum = _RAW_GREY if layout.channels == 1 else _RAW_COLOUR, np.iinfo(layout.dtype).max
    if header := description.first(HEADER):
        kind, maximum = header[0], int.from_bytes(header[1:], "little")
    is_bilevel = kind in (_PLAIN_BITS, _RAW_BITS)
    lines = [b"P%d" % kind]
    for name, content in description.records:
        if name == b"tEXt" and content.startswith(b"Comment\0"):
            lines += [b"#" + line for line in content.partition(b"\0")[2].splitlines() or [b""]]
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


def read_header(data: Buffer, count: int) -> tuple[list[int], int]:
    """The header's numbers, and where the samples start."""
    numbers: list[int] = []
    position = 2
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
    return np.fromiter((int(word[0]) for word in re.finditer(rb"\S+", text)), np.int32)
