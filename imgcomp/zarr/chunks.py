"""A chunk of any shape as pages, each in a container of its own."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from imgcomp.api.arrays import learner_for
from imgcomp.channels import Channels
from imgcomp.errors import DamagedFileError, TargetError
from imgcomp.formats.container import Section, read_container
from imgcomp.formats.fields import Buffer, ByteReader
from imgcomp.formats.layout import Layout, read_layout
from imgcomp.formats.model import Model
from imgcomp.options import EncodeOptions, TrainOptions
from imgcomp.pipeline.pages import decode_pages, encode_pages

_MOST_GUESSED_CHANNELS = 4


def stack_shape(chunk: Sequence[int], channels_last: bool | None) -> tuple[int, int, int, int]:
    """As (pages, H, W, C). Axes of length 1 take no part."""
    axes, channels = [length for length in chunk if length > 1], 1
    if channels_last and chunk:
        axes, channels = [length for length in chunk[:-1] if length > 1], chunk[-1]
    elif channels_last is None and len(axes) > 2 and axes[-1] <= _MOST_GUESSED_CHANNELS:
        channels = axes.pop()
    *leading, height, width = 1, 1, *axes
    return math.prod(leading), height, width, channels


def channels_of(count: int, dtype: np.dtype, stated: Mapping[str, bool]) -> Channels:
    """Bands, unless stated otherwise or they look like an ordinary RGB or RGBA picture."""
    is_picture = dtype == np.uint8 and count in (3, 4)
    colour = stated.get("colour", is_picture)
    alpha = stated.get("alpha", is_picture and colour and count == 4) and count > 1
    return Channels(colour and count - alpha >= 3, alpha)


@dataclass(frozen=True)
class PageCoder:
    model: Model | None
    options: EncodeOptions
    training: TrainOptions | None
    channels: Channels
    fill: int

    def encode(self, page: np.ndarray) -> bytes:
        """Trailing rows and columns of the fill value are left out.

        They are what lies beyond the array's edge, and must not count towards a target.
        """
        is_used = (page != self.fill).any(axis=2)
        rows, columns = (np.flatnonzero(is_used.any(axis=axis)) for axis in (1, 0))
        if not len(rows):
            return replace(self, options=EncodeOptions(lossless=True))._encode(page[:1, :1])
        used = page[: rows[-1] + 1, : columns[-1] + 1]
        if used.shape == page.shape or not (self.options.bpp or self.options.ratio):
            return self._encode(used)
        with suppress(TargetError):  # a sliver may be too small for its share of a size target
            return self._encode(used)
        share = used.size / page.size
        bpp, ratio = self.options.bpp, self.options.ratio
        whole = replace(self.options, bpp=bpp and bpp / share, ratio=ratio and ratio * share)
        return replace(self, options=whole)._encode(used)

    def decode(self, data: Buffer, out: np.ndarray) -> None:
        """`out` holds the fill value."""
        sections = read_container(data)
        layout, _ = read_layout(ByteReader(sections.get(Section.PIXELS, b"")))
        window = out[: layout.height, : layout.width]
        if (layout.pages, layout.page_shape, layout.dtype) != (1, window.shape, out.dtype):
            raise DamagedFileError("the chunk is damaged: it does not fit the array")
        (window[:],) = decode_pages(sections, self.model, max_pixels=out.size)

    def loses_again(self, before: np.ndarray, after: np.ndarray) -> bool:
        """Whether a row or column of lossy detail was left as it was, and so is coded twice."""
        if self.options.bound_for(before.itemsize) is not None:
            return False
        return any(
            ((before == after).all(axis=line) & (np.ptp(before, axis=line) != 0)).any()
            for line in ((0, 2), (1, 2))
        )

    def _encode(self, page: np.ndarray) -> bytes:
        options = self.options
        if options.error_bound:
            page = self._on_lattice(page, options.error_bound)
            options = EncodeOptions(lossless=True)
        return encode_pages(
            [np.ascontiguousarray(page)],
            Layout(page.shape, page.dtype),
            self.model,
            options,
            learner=None if options.lossless else learner_for(self.training, 1),
            channels=self.channels,
        )

    def _on_lattice(self, page: np.ndarray, bound: int) -> np.ndarray:
        """Round to the fill value plus multiples of 2·bound + 1.

        Zarr writes part of a chunk by decoding it and encoding it again. The codec's own
        quantiser would add an error each time; rounding to a fixed lattice adds none.
        """
        step, limits = 2 * bound + 1, np.iinfo(page.dtype)
        rounded = (page.astype(np.int32) - self.fill + bound) // step * step + self.fill
        if self.channels.alpha:
            rounded[..., -1] = page[..., -1]
        return rounded.clip(limits.min, limits.max).astype(page.dtype)
