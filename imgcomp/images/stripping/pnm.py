"""PBM, PGM and PPM, one image or several: all but the comments and what follows the samples."""

import re

from imgcomp.images.pnm import read_pages

_LAST_PLAIN_KIND = 3
# A whole line goes with its end, unless that is the one byte between the header and the samples.
_COMMENT = re.compile(rb"(?<=[\r\n])#[^\r\n]*+\r?\n?(?=.)|#[^\r\n]*+", re.DOTALL)


def strip(data: bytes) -> bytes:
    pieces, position = [], 0
    for page in read_pages(data):
        text_end = page.end if page.kind <= _LAST_PLAIN_KIND else page.start
        pieces += [_COMMENT.sub(b"", data[position:text_end]), data[text_end : page.end]]
        position = page.end
    return b"".join(pieces)
