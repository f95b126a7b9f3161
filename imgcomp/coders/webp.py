"""Lossless WebP for screenshots and drawings, whose repeats prediction cannot see.

The WebP headers are left out and rebuilt from the tile's shape, so a stream cannot claim another
size.
"""

import struct

import imagecodecs
import numpy as np

from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import Buffer

_HEADERS = struct.Struct("<4sI8sIBI")  # RIFF's, the VP8L chunk's and the bitstream's
_SIGNATURE = 0x2F
_METHOD = 5  # the first that tries several transforms, which gains 3% on palette graphics
_EFFORT = 100
_LONGEST_SIDE = 16383


def encode_webp(samples: np.ndarray) -> bytes:
    colour = samples.repeat(3, axis=2) if samples.shape[2] == 1 else np.ascontiguousarray(samples)
    data = imagecodecs.webp_encode(colour, _EFFORT, lossless=True, method=_METHOD)
    return bytes(data[_HEADERS.size :])


def decode_webp(body: Buffer, out: np.ndarray) -> None:
    height, width, channels = out.shape
    if not fits_webp(out):
        raise DamagedFileError("the file is damaged: a WebP tile cannot hold its samples")
    has_alpha = channels == 4
    shape = width - 1 | height - 1 << 14 | has_alpha << 28
    size = len(body)
    headers = _HEADERS.pack(b"RIFF", size + 17, b"WEBPVP8L", size + 5, _SIGNATURE, shape)
    try:
        colour = imagecodecs.webp_decode(headers + body, hasalpha=has_alpha)
    except imagecodecs.WebpError as error:
        raise DamagedFileError("the file is damaged: a WebP tile does not decode") from error
    out[:] = colour[:, :, 1:2] if channels == 1 else colour


def fits_webp(samples: np.ndarray) -> bool:
    is_small = max(samples.shape[:2]) <= _LONGEST_SIDE
    return is_small and samples.dtype == np.uint8 and samples.shape[2] in (1, 3, 4)
