"""Measure what decoding really returns against the source."""

import operator
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Self

import numpy as np

from imgcomp.channels import Channels
from imgcomp.formats.page import Page, windows
from imgcomp.pipeline.distortion import Distortion, compare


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
            is_whole = isinstance(original, np.ndarray) and isinstance(page, np.ndarray)
            cuts = [np.s_[:]] if is_whole else windows(page)
            parts = (compare(original[cut], page[cut], *self._settings) for cut in cuts)
            self.add(reduce(operator.add, parts))
            yield page

    def broken_promise(self, bound: float | None) -> str | None:
        if bound is None or self.total.max_error <= bound:
            return None
        return f"its samples are off by up to {self.total.max_error}, where it promises {bound}"
