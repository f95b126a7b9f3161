"""A chunk of any shape as pages, in one container or in one each."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from imgcomp.api.container import Container, Decoding
from imgcomp.api.measuring import checked
from imgcomp.api.recipe import Recipe
from imgcomp.channels import Channels, nodata_in
from imgcomp.coders.mapped.rounding import rounded_for_good
from imgcomp.errors import DamagedFileError, TargetError
from imgcomp.formats.fields import Buffer
from imgcomp.formats.layout import SAMPLE_TYPES, Layout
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


def stored_type(dtype: np.dtype) -> np.dtype:
    """The type in which a chunk is coded. A record or a string is a channel for each byte."""
    if dtype in SAMPLE_TYPES:
        return dtype
    return np.dtype(np.int64 if dtype.kind in "mM" else np.uint8)


@dataclass(frozen=True)
class RunCoder:
    """Codes (pages, H, W, C) as one container. With a lossy target, that is a single page."""

    recipe: Recipe
    channels: Channels
    fill: np.ndarray  # one pixel, or one sample for every channel
    threads: int

    def used(self, run: np.ndarray) -> tuple[slice, ...]:
        """All but trailing pages, rows and columns of the fill value.

        They are what lies beyond the array's edge, and must not count towards a target.
        """
        is_used = (_bits(run) != _bits(self.fill)).any(axis=3)
        others = (1, 2), (0, 2), (0, 1)
        ends = (np.flatnonzero(is_used.any(axis=axes)).max(initial=-1) + 1 for axes in others)
        return tuple(map(slice, ends))

    def encode(self, run: np.ndarray) -> bytes:
        """Samples that are all new."""
        is_bounded = self.recipe.options.bound_for(run.dtype) is not None
        if is_bounded or not (used := run[self.used(run)]).size:
            return self.rewrite(run)
        stated = [] if self.recipe.options.nodata is None else [self.recipe.options.nodata]
        # Floats keep their sentinels by themselves.
        found = [] if run.dtype.kind == "f" else sentinels(self._colours(used), self.fill.item())
        kept = list(dict.fromkeys([*stated, *found]))
        options = replace(self.recipe.options, nodata=kept[0] if kept else None)
        try:
            data = self._encode_lossy(used, options, used.size / run.size)
        except TargetError:
            if kept == stated:
                raise
            return self.rewrite(run)  # the target has no room for the sentinel's mask
        if len(kept) > 1:  # the mask is for one value, though outliers often stay exact too
            self.decode(data, decoded := np.empty_like(used))
            if any(((used == value) != (decoded == value)).any() for value in kept):
                return self.rewrite(run)
        return data

    def rewrite(self, run: np.ndarray) -> bytes:
        """Samples of which some may have been coded before: they lose nothing more."""
        used = run[self.used(run)]
        used = used if used.size else run[:1, :1, :1]
        if bound := self.recipe.options.bound_for(run.dtype):
            used = np.stack([self._on_lattice(page, bound) for page in used])
        return self._encode(used, self.recipe.without_loss().options)

    def decode(self, data: Buffer, out: np.ndarray) -> None:
        """`out` holds the fill value."""
        if (layout := (container := Container.from_bytes(data)).layout) is None:
            raise DamagedFileError("the chunk is damaged: it holds no pixels")
        window = out[: layout.pages, : layout.height, : layout.width]
        if ((layout.pages, *layout.page_shape), layout.dtype) != (window.shape, out.dtype):
            raise DamagedFileError("the chunk is damaged: it does not fit the array")
        how = Decoding(self.recipe.model, self.threads, out.size)
        window[:] = layout.to_stack(container.array(how))

    def _encode_lossy(self, used: np.ndarray, options: EncodeOptions, share: float) -> bytes:
        """`used` is that `share` of its page."""
        bpp, ratio = options.bpp, options.ratio
        if share < 1 and (bpp or ratio):
            with suppress(TargetError):  # a sliver may be too small for its share of a size target
                return self._encode(used, options)
            options = replace(options, bpp=bpp and bpp / share, ratio=ratio and ratio * share)
        return self._encode(used, options)

    def _encode(self, run: np.ndarray, options: EncodeOptions) -> bytes:
        layout = Layout(run.shape if len(run) > 1 else run.shape[1:], run.dtype)
        recipe, pages = replace(self.recipe, options=options), np.ascontiguousarray(run)
        data = recipe.encode_pages(pages, layout, self.channels, self.threads)
        how = Decoding(recipe.model, self.threads, run.size)
        return checked(data, pages, self.channels, how)

    def _on_lattice(self, page: np.ndarray, bound: float) -> np.ndarray:
        """Round to a lattice that is the same at every write, but for what must stay exact.

        The codec's own quantiser would add an error at each write. Here a sample is always either
        its source or that rounded, so the bound holds whichever stay exact at whichever write.
        """
        nodata, fill = nodata_in(page.dtype, self.recipe.options.nodata), self.fill.item()
        if page.dtype.kind == "f":
            rounded, is_exact = rounded_for_good(page, bound, nodata), page == fill
        else:
            step, limits = 2 * bound + 1, np.iinfo(page.dtype)
            rounded = (page.astype(np.int64) - fill + bound) // step * step + fill
            rounded = rounded.clip(limits.min, limits.max)
            is_exact = np.isin(page, lone_extremes(self._colours(page), fill, int(bound)))
            is_exact |= nodata is not None and (page == nodata) | (rounded == nodata)
        is_exact[..., -1] |= self.channels.alpha
        return np.where(is_exact, page, rounded).astype(page.dtype)

    def _colours(self, samples: np.ndarray) -> np.ndarray:
        return samples[..., : samples.shape[-1] - self.channels.alpha]


def _bits(samples: np.ndarray) -> np.ndarray:
    """So that a NaN equals itself, and −0 differs from 0."""
    return samples.view(f"V{samples.itemsize}" if samples.itemsize > 8 else f"u{samples.itemsize}")
