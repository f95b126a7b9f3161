"""Turn a quality, a PSNR floor or a size cap into a step, for one page."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from imgcomp.channels import Channels
from imgcomp.coders.protocol import Coded, Coder
from imgcomp.errors import TargetError
from imgcomp.options import DEFAULT_QUALITY, EncodeOptions
from imgcomp.pipeline.distortion import Distortion, compare, measured_samples, peak_of
from imgcomp.pipeline.groups import lossy_page_encoder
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


class PageEncoder:
    def __init__(
        self,
        page: np.ndarray,
        channels: Channels,
        coder: Coder,
        options: EncodeOptions,
        threads: int,
    ) -> None:
        self._page, self._channels, self._coder = page, channels, coder
        self._options, self._threads = options, threads
        self._encode = lossy_page_encoder(page, channels, coder, options, threads)

    def at_quality(self, watch: Callable[[Distortion], None] | None) -> bytes:
        quality = self._options.quality
        coded = self._encode(self._code_at(DEFAULT_QUALITY if quality is None else quality))
        if watch is not None:
            watch(self._distortion(coded, self._options.peak))
        return coded.data

    def at_psnr(self, floor: float) -> bytes:
        peak = peak_of(measured_samples(self._page, self._channels), self._options.peak)

        def margin(encoder: PageEncoder, coded: Coded) -> float:
            psnr = encoder._distortion(coded, peak).psnr
            return _EXACT_MARGIN if psnr is None else psnr - floor

        slope = -DB_PER_OCTAVE / CODES_PER_OCTAVE
        best = self._search(
            margin, (floor - 26) / DB_PER_QUALITY, slope, _PSNR_TOLERANCE, _FAST_LOSS_DB
        )
        if best.margin < 0:
            reached = math.floor((floor + best.margin) * 100) / 100
            raise TargetError(f"this model reaches {reached:.2f} dB at best, not {floor:g}")
        return best.data

    def within(self, room: int, overhead: float) -> bytes:
        """At most `room` bytes if that is possible, else as few as are.

        `overhead` is the page's share of the rest of the file.
        """

        def margin(encoder: PageEncoder, coded: Coded) -> float:
            size = len(coded.data) * self._page.size / encoder._page.size
            return math.log(max(room + overhead, 1) / (size + overhead))

        quality = 66 + 19 * math.log2(max(room, 1) * 8 / self._page[:, :, 0].size)
        # At a fixed rate, trials are cheap and every bit that fits is wanted.
        tolerance = 0 if self._options.fixed_rate else _SIZE_TOLERANCE
        slope = _LOG_SIZE_PER_OCTAVE / CODES_PER_OCTAVE
        return self._search(margin, quality, slope, tolerance, _FAST_LOSS_LOG_SIZE).data

    def _search(
        self,
        margin: Callable[["PageEncoder", Coded], float],
        likely_quality: float,
        slope: float,
        tolerance: float,
        fast_loss: float,
    ) -> Trial:
        """A mosaic and then a fast pass come close, which leaves one or two real trials.

        `fast_loss` is the margin that a fast pass usually loses.
        """

        def attempt(encoder: PageEncoder, code: int) -> Trial:
            coded = encoder._encode(code)
            return Trial(code, margin(encoder, coded), coded.data)

        def draft(page: np.ndarray) -> Callable[[int], Trial]:
            options = fast or self._options
            return partial(
                attempt, PageEncoder(page, self._channels, self._coder, options, self._threads)
            )

        start, fast = self._code_at(likely_quality), self._coder.fast_options(self._options)
        sample = None if self._options.fixed_rate else mosaic(self._page, _DRAFT_SHARE)
        if sample is not None:
            start, slope = estimate(draft(sample), start, _ALL_CODES, slope, tolerance)
            if fast:
                expected = draft(self._page)(start).margin + fast_loss
                start += jump(expected, slope, tolerance)
        return just_meet(partial(attempt, self), start, _ALL_CODES, slope, tolerance)

    def _distortion(self, coded: Coded, peak: int | None) -> Distortion:
        assert coded.reconstruct is not None  # a page can always be reconstructed
        coded.reconstruct(decoded := np.empty(self._page.shape, self._page.dtype))
        return compare(self._page, decoded, self._channels, peak, self._threads)

    def _code_at(self, quality: float) -> int:
        is_deep = self._page.dtype != np.uint8
        return code_for_quality(quality, self._coder.step_at_quality_50, is_deep)
