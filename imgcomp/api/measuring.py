"""Measure what decoding really returns against the source."""

import operator
from collections import deque
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Self

import numpy as np

from imgcomp.api.container import Container, Decoding
from imgcomp.channels import Channels
from imgcomp.errors import TargetError
from imgcomp.formats.blobs import Blob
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

    def check(self, originals: Iterable[Page], container: Container, how: Decoding) -> Self:
        """Decode it, and refuse it if it breaks its own promise."""
        deque(self.watch(originals, container.lazy_pages(how)), maxlen=0)
        if fault := self.broken_promise(container.error_bound):
            raise TargetError(f"it was not written: {fault}")
        return self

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


def checked(data: Blob, originals: Iterable[Page], channels: Channels, how: Decoding) -> bytes:
    """A container that is about to be stored. If it promises a bound, decoding has shown it."""
    if (container := Container.from_bytes(data)).error_bound is not None:
        Meter(channels, None, how.threads).check(originals, container, how)
    return bytes(data)
