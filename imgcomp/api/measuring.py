"""Measure what decoding really returns against the source."""

from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np

from imgcomp.channels import Channels
from imgcomp.pipeline.distortion import Distortion, compare


class Meter:
    """The distortion of all the pages so far."""

    def __init__(self, channels: Channels, peak: int | None, threads: int) -> None:
        self._settings = channels, peak, threads
        self.total = Distortion(0, 0, 0, 0)
        self.pages = 0

    def anew(self) -> Self:
        return type(self)(*self._settings)

    def add(self, page: Distortion) -> None:
        self.total += page
        self.pages += 1

    def watch(
        self, originals: Iterable[np.ndarray], decoded: Iterable[np.ndarray]
    ) -> Iterator[np.ndarray]:
        """Pass the decoded pages on."""
        for original, page in zip(originals, decoded, strict=True):
            self.add(compare(original, page, *self._settings))
            yield page

    def broken_promise(self, bound: int | None) -> str | None:
        if bound is None or self.total.max_error <= bound:
            return None
        return f"its samples are off by up to {self.total.max_error}, where it promises {bound}"
