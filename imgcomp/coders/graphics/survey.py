"""Quick counts that say whether samples are graphics, and where they hold a photograph."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from imgcomp.coders.graphics.hashing import mask_equal, mix, place_of
from imgcomp.coders.graphics.pixels import channel_groups, pixel_bytes
from imgcomp.coders.graphics.rows import LANES, extend, pack, pixel_at, pixels_from
from imgcomp.coders.graphics.state import MARGIN
from imgcomp.jit.decorators import inline, kernel
from imgcomp.jit.shuffles import count_ones
from imgcomp.jit.vectors import load, reinterpret, scratch, total

BLOCK = 16
MANY_COLOURS = 257  # counting stops here
FEW_LEVELS = 32
SMALL_PIXELS = 128 * 128
_PHOTO_SHARE = 0.75  # of a block's pixels are fresh
_FEWEST_PHOTO_BLOCKS = 48  # less is too little for the coder of samples to learn from
_LEAST_CALM = 0.05  # a share of the pixels, which smooth photographs seldom reach
_PATCH_BITS = 19
_ALL_LANES = (1 << LANES) - 1
_COLOUR_PLACES = 1024
_GLANCE_BANDS, _GLANCE_ROWS, _GLANCE_COLUMNS = 12, 3, 8192


class Blocks(NamedTuple):
    """Counts of pixels in each block, over all pages and groups of channels.

    A pixel is *flat* if the three to its left and above are the same. Any other is *fresh*, unless
    its 4×2 patch has been met before.
    """

    changes: np.ndarray  # that differ from the pixel on their left
    fresh: np.ndarray
    repeats: np.ndarray  # neither flat nor fresh


class Survey(NamedTuple):
    pixels: int
    colours: int  # of the group of channels that has the most, up to MANY_COLOURS
    calm: int  # pixels in flat stretches of eight
    changes: int
    counts: np.ndarray  # (3, block rows, block columns) int32

    @property
    def blocks(self) -> Blocks:
        return Blocks(*self.counts)

    def outside(self, photos: np.ndarray) -> "Survey":
        counts, pixels = self.counts * ~photos, int(self.pixels * (1 - photos.mean()))
        return self._replace(pixels=pixels, changes=int(counts[0].sum()), counts=counts)


def survey_graphics(samples: np.ndarray) -> Survey | None:
    """Of (pages, H, W, C) integers; None if a glance finds no flatness, and many colours."""
    groups = channel_groups(samples.shape[3], samples.itemsize)
    if samples[..., 0].size * len(groups) <= SMALL_PIXELS:
        seen = survey(samples, seeks_repeats=False)  # too small to hold a photograph
        return seen if _looks_drawn(seen, samples) else None
    page = samples[len(samples) // 2, :, :_GLANCE_COLUMNS, groups[len(groups) // 2]]
    bands = page[None]
    if (stride := len(page) // _GLANCE_BANDS) > _GLANCE_ROWS:
        bands = page[: stride * _GLANCE_BANDS].reshape(_GLANCE_BANDS, stride, *page.shape[1:])
        bands = bands[:, (stride - _GLANCE_ROWS) // 2 :][:, :_GLANCE_ROWS]
    return survey(samples) if _looks_drawn(survey(bands, seeks_repeats=False), page) else None


def _looks_drawn(seen: Survey, samples: np.ndarray) -> bool:
    few_colours = FEW_LEVELS if samples.shape[-1] == 1 else MANY_COLOURS - 1
    if seen.colours <= max(min(few_colours, seen.pixels // 16), 2):
        return True
    return seen.calm >= _LEAST_CALM * seen.pixels or 2 * seen.changes <= seen.pixels


def survey(samples: np.ndarray, *, seeks_repeats: bool = True) -> Survey:
    pages, height, width, channels = samples.shape
    counts = np.zeros((3, -(-height // BLOCK), -(-width // BLOCK)), np.int32)
    rows = np.empty((2, width + 2 * MARGIN + LANES), np.uint32)
    places = 1 << min((pages * height * width).bit_length(), _PATCH_BITS) if seeks_repeats else 0
    groups, colours, calm, changes = channel_groups(channels, samples.itemsize), 0, 0, 0
    for group in groups:
        pixels = pixel_bytes(samples[..., group])
        lines = pixels.reshape(pages, height, -1)
        found = _count(lines, pixels.shape[3], rows, np.zeros(places, np.uint16), counts)
        colours, calm, changes = max(colours, found[0]), calm + found[1], changes + found[2]
    return Survey(len(groups) * pages * height * width, colours, calm, changes, counts)


def find_photos(seen: Survey) -> np.ndarray:
    """A bool for each block: whether it lies in or at the edge of an area where nothing repeats."""
    _, fresh, repeats = seen.blocks
    is_fresh = fresh >= _PHOTO_SHARE * seen.pixels / fresh.size
    if seen.colours <= FEW_LEVELS or np.count_nonzero(is_fresh) < _FEWEST_PHOTO_BLOCKS:
        return np.zeros_like(is_fresh)
    photos = _spread(~_spread(~is_fresh))  # only squares of 3×3 blocks are left
    photos |= _spread(photos) & (fresh > repeats)
    return photos if np.count_nonzero(photos) >= _FEWEST_PHOTO_BLOCKS else np.zeros_like(photos)


def _spread(blocks: np.ndarray) -> np.ndarray:
    """To the eight neighbours."""
    padded = np.pad(blocks, 1)
    rows = padded[:-2] | padded[1:-1] | padded[2:]
    return rows[:, :-2] | rows[:, 1:-1] | rows[:, 2:]


@kernel
def _count(
    lines: np.ndarray, depth: int, rows: np.ndarray, patches: np.ndarray, blocks: np.ndarray
) -> tuple[int, int, int]:
    """Add to `blocks`, which is `Survey.counts`, and return the colours, the calm and the changes.

    `lines` is (pages, H, W × depth) uint8. `patches` holds checks of those met, and may be empty.
    """
    width, colours, calm, changes = lines.shape[2] // depth, 0, 0, 0
    palette = scratch(_COLOUR_PLACES, np.int64)
    for place in range(_COLOUR_PLACES):
        palette[place] = -1
    for page in range(lines.shape[0]):
        for y in range(lines.shape[1]):
            own = y & 1
            higher = 1 - own if y else own
            pack(lines[page, y], depth, rows, own)
            extend(rows, own, width)
            if y == 0:
                colours += _is_new(palette, pixel_at(rows, 0, 0), colours)
            for x in range(0, width, LANES):
                here = pixels_from(rows, own, x)
                as_left = mask_equal(here, pixels_from(rows, own, x - 1))
                as_above = mask_equal(here, pixels_from(rows, higher, x))
                flat = as_left & as_above & mask_equal(here, pixels_from(rows, higher, x - 1))
                if flat == _ALL_LANES:
                    calm += min(LANES, width - x)
                    continue
                within = (1 << min(LANES, width - x)) - 1
                unknown = ~(as_left | as_above) if y and x else ~flat
                unknown = unknown & within if colours < MANY_COLOURS else 0
                while unknown:
                    colour = pixel_at(rows, own, x + trailing_zeros(unknown))
                    colours += _is_new(palette, colour, colours)
                    unknown &= unknown - 1
                busy, fresh = ~flat & within if len(patches) else 0, 0
                row, column = np.uint64(y // BLOCK), np.uint64(x // BLOCK)
                blocks[2, row, column] += count_ones(busy)
                while busy:
                    fresh += _is_fresh(rows, own, higher, x + trailing_zeros(busy), patches)
                    busy &= busy - 1
                blocks[0, row, column] += count_ones(~as_left & within)
                changes += count_ones(~as_left & within)
                blocks[1, row, column] += fresh
                blocks[2, row, column] -= fresh
    return colours, calm, changes


@inline
def _is_new(palette: np.ndarray, colour: int, colours: int) -> bool:
    """Add a colour to a hash set that has `colours`, unless those are many."""
    place = place_of(mix(0, colour), palette)
    while palette[place] >= 0 and palette[place] != colour:
        place = place + np.uint64(1) & np.uint64(_COLOUR_PLACES - 1)
    is_new = palette[place] < 0 and colours < MANY_COLOURS
    if is_new:
        palette[place] = colour
    return is_new


@inline
def _is_fresh(rows: np.ndarray, own: int, higher: int, x: int, patches: np.ndarray) -> bool:
    key = 0
    for y in (own, higher):
        for first in (x - 3, x - 1):
            key = mix(key, total(reinterpret(load(rows, (y, first + MARGIN), 2), np.int64)))
    place, check = place_of(key, patches), key >> 24 & 0xFFFF
    is_fresh = patches[place] != check
    patches[place] = check
    return is_fresh
