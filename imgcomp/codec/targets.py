"""Turn a quality, a PSNR floor or a size cap into a step, for one page."""

import math

import numpy as np

from imgcomp.channels import Channels
from imgcomp.codec.groups import decode_page, lossy_page_encoder
from imgcomp.codec.quality import compare, peak_of
from imgcomp.codec.search import Trial, just_meet
from imgcomp.coders.protocol import Coder
from imgcomp.errors import TargetError
from imgcomp.options import DEFAULT_QUALITY, EncodeOptions
from imgcomp.stages.steps import COARSEST_CODE, CODES_PER_OCTAVE, step_code

_DB_PER_OCTAVE = 4.3  # of the step, on photographs
_DB_PER_QUALITY = 0.2
_DEEP_STEP = 0.4  # deep images are kept for their fine detail, so a quality means more there
_PSNR_TOLERANCE = 0.18
_SIZE_TOLERANCE = 0.028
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

    def at_quality(self) -> bytes:
        quality = self._options.quality
        return self._encode(self._code_at(DEFAULT_QUALITY if quality is None else quality))

    def at_psnr(self, floor: float) -> bytes:
        decoded = np.empty(self._page.shape, self._page.dtype)
        colours = self._page[:, :, : self._page.shape[2] - self._channels.alpha]
        peak = peak_of(colours, self._options.peak)

        def attempt(code: int) -> Trial:
            data = self._encode(code)
            decode_page(data, self._coder, decoded, self._threads)
            psnr = compare(self._page, decoded, self._channels, peak).psnr
            return Trial(code, _EXACT_MARGIN if psnr is None else psnr - floor, data)

        start = self._code_at((floor - 26) / _DB_PER_QUALITY)
        slope = -_DB_PER_OCTAVE / CODES_PER_OCTAVE
        best = just_meet(attempt, start, _ALL_CODES, slope, _PSNR_TOLERANCE)
        if best.margin < 0:
            reached = math.floor((floor + best.margin) * 100) / 100
            raise TargetError(f"this model reaches {reached:.2f} dB at best, not {floor:g}")
        return best.data

    def within(self, room: int, overhead: float) -> bytes:
        """At most `room` bytes if that is possible, else as few as are.

        `overhead` is the page's share of the rest of the file.
        """

        def attempt(code: int) -> Trial:
            data = self._encode(code)
            margin = math.log(max(room + overhead, 1) / (len(data) + overhead))
            return Trial(code, margin, data)

        bits_per_pixel = max(room, 1) * 8 / self._page[:, :, 0].size
        start = self._code_at(62 + 19 * math.log2(bits_per_pixel))
        # At a fixed rate, trials are cheap and every bit that fits is wanted.
        tolerance = 0 if self._options.fixed_rate else _SIZE_TOLERANCE
        return just_meet(attempt, start, _ALL_CODES, 0.62 / CODES_PER_OCTAVE, tolerance).data

    def _code_at(self, quality: float) -> int:
        octaves = (50 - min(max(quality, -100), 300)) * _DB_PER_QUALITY / _DB_PER_OCTAVE
        depth = 1 if self._page.dtype == np.uint8 else _DEEP_STEP
        return step_code(self._coder.step_at_quality_50 * depth * 2**octaves)
