"""PBM, PGM and PPM, one image or several: all but the comments and what follows the samples."""

import re

from imgcomp.images.source import damaged

_GAP = rb"(?:\s|#[^\r\n]*+)++"
_SIZE = _GAP + rb"(\d{1,10})" + _GAP + rb"(\d{1,10})"
_RAW_HEADER = re.compile(rb"\s*P(?:4%s|[56]%s%s(\d{1,10}))(?:#[^\r\n]*+)?\s" % (_SIZE, _SIZE, _GAP))
_PLAIN_IMAGES = re.compile(rb"(?:P[1-3][\d\s]*+)++")
_COMMENT = re.compile(rb"(?<=[\r\n])#[^\r\n]*+\r?\n?(?=.)|#[^\r\n]*+", re.DOTALL)


def strip(data: bytes) -> bytes:
    if data[1:2] in b"123" and (plain := _PLAIN_IMAGES.match(_COMMENT.sub(b"", data))):
        return plain[0]
    pieces, position = [], 0
    while header := _RAW_HEADER.match(data, position):
        width, height, *maximum = (int(number) for number in header.groups() if number)
        row_bytes = (width + 7) // 8
        if maximum:
            row_bytes = (
                width * (3 if b"P6" in header[0].lstrip()[:2] else 1) * (1 + (maximum[0] > 255))
            )
        position = header.end() + height * row_bytes
        pieces += [_COMMENT.sub(b"", header[0]), data[header.end() : position]]
    if not pieces:
        raise damaged("pnm", "its header is incomplete")
    return b"".join(pieces)
