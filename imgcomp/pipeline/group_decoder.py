"""Decode groups of channels, however they were coded."""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.exact import ExactCoder
from imgcomp.coders.protocol import Coded, Coder, SmallDecoder
from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import BitReader, Buffer, ByteReader
from imgcomp.formats.groups import (
    Mode,
    is_coded_directly,
    open_group,
    read_bound,
    read_fractional_bound,
    read_order,
    split_groups,
)
from imgcomp.formats.layout import PICTURE_TYPES, Layout, as_real
from imgcomp.pipeline.bands.mixing import Mix
from imgcomp.pipeline.nodata import Mask, if_any
from imgcomp.pipeline.patches import restore_patches
from imgcomp.primitives.colour import read_colour_map
from imgcomp.threads import map_threads

_MAPPED_MODES = (Mode.MAPPED, Mode.MAPPED_WITHIN, Mode.MAPPED_LOSSY)
# A group holds only groups of a lower rank.
_RANKS = {
    Mode.REORDERED: 5,
    Mode.MASKED: 4,
    **dict.fromkeys(_MAPPED_MODES, 3),
    Mode.PATCHED: 2,
    Mode.BANDS: 1,
}


def decode_run(
    data: Buffer, coder: Coder | None, exact: ExactCoder, out: np.ndarray, threads: int
) -> None:
    """Fill (pages, H, W, C)."""
    GroupDecoder(coder, exact, threads).decode_page(data, out)


def small_page_decoder(
    data: Buffer, coder: Coder | None, exact: ExactCoder, layout: Layout
) -> tuple[SmallDecoder, int] | None:
    """A decoder for pages that start like this one, and the length of this one's stream."""
    reader, prepare = ByteReader(data), getattr(coder, "small_decoder", None)
    if layout.channels > 1 and reader.varint() != layout.channels:
        return None
    mode, header = open_group(reader.rest())
    decoder = None
    if mode in (Mode.EXACT, Mode.WITHIN):
        bound = read_bound(mode, header)
        decoder = exact.small_decoder(header.source, (1, *layout.page_shape), bound)
    elif mode is Mode.LOSSY and prepare is not None:
        colour = read_colour_map(header, layout.channels, layout.dtype)
        decoder = prepare(header, colour, layout.page_shape)
    return decoder and (decoder, len(header.source.rest()))


class GroupDecoder(NamedTuple):
    coder: Coder | None
    exact: ExactCoder
    threads: int
    highest_rank: int = max(_RANKS.values())

    def decode_page(self, data: Buffer, out: np.ndarray) -> None:
        for channels, group in split_groups(data, out.shape[3]):
            self.decode(group, out[..., channels])

    def reconstruct(self, group: Coded, out: np.ndarray) -> None:
        """Fill (H, W, C), by the encoder's quicker way if it has one."""
        if group.reconstruct is None:
            self.decode(group.data, out[None])
        else:
            group.reconstruct(out)

    def decode(self, data: Buffer, out: np.ndarray, holes: np.ndarray | None = None) -> None:
        mode, header = open_group(data)
        if (rank := _RANKS.get(mode, 0)) > self.highest_rank:
            raise DamagedFileError("the file is damaged: its channel groups are nested wrongly")
        if not _suits(mode, out):
            raise DamagedFileError("the file is damaged: a group does not suit its samples")
        if mode in (Mode.EXACT, Mode.WITHIN):
            bound = read_bound(mode, header)
            self.exact.decode(header.source.rest(), out, bound, self.threads, if_any(holes))
        elif mode is Mode.BOUNDED:
            from imgcomp.coders.bounded import decode_bounded

            bound = read_bound(mode, header)
            decode_bounded(header.source.rest(), out[0], bound, threads=self.threads)
        elif mode is Mode.JPEG:
            from imgcomp.coders.jpeg_pixels.frame import Frame

            Frame.read(header.source.rest(), out.shape[1:], self.threads).to_pixels(out[0])
        elif mode is not Mode.LOSSY:
            self._replace(highest_rank=rank - 1)._unwrap(mode, header, out, holes)
        elif self.coder is None:
            raise DamagedFileError("the file is damaged: it needs a model but names none")
        else:
            colour = read_colour_map(header, out.shape[3], out.dtype)
            self.coder.decode(header, colour, out[0], self.threads)

    def _unwrap(
        self, mode: Mode, header: BitReader, out: np.ndarray, holes: np.ndarray | None
    ) -> None:
        if mode is Mode.PATCHED:
            patches, inner = header.source.parts(2)
            self.decode(inner, out, holes)
            restore_patches(patches, out[0])
        elif mode is Mode.MASKED:
            coded_mask, inner = header.source.parts(2)
            mask = Mask.decode(coded_mask, out, self.exact, self.threads)
            self.decode(inner, out, mask.holes)
            mask.apply(out)
        elif mode is Mode.REORDERED:
            order = read_order(header.source, out.shape[3])
            self.decode_page(header.source.rest(), inner_page := np.empty(out.shape, out.dtype))
            out[..., order] = inner_page
        elif mode is Mode.BANDS:
            self._decode_bands(header.source, out[0])
        else:
            from imgcomp.coders.mapped.stream import decode_mapped

            read_fractional_bound(mode, header)
            whole = out if out.flags.c_contiguous else np.empty(out.shape, out.dtype)
            decode_mapped(header.source.rest(), as_real(whole), self.decode)
            if whole is not out:
                out[...] = whole

    def _decode_bands(self, reader: ByteReader, out: np.ndarray) -> None:
        mix = Mix.read_head(reader, out.shape[2], out.dtype)
        components = np.empty((len(mix.grains), *out.shape[:2]), np.int16)
        if count := len(components):
            matrix, page = reader.parts(2)
            self.decode(matrix, mix.matrix[None, :, :, None])
            decode = self._replace(threads=-(-self.threads // count)).decode
            planes = components.transpose(1, 2, 0)[None]
            groups = [(group, planes[..., own]) for own, group in split_groups(page, count)]
            map_threads(lambda pair: decode(*pair), groups, self.threads)
        mix.to_pixels(components, out)


def _suits(mode: Mode, out: np.ndarray) -> bool:
    if mode in _MAPPED_MODES or mode is Mode.REORDERED:
        return True  # what they hold checks its own
    if mode in (Mode.EXACT, Mode.WITHIN, Mode.MASKED):
        return is_coded_directly(out.dtype) and (mode is Mode.EXACT or out.dtype != bool)
    if mode is Mode.JPEG:
        return len(out) == 1 and out.dtype == np.uint8 and out.shape[3] in (1, 3)
    return len(out) == 1 and out.dtype in PICTURE_TYPES
