"""A group of channels that is coded together, as the coders see it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from imgcomp.channels import Channels
from imgcomp.primitives.colour import PLANE_RANGE, ColourMap, fit_colour_map
from imgcomp.primitives.steps import STEP_FRACTION_BITS, code_for_quality, scaled_code, step_size

Ranges = Sequence[tuple[Any, Any]]  # the `used_range` of each channel
_COLOUR_RANGE_RATIO = 4  # deep channels further apart in range than this are coded one by one


class Picture(NamedTuple):
    pixels: np.ndarray  # (H, W, 1 or 3)
    colour: ColourMap
    spread: float  # the range in use, as a share of the planes' range

    def planes(self, rows: slice, multiple: int, overshoot: float = 0) -> np.ndarray:
        return self.colour.to_planes(self.pixels[rows], multiple, overshoot)

    def code_for(self, quality: float, step_at_50: float) -> int:
        code = code_for_quality(quality, step_at_50, self.pixels.dtype != np.uint8)
        return scaled_code(code, self.spread)

    def bound_for(self, code: int) -> int:
        """Half a step in the picture's own samples, and at most half their range."""
        half_step = step_size(code) >> (STEP_FRACTION_BITS + self.colour.shift + 1)
        return min(half_step, (1 << 8 * self.pixels.itemsize - 1) - 1)


def new_picture(pixels: np.ndarray, ranges: Ranges | None = None) -> Picture:
    """A tile is given the `ranges` of its page."""
    if pixels.dtype == np.uint8:
        return Picture(pixels, fit_colour_map(pixels, 0, 255), 1.0)
    ranges = ranges or channel_ranges(pixels)
    low, high = min(low for low, _ in ranges), max(high for _, high in ranges)
    colour = fit_colour_map(pixels, low, high)
    return Picture(pixels, colour, max(high - low, 1) * 2.0**colour.shift / PLANE_RANGE)


def channel_ranges(page: np.ndarray) -> Ranges:
    """What the step follows in each channel of (H, W, C): for 8 bits, the type's whole range."""
    if page.dtype == np.uint8:
        return [(0, 255)] * page.shape[2]
    return [used_range(page[:, :, channel]) for channel in range(page.shape[2])]


def some_channels(page: np.ndarray, channels: list[int]) -> np.ndarray:
    """Rising channels of (H, W, C): a view if they are successive, and else a copy."""
    between = page[:, :, channels[0] : channels[-1] + 1]
    return between if between.shape[2] == len(channels) else page.take(channels, axis=2)


def used_range(channel: np.ndarray) -> tuple[Any, Any]:
    """The lowest and highest sample, a few hot or dead pixels aside, as ints or floats."""
    samples = channel.flatten()
    spared = max(len(samples) // 10_000, min(len(samples) // 256, 2))
    samples.partition([spared, len(samples) - 1 - spared])
    return samples[spared].item(), samples[-1 - spared].item()


def lossy_groups(page: np.ndarray, channels: Channels, ranges: Ranges | None = None) -> list[slice]:
    """The channels of an (H, W, C) page that are coded together. Alpha is in none."""
    count = page.shape[2] - channels.alpha
    singles = [slice(channel, channel + 1) for channel in range(count)]
    if not channels.colour or count < 3:
        return singles
    if page.dtype != np.uint8:
        ranges = ranges or [used_range(page[:, :, one]) for one in singles[:3]]
        spans = [high - low for low, high in ranges[:3]]
        if max(spans) > _COLOUR_RANGE_RATIO * min(spans):
            return singles
    return [slice(0, 3), *singles[3:]]
