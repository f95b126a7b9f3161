"""Turn a quality, a PSNR floor or a size cap into a step, for one page."""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from imgcomp.channels import Channels
from imgcomp.coders.protocol import Coder
from imgcomp.errors import TargetError
from imgcomp.formats.blobs import Blob
from imgcomp.formats.grid import Grid
from imgcomp.formats.page import Page
from imgcomp.options import DEFAULT_EFFORT, DEFAULT_QUALITY, EncodeOptions
from imgcomp.pipeline.distortion import Distortion, compare, measured_samples, peak_of
from imgcomp.pipeline.forecast import KNOTS, forecast
from imgcomp.pipeline.goals import Attempt, Goal, PsnrFloor, SizeCap
from imgcomp.pipeline.jpeg_page import as_jpeg
from imgcomp.pipeline.lossy_page import lossy_page_encoder, used_ranges
from imgcomp.pipeline.lossy_tiles import LossyTiles
from imgcomp.pipeline.mosaic import mosaic, stand_in
from imgcomp.pipeline.rate_control import Budget, Trial, just_meet
from imgcomp.primitives.picture import channel_ranges
from imgcomp.primitives.steps import COARSEST_CODE, STEP_FRACTION_BITS, code_for_quality, step_size

_CODES = range(2 * (COARSEST_CODE + 1))  # the upper half serves data that uses little of its range
_CODE_GRAIN = 4  # the mixture tells no finer ones apart
_KNOT_OCTAVES = np.log2(KNOTS)
_FORECAST_STEP_AT_50 = 11.6  # that of the mixture, to which forecasts were fitted
_USUAL_OCTAVE = 6.5
_TILT = 0.1  # tolerances an octave, which keep a forecast sloping where the page has no detail
_MOSAIC_SHARE = 1 / 14
_SMALL_PIXELS = 96 * 96  # a trial then takes well under one encode, and a draft hardly less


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
        self._ranges = self._tiles.ranges if self._tiles else None
        if isinstance(page, np.ndarray) and not is_cut:
            if page.dtype != np.uint8 and options.quality is None:  # a forecast needs them too
                self._ranges = used_ranges(page, channels)
            self._encode_whole = lossy_page_encoder(page, channels, coder, threads, self._ranges)

    def at_quality(self, watch: Callable[[Distortion], None] | None) -> Blob:
        quality = self._options.quality
        code = self._code_at(DEFAULT_QUALITY if quality is None else quality)
        coded = self._encode(code, self._options)
        coded = self._as_jpeg(len(coded.data), code) or coded
        if watch is not None:
            watch(coded.distortion(self._options.peak))
        return coded.data

    def at_psnr(self, floor: float) -> Blob:
        sample = np.asarray(self._page) if self._tiles is None else self._tiles.sample
        measured = measured_samples(sample, self._channels)
        share = measured.size / sample[:, :, self._channels.alpha :].size
        goal = PsnrFloor(floor, peak_of(measured, self._options.peak), share)
        del measured
        best = self._search(goal)
        if best.margin < 0:
            reached = math.floor((floor + best.margin) * 100) / 100
            raise TargetError(f"this model reaches {reached:.2f} dB at best, not {floor:g}")
        jpeg = self._as_jpeg(len(best.data), best.setting)
        return jpeg.data if jpeg and goal.margin(jpeg) >= 0 else best.data

    def within(self, room: int, overhead: float) -> Blob:
        """At most `room` bytes if that is possible, else as few as are.

        `overhead` is the page's share of the rest of the file.
        """
        best = self._search(SizeCap(room, overhead))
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

    def _search(self, goal: Goal) -> Trial:
        """A forecast and then a fast pass come close, which leaves one or two real trials."""

        def attempt(code: int) -> Trial:
            return Trial(code, goal.margin(coded := self._encode(code, self._options)), coded.data)

        if self._options.fixed_rate:  # trials are cheap, and every bit that fits is wanted
            tolerance = goal.tolerance if goal.is_met_by_fine_steps else 0
            return just_meet(attempt, *self._guesses(goal, 1), tolerance)
        return just_meet(
            attempt, *self._guesses(goal, _CODE_GRAIN), goal.tolerance, self._budget(goal)
        )

    def _budget(self, goal: Goal) -> Budget:
        """For the mixture, what three encodes' time allows."""

        def fast_pass(options: EncodeOptions, code: int) -> float:
            coded = self._encode(code, options)
            return goal.margin(coded) + goal.fast_loss(len(coded.data) * 8 / pixels)

        def of_mosaic(sample: np.ndarray, code: int) -> float:
            part = PageEncoder(
                sample, None, self._channels, self._coder, self._options, self._threads
            )
            return goal.margin(part._encode(code, self._options), sample[..., 0].size / pixels)

        pixels = math.prod(self._page.shape[:2])
        noise = goal.noise / math.sqrt(pixels)
        if not self._coder.seeks_smallest:  # its trials are cheap, and a forecast is far off
            sample = mosaic(self._page, _MOSAIC_SHARE)
            draft = None if sample is None else partial(of_mosaic, sample)
            return Budget(math.inf, noise, draft, 3 * goal.fast_noise)
        if pixels <= _SMALL_PIXELS:  # where noise fills the tolerance, three tries usually miss it
            return Budget(3 if noise < 0.8 * goal.tolerance else 4, noise)
        fast = self._coder.fast_options(self._options)
        return Budget(2, noise, partial(fast_pass, fast) if fast else None, goal.fast_noise)

    def _guesses(self, goal: Goal, grain: int) -> tuple[range, np.ndarray]:
        """Step codes, in the order in which the goal's margin rises, and a guess at each margin."""
        sample, pixels = stand_in(self._page), math.prod(self._page.shape[:2])
        guess = forecast(sample, self._channels, self._ranges or channel_ranges(sample), pixels)
        direction = -1 if goal.is_met_by_fine_steps else 1
        codes = _CODES[::grain][::direction]
        octaves, tilt = _octaves(codes, self._coder.step_at_quality_50), _TILT * goal.tolerance
        margins = np.interp(octaves, _KNOT_OCTAVES, goal.margins(guess))
        return codes, margins + direction * tilt * (octaves - _USUAL_OCTAVE)

    def _encode(self, code: int, options: EncodeOptions) -> Attempt:
        if self._tiles is not None:
            section = self._tiles.encode(code, options)
            return Attempt(section, partial(self._tiles.distortion, section))
        pixels, coded = np.asarray(self._page), self._encode_whole(code, options)

        def distortion(peak: float | None) -> Distortion:
            assert coded.reconstruct is not None  # a page can always be reconstructed
            coded.reconstruct(decoded := np.empty(pixels.shape, pixels.dtype))
            return compare(pixels, decoded, self._channels, peak, self._threads)

        return Attempt(coded.data, distortion)

    def _code_at(self, quality: float) -> int:
        is_deep = self._page.dtype != np.uint8
        return code_for_quality(quality, self._coder.step_at_quality_50, is_deep)


@lru_cache
def _octaves(codes: range, step_at_quality_50: float) -> np.ndarray:
    """Of the step in plane units at which a forecast stands for each of a coder's codes."""
    unit = _FORECAST_STEP_AT_50 / step_at_quality_50 / (1 << STEP_FRACTION_BITS)
    return np.log2([step_size(code) * unit for code in codes])
