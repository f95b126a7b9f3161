"""The ways to code a group's integers. docs/format-graphics.md specifies all but the first."""

from enum import IntEnum

import numpy as np

from imgcomp.coders.graphics.picture import decode_graphics
from imgcomp.coders.graphics.survey import BLOCK
from imgcomp.coders.samples import decode_samples
from imgcomp.coders.webp import decode_webp
from imgcomp.errors import DamagedFileError, NewerFormatError
from imgcomp.formats.fields import Buffer, ByteReader
from imgcomp.formats.model import Model


class Method(IntEnum):
    SAMPLES = 0
    GRAPHICS = 2
    MIXED = 3  # a map of the blocks that hold photographs, the rest as graphics, then the samples
    WEBP = 4


def decode(
    data: Buffer,
    out: np.ndarray,
    holes: np.ndarray | None,
    bound: int,
    model: Model | None,
    threads: int,
) -> None:
    method = (reader := ByteReader(data)).byte()
    if method == Method.SAMPLES:
        decode_samples(reader.rest(), out, holes, bound, threads, model)
    elif method == Method.GRAPHICS:
        decode_graphics(reader.rest(), out, holes, model, threads)
    elif method == Method.MIXED:
        coded_map, graphics, samples = reader.parts(3)
        photos = np.empty((1, *(-(-side // BLOCK) for side in out.shape[1:3]), 1), bool)
        decode_graphics(coded_map, photos, None, None, 1)
        if not photos.any():
            raise DamagedFileError("the file is damaged: its map of photographs is empty")
        parts = Parts(photos[0, :, :, 0], out.shape, holes)
        decode_graphics(graphics, out, parts.graphics_holes, model, threads)
        own = np.empty(out[parts.window].shape, out.dtype)
        decode_samples(samples, own, parts.samples_holes, bound, threads, model)
        np.copyto(out[parts.window], own, where=parts.is_photo[parts.window])
    elif method == Method.WEBP:
        for page, body in zip(out, reader.parts(len(out)), strict=True):
            decode_webp(body, page)
    else:
        raise NewerFormatError("the file uses an unknown way of coding; upgrade imgcomp")


class Parts:
    """Mixed samples: each coder has holes where the other codes.

    The coder of samples gets only the `window` around the `photos`, a bool for each block.
    """

    def __init__(self, photos: np.ndarray, shape: tuple[int, ...], holes: np.ndarray | None):
        by_pixel = photos.repeat(BLOCK, 0).repeat(BLOCK, 1)[: shape[1], : shape[2], None]
        self.is_photo = np.broadcast_to(by_pixel, shape)
        self.window = slice(None), *map(_extent, photos.nonzero())
        self.graphics_holes, elsewhere = self.is_photo, ~self.is_photo[self.window]
        if holes is not None:
            self.graphics_holes, elsewhere = self.is_photo | holes, elsewhere | holes[self.window]
        self.samples_holes = elsewhere if elsewhere.any() else None


def _extent(blocks: np.ndarray) -> slice:
    return slice(BLOCK * blocks.min(), BLOCK * (blocks.max() + 1))
