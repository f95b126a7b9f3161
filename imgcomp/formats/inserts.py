"""What a format's reader can tell of the parts of a file that are none of the container's pages.

They only guide the encoder, which keeps as it is whatever does not turn out as they say.
"""

import math
from typing import NamedTuple

import numpy as np

Span = tuple[int, int]  # where a part of the file starts and ends


class RawArray(NamedTuple):
    """(pages, H, W, C) samples in C order, with no gaps. `dtype` has the file's byte order."""

    start: int
    shape: tuple[int, int, int, int]
    dtype: np.dtype

    @property
    def end(self) -> int:
        return self.start + math.prod(self.shape) * self.dtype.itemsize


class Tiling(NamedTuple):
    """What the JPEG tiles, strips or frames of one picture have in common."""

    pixels: int  # of each
    is_across: bool  # each lies to the right of the one before, rather than below it
    tables: bytes = b""  # a JPEG without a picture, whose tables they inherit


class JpegTile(NamedTuple):
    start: int
    end: int
    tiling: Tiling
    gaps: tuple[Span, ...] = ()  # other bytes that interrupt it, as between DICOM's fragments


class HeaderEnd(NamedTuple):
    """What comes before is a header, which a pack can share among files that are alike."""

    start: int

    @property
    def end(self) -> int:
        return self.start


Insert = RawArray | JpegTile | HeaderEnd
