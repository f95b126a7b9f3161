"""Measure what decoding really returns against the source."""

import operator
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Self

import numpy as np

from imgcomp.channels import Channels
from imgcomp.formats.page import Page, windows
from imgcomp.pipeline.distortion import Distortion, compare, measured_samples, peak_of
from imgcomp.pipeline.mosaic import thinned


class Meter:
    """The distortion of all the pages so far."""

    def __init__(self, channels: Channels, peak: float | None, threads: int) -> None:
        self._settings = channels, peak, threads
        self.total = Distortion(0, 0, 0, 0)
        self.pages = 0

    def anew(self) -> Self:
        return type(self)(*self._settings)

    def add(self, page: Distortion) -> None:
        self.total += page
        self.pages += 1

    def watch(self, originals: Iterable[Page], decoded: Iterable[Page]) -> Iterator[Page]:
        """Pass the decoded pages on."""
        for original, page in zip(originals, decoded, strict=True):
            self.add(self._compare(original, page))
            yield page

    def _compare(self, original: Page, page: Page) -> Distortion:
        channels, peak, threads = self._settings
        if isinstance(page, np.ndarray):
            return compare(original[:], page, channels, peak, threads)
        if peak is None and page.dtype != np.uint8:  # as the encoder finds that of a tiled page
            peak = peak_of(measured_samples(thinned(original), channels), None)
        parts = (
            compare(original[cut], page[cut], channels, peak, threads) for cut in windows(page)
        )
        return reduce(operator.add, parts)

    def broken_promise(self, bound: float | None) -> str | None:
        if bound is None or self.total.max_error <= bound:
            return None
        return f"its samples are off by up to {self.total.max_error}, where it promises {bound}"
