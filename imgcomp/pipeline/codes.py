"""Tell labels, such as masks and class maps, from tones. Any loss turns a label into another.

This is a guess from the samples, so it leans towards labels: mistaking tones costs only bytes.
"""

import math
from typing import NamedTuple

import numpy as np

from imgcomp.channels import Channels
from imgcomp.formats.layout import PICTURE_TYPES
from imgcomp.jit.decorators import as_int, kernel
from imgcomp.jit.vectors import scratch

_SURVEYED_PIXELS = 1 << 13
_SLOTS = 512  # of the hash table that counts values
_MOST_VALUES = 256  # counting stops here
_FEW_VALUES = 32
_FEW_IN_A_COLOUR = 8  # one channel of a dull photograph may well have under 32 levels
_PIXELS_PER_VALUE = 24  # or a thumbnail has few values merely for lack of pixels
_JUMP = 3  # smooth tones also lie in plateaus, but those are a level or two apart


class _Survey(NamedTuple):
    """Each pixel is compared with its neighbours to the left and above, so makes two pairs."""

    pixels: int
    values: int
    span: int  # from the lowest sample to the highest
    repeats: int  # pairs that are equal
    jumps: int  # pairs that differ by at least _JUMP
    background: int  # pixels of the two most common values, such as clipped black and white
    background_repeats: int


def find_codes(page: np.ndarray, channels: Channels, least_span: int = 0) -> frozenset[int]:
    """The channels of an (H, W, C) page that hold labels, or span fewer than `least_span` levels.

    Alpha is not among them.
    """
    count = page.shape[2] - channels.alpha
    if page.dtype not in PICTURE_TYPES:
        return frozenset(at for at in range(count) if _holds_wide_codes(page[:, :, at : at + 1]))
    colours = 3 if channels.colour and count >= 3 else 0
    found = {at for at in range(colours) if _holds_codes(page, at, 1, _FEW_IN_A_COLOUR, 0)}
    for first, size in [(0, colours)] * bool(colours) + [(at, 1) for at in range(colours, count)]:
        if _holds_codes(page, first, size, _FEW_VALUES, least_span):
            found.update(range(first, first + size))
    return frozenset(found)


def _holds_wide_codes(plane: np.ndarray) -> bool:
    """Fractions say nothing by their jumps, so only very few of them count as labels."""
    if plane.dtype.kind == "f":
        plane = np.where(np.isfinite(plane), plane, 0)
        if not np.array_equal(plane, np.rint(plane)):
            some = plane.ravel()[:: _stride(plane)]
            values = len(np.unique(some))
            return values <= _FEW_VALUES and values * _PIXELS_PER_VALUE <= len(some)
        plane = plane.clip(-(2**30), 2**30)
    return _holds_codes(plane.astype(np.int32, copy=False), 0, 1, _FEW_VALUES, 0)


def _stride(page: np.ndarray) -> int:
    height, width, _ = page.shape
    stride = height * width // _SURVEYED_PIXELS + 1
    while math.gcd(stride, width) > 1:  # or some columns would never be seen
        stride += 1
    return stride


def _holds_codes(
    page: np.ndarray, first: int, count: int, few_values: int, least_span: int
) -> bool:
    samples = np.ascontiguousarray(page).view()
    samples.flags.writeable = False  # or numba would compile once for each
    found = _Survey(*_survey(samples, first, count, _stride(page)))
    if found.span < least_span or found.values <= 2:
        return True
    if found.values * _PIXELS_PER_VALUE <= found.pixels:
        has_gaps = found.span >= 2 * found.values
        if found.values <= (_FEW_VALUES + few_values if has_gaps else few_values):
            return True
    pairs = 2 * found.pixels
    if found.values <= _MOST_VALUES and found.repeats >= 0.9 * pairs and found.pixels > 1024:
        return True
    # Plateaus with cliffs between them. A plain background says nothing about what lies on it.
    has_plateaus = found.repeats - found.background_repeats >= found.pixels - found.background
    return has_plateaus and found.jumps >= 0.4 * (pairs - found.repeats)


@kernel
def _survey(page: np.ndarray, first: int, count: int, stride: int) -> tuple[int, ...]:
    """`_Survey`'s fields, over every `stride`-th pixel of (H, W, C) samples.

    The `count` channels from `first` on, three of 16 bits or one of 32, make a pixel's value.
    """
    height, width, _ = page.shape
    keys, sizes = scratch(_SLOTS, np.int64), scratch(_SLOTS, np.int64)
    repeats_of = scratch(_SLOTS, np.int64)
    sizes[:] = 0
    pixels = values = repeats = jumps = 0
    lowest, highest = 1 << 32, -(1 << 32)
    for place in range(0, height * width, stride):
        y, x = divmod(place, width)
        key = across = down = 0
        for channel in range(first, first + count):
            sample = as_int(page[y, x, channel])
            key = (key << 16) + sample
            lowest, highest = min(lowest, sample), max(highest, sample)
            # The first row and column look the other way.
            across = max(across, abs(sample - page[y, min(abs(x - 1), width - 1), channel]))
            down = max(down, abs(sample - page[min(abs(y - 1), height - 1), x, channel]))
        equal = (across == 0) + (down == 0)
        pixels, repeats = pixels + 1, repeats + equal
        jumps += (across >= _JUMP) + (down >= _JUMP)
        slot = (key * 0x9E3779B1 >> 23 ^ key >> 32) % _SLOTS
        while sizes[slot] and keys[slot] != key:
            slot = (slot + 1) % _SLOTS
        if sizes[slot]:
            sizes[slot] += 1
            repeats_of[slot] += equal
        elif values <= _MOST_VALUES:
            keys[slot], sizes[slot], repeats_of[slot] = key, 1, equal
            values += 1
    background = background_repeats = 0
    for _ in range(2):
        most = 0
        for slot in range(_SLOTS):  # np.argmax would make each process import scipy
            most = slot if sizes[slot] > sizes[most] else most
        background += sizes[most]
        background_repeats += repeats_of[most] if sizes[most] else 0
        sizes[most] = 0
    return pixels, values, highest - lowest, repeats, jumps, background, background_repeats
