"""Turn a quality, a PSNR floor or a size cap into a step, for one page."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from imgcomp.channels import Channels
from imgcomp.coders.protocol import Coder
from imgcomp.errors import TargetError
from imgcomp.formats.blobs import Blob
from imgcomp.formats.grid import Grid
from imgcomp.formats.page import Page
from imgcomp.options import DEFAULT_EFFORT, DEFAULT_QUALITY, EncodeOptions
from imgcomp.pipeline.distortion import Distortion, compare, measured_samples, peak_of
from imgcomp.pipeline.jpeg_page import as_jpeg
from imgcomp.pipeline.lossy_page import lossy_page_encoder
from imgcomp.pipeline.lossy_tiles import LossyTiles
from imgcomp.pipeline.mosaic import mosaic
from imgcomp.pipeline.rate_control import Trial, estimate, jump, just_meet
from imgcomp.primitives.steps import (
    COARSEST_CODE,
    CODES_PER_OCTAVE,
    DB_PER_OCTAVE,
    DB_PER_QUALITY,
    code_for_quality,
)

_PSNR_TOLERANCE = 0.195
_SIZE_TOLERANCE = 0.0295
_LOG_SIZE_PER_OCTAVE = 0.68
_DRAFT_SHARE = 1 / 14
_FAST_LOSS_DB, _FAST_LOSS_LOG_SIZE = 0.6, -0.02
_EXACT_MARGIN = 50.0
_ALL_CODES = range(2 * COARSEST_CODE)  # the upper half serves data that uses little of its range


class Attempt(NamedTuple):
    data: Blob
    distortion: Callable[[float | None], Distortion]  # takes the peak


class PageEncoder:
    """Where `grid` cuts the page, its data is a pixel section that holds this page alone."""

    def __init__(
        self,
        page: Page,
        grid: Grid | None,
        channels: Channels,
        coder: Coder,
        options: EncodeOptions,
        threads: int,
    ) -> None:
        self._channels, self._coder = channels, coder
        self._options, self._threads = options, threads
        is_cut = grid is not None and grid.cuts_pages
        self._page = page = page if is_cut else np.asarray(page)
        self._tiles = LossyTiles(page, grid, channels, coder, threads) if grid and is_cut else None
        self._encode = self._encoder(page, options)

    def at_quality(self, watch: Callable[[Distortion], None] | None) -> Blob:
        quality = self._options.quality
        coded = self._encode(code := self._code_at(DEFAULT_QUALITY if quality is None else quality))
        coded = self._as_jpeg(len(coded.data), code) or coded
        if watch is not None:
            watch(coded.distortion(self._options.peak))
        return coded.data

    def at_psnr(self, floor: float) -> Blob:
        sample = np.asarray(self._page) if self._tiles is None else self._tiles.sample
        peak = peak_of(measured_samples(sample, self._channels), self._options.peak)

        def margin(coded: Attempt, share: float) -> float:
            psnr = coded.distortion(peak).psnr
            return _EXACT_MARGIN if psnr is None else psnr - floor

        slope = -DB_PER_OCTAVE / CODES_PER_OCTAVE
        best = self._search(
            margin, (floor - 26) / DB_PER_QUALITY, slope, _PSNR_TOLERANCE, _FAST_LOSS_DB
        )
        if best.margin < 0:
            reached = math.floor((floor + best.margin) * 100) / 100
            raise TargetError(f"this model reaches {reached:.2f} dB at best, not {floor:g}")
        jpeg = self._as_jpeg(len(best.data), best.setting)
        return jpeg.data if jpeg and margin(jpeg, 1) >= 0 else best.data

    def within(self, room: int, overhead: float) -> Blob:
        """At most `room` bytes if that is possible, else as few as are.

        `overhead` is the page's share of the rest of the file.
        """

        def margin(coded: Attempt, share: float) -> float:
            size = len(coded.data) / share
            return math.log(max(room + overhead, 1) / (size + overhead))

        quality = 66 + 19 * math.log2(max(room, 1) * 8 / math.prod(self._page.shape[:2]))
        # At a fixed rate, trials are cheap and every bit that fits is wanted.
        tolerance = 0 if self._options.fixed_rate else _SIZE_TOLERANCE
        slope = _LOG_SIZE_PER_OCTAVE / CODES_PER_OCTAVE
        best = self._search(margin, quality, slope, tolerance, _FAST_LOSS_LOG_SIZE)
        return (self._as_jpeg(room, best.setting) or best).data

    def _as_jpeg(self, room: int, code: int) -> Attempt | None:
        page, effort = self._page, self._options.effort or DEFAULT_EFFORT
        if self._tiles or not self._coder.seeks_smallest or effort == 1:
            return None
        assert isinstance(page, np.ndarray)  # as it is not cut into tiles
        if (found := as_jpeg(page, self._channels, room, code, effort, self._threads)) is None:
            return None
        data, pixels = found
        return Attempt(data, lambda peak: compare(page, pixels, self._channels, peak))

    def _search(
        self,
        margin: Callable[[Attempt, float], float],
        likely_quality: float,
        slope: float,
        tolerance: float,
        fast_loss: float,
    ) -> Trial:
        """A mosaic and then a fast pass come close, which leaves one or two real trials.

        `margin` also takes the share of the page that was coded. `fast_loss` is the margin that a
        fast pass usually loses.
        """

        def attempt(encode: Callable[[int], Attempt], share: float, code: int) -> Trial:
            coded = encode(code)
            return Trial(code, margin(coded, share), coded.data)

        def draft(page: Page) -> Callable[[int], Trial]:
            share = math.prod(page.shape) / math.prod(self._page.shape)
            return partial(attempt, self._encoder(page, fast or self._options), share)

        start, fast = self._code_at(likely_quality), self._coder.fast_options(self._options)
        sample = None if self._options.fixed_rate else mosaic(self._page, _DRAFT_SHARE)
        if sample is not None:
            start, slope = estimate(draft(sample), start, _ALL_CODES, slope, tolerance)
            if fast:
                expected = draft(self._page)(start).margin + fast_loss
                start += jump(expected, slope, tolerance)
        return just_meet(partial(attempt, self._encode, 1), start, _ALL_CODES, slope, tolerance)

    def _encoder(self, page: Page, options: EncodeOptions) -> Callable[[int], Attempt]:
        """For the page, or for a mosaic of it."""
        channels, threads, tiles = self._channels, self._threads, self._tiles
        if tiles is not None and page is self._page:

            def encode_tiles(code: int) -> Attempt:
                section = tiles.encode(code, options)
                return Attempt(section, partial(tiles.distortion, section))

            return encode_tiles
        pixels = np.asarray(page)
        encode = lossy_page_encoder(pixels, channels, self._coder, options, threads)

        def encode_whole(code: int) -> Attempt:
            coded = encode(code)

            def distortion(peak: float | None) -> Distortion:
                assert coded.reconstruct is not None  # a page can always be reconstructed
                coded.reconstruct(decoded := np.empty(pixels.shape, pixels.dtype))
                return compare(pixels, decoded, channels, peak, threads)

            return Attempt(coded.data, distortion)

        return encode_whole

    def _code_at(self, quality: float) -> int:
        is_deep = self._page.dtype != np.uint8
        return code_for_quality(quality, self._coder.step_at_quality_50, is_deep)
