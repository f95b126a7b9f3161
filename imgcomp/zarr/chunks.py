"""A chunk of any shape as pages, each in a container of its own."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from imgcomp.api.container import Container, Decoding
from imgcomp.api.recipe import Recipe
from imgcomp.channels import Channels
from imgcomp.errors import DamagedFileError, TargetError
from imgcomp.formats.fields import Buffer
from imgcomp.formats.layout import Layout
from imgcomp.options import EncodeOptions
from imgcomp.zarr.sentinels import lone_extremes, sentinels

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
    recipe: Recipe
    channels: Channels
    fill: int

    def used(self, page: np.ndarray) -> tuple[slice, slice]:
        """All but trailing rows and columns of the fill value.

        They are what lies beyond the array's edge, and must not count towards a target.
        """
        is_used = (page != self.fill).any(axis=2)
        rows, columns = (np.flatnonzero(is_used.any(axis=axis)) for axis in (1, 0))
        return np.s_[: rows.max(initial=-1) + 1, : columns.max(initial=-1) + 1]

    def encode(self, page: np.ndarray) -> bytes:
        """A page whose samples are all new."""
        used = page[self.used(page)]
        if not used.size or self.recipe.options.bound_for(page.dtype) is not None:
            return self.rewrite(page)
        stated = [] if self.recipe.options.nodata is None else [self.recipe.options.nodata]
        kept = list(dict.fromkeys(stated + sentinels(self._colours(used), self.fill)))
        options = replace(self.recipe.options, nodata=kept[0] if kept else None)
        try:
            data = self._encode_lossy(used, options, used.size / page.size)
        except TargetError:
            if kept == stated:
                raise
            return self.rewrite(page)  # the target has no room for the sentinel's mask
        if len(kept) > 1:  # the mask is for one value, though outliers often stay exact too
            self.decode(data, decoded := np.empty_like(used))
            if any(((used == value) != (decoded == value)).any() for value in kept):
                return self.rewrite(page)
        return data

    def rewrite(self, page: np.ndarray) -> bytes:
        """A page of which some samples may have been coded before: they lose nothing more."""
        used = page[self.used(page)]
        used = used if used.size else page[:1, :1]
        if bound := self.recipe.options.error_bound:
            used = self._on_lattice(used, int(bound))
        return self._encode(used, self.recipe.without_loss().options)

    def decode(self, data: Buffer, out: np.ndarray) -> None:
        """`out` holds the fill value."""
        if (layout := (container := Container.from_bytes(data)).layout) is None:
            raise DamagedFileError("the chunk is damaged: it holds no pixels")
        window = out[: layout.height, : layout.width]
        if (layout.pages, layout.page_shape, layout.dtype) != (1, window.shape, out.dtype):
            raise DamagedFileError("the chunk is damaged: it does not fit the array")
        (window[:],) = container.pages(Decoding(self.recipe.model, 1, out.size))

    def _encode_lossy(self, used: np.ndarray, options: EncodeOptions, share: float) -> bytes:
        """`used` is that `share` of its page."""
        bpp, ratio = options.bpp, options.ratio
        if share < 1 and (bpp or ratio):
            with suppress(TargetError):  # a sliver may be too small for its share of a size target
                return self._encode(used, options)
            options = replace(options, bpp=bpp and bpp / share, ratio=ratio and ratio * share)
        return self._encode(used, options)

    def _encode(self, page: np.ndarray, options: EncodeOptions) -> bytes:
        recipe, layout = replace(self.recipe, options=options), Layout(page.shape, page.dtype)
        return bytes(recipe.encode_pages([np.ascontiguousarray(page)], layout, self.channels, 1))

    def _on_lattice(self, page: np.ndarray, bound: int) -> np.ndarray:
        """Round to the fill value plus multiples of 2·bound + 1, but for what must stay exact.

        The codec's own quantiser would add an error at each write. Here a sample is always either
        its source or that rounded, so the bound holds whichever stay exact at whichever write.
        """
        step, limits = 2 * bound + 1, np.iinfo(page.dtype)
        rounded = (page.astype(np.int32) - self.fill + bound) // step * step + self.fill
        rounded = rounded.clip(limits.min, limits.max)
        is_exact = np.isin(page, lone_extremes(self._colours(page), self.fill, bound))
        if (nodata := self.recipe.options.nodata) is not None:
            is_exact |= (page == nodata) | (rounded == nodata)
        is_exact[..., -1] |= self.channels.alpha
        return np.where(is_exact, page, rounded).astype(page.dtype)

    def _colours(self, page: np.ndarray) -> np.ndarray:
        return page[..., : page.shape[2] - self.channels.alpha]
