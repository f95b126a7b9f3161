"""How large lossless coding would be, without coding the whole page."""

import math

import numpy as np

from imgcomp.channels import Channels
from imgcomp.coders.exact import ExactCoder
from imgcomp.formats.page import Page
from imgcomp.jit.decorators import as_int, kernel
from imgcomp.jit.vectors import scratch
from imgcomp.pipeline.groups import encode_bounded_run
from imgcomp.pipeline.mosaic import mosaic

_SAMPLE_PIXELS = 100**2
_FEWEST_LEVELS = 48  # with fewer, coding their ranks can do much better than prediction suggests
_SIXTEENTHS = np.rint(23 * np.log2(1 + 1.5 * np.arange(512))).astype(np.int32)


def estimate_exact_bytes(page: Page) -> int:
    sample, channels = _sample(page), Channels(page.shape[2] == 3, False)
    size = len(encode_bounded_run(sample[None], channels, 0, ExactCoder(), 1))
    return round(size * math.prod(page.shape) / sample.size)


def fewest_exact_bytes(page: Page) -> int:
    """A guess that errs low, and is much quicker to run and to compile. It is 0 unless 8-bit."""
    if page.dtype != np.uint8:
        return 0
    sample = _sample(page)
    return _guess_bits(sample) * math.prod(page.shape) // (8 * sample.size)


def _sample(page: Page) -> np.ndarray:
    pixels = page.shape[0] * page.shape[1]
    sample = mosaic(page, _SAMPLE_PIXELS / pixels) if pixels > _SAMPLE_PIXELS else None
    return page[:_SAMPLE_PIXELS, :_SAMPLE_PIXELS] if sample is None else sample


@kernel
def _guess_bits(page: np.ndarray) -> int:
    """From the misses of a median predictor, less those of the channel before where that helps."""
    height, width, channels = page.shape
    seen, sixteenths, levels = scratch(256, np.uint8), 0, 0
    repeats = 0
    seen[:] = 0
    for y in range(1, height):
        for x in range(1, width):
            before = 0
            for channel in range(channels):
                value, left = as_int(page[y, x, channel]), as_int(page[y, x - 1, channel])
                top, corner = as_int(page[y - 1, x, channel]), as_int(page[y - 1, x - 1, channel])
                miss = value - min(max(left + top - corner, min(left, top)), max(left, top))
                sixteenths += _SIXTEENTHS[min(abs(miss), abs(miss - before))]
                levels += 1 - seen[value]
                repeats += value == left > 0
                seen[value], before = 1, miss
    is_drawing = levels < _FEWEST_LEVELS or 3 * repeats > page.size
    return 0 if is_drawing else sixteenths >> 4
