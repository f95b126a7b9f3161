"""A layer's stripes from coding through restoration, with only a few in memory at once."""

import threading
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from imgcomp.coders.mixture.header import AREA, LayerHeader
from imgcomp.coders.mixture.restoration import apply_changes, find_changes, repeat_edges
from imgcomp.coders.mixture.stripe import MARGIN, Stripe
from imgcomp.coders.mixture.weights import Restorer
from imgcomp.threads import map_threads

Result = TypeVar("Result")
# Takes a stripe, a plane's number, its changes and its switches, and may turn switches off.
Review = Callable[[Stripe, int, np.ndarray, np.ndarray], None]
STRIPE_ROWS = 512  # shorter stripes cost bytes and show seams


@lru_cache(maxsize=64)
def stripes_of(height: int) -> tuple[slice, ...]:
    """The last stripe takes the remainder, so none is short."""
    starts = range(0, max(height - STRIPE_ROWS, 0) + 1, STRIPE_ROWS)
    return tuple(slice(*ends) for ends in pairwise([*starts, height]))


class _Seams:
    """Holds each coded stripe until its margins have its neighbours' unrestored rows."""

    def __init__(self, count: int) -> None:
        self._waiting: dict[int, Stripe] = {}
        self._missing = set(range(count))
        self._lock = threading.Lock()

    def add(self, index: int, stripe: Stripe) -> list[tuple[int, Stripe]]:
        """Returns the stripes that this one completes."""
        with self._lock:
            waiting = self._waiting
            waiting[index] = stripe
            self._missing.remove(index)
            for upper in (index - 1, index):
                if upper in waiting and upper + 1 in waiting:
                    _swap_edges(waiting[upper], waiting[upper + 1])
            ready = [n for n in waiting if self._missing.isdisjoint((n - 1, n + 1))]
            return [(number, waiting.pop(number)) for number in ready]


def _swap_edges(upper: Stripe, lower: Stripe) -> None:
    lower.samples[:, :MARGIN] = upper.samples[:, -2 * MARGIN : -MARGIN]
    upper.samples[:, -MARGIN:] = lower.samples[:, MARGIN : 2 * MARGIN]


class Schedule(NamedTuple):
    restorers: tuple[Restorer, ...]  # the lead's and the followers'
    size: tuple[int, int]  # of the image
    threads: int

    def run(
        self,
        header: LayerHeader,
        code: Callable[[int], Stripe],
        use: Callable[[int, Stripe], Result],
        review_of: Callable[[int], Review] | None = None,
    ) -> list[Result]:
        """`code` each stripe by its number, restore it, and `use` it.

        The encoder gives `review_of`, to set each stripe's switches before they take effect.
        """
        count = len(stripes_of(header.setting.layer.size(*self.size)[0]))
        seams, results = _Seams(count), {}

        def work(index: int) -> None:
            stripe = code(index)
            if header.switches is None:
                results[index] = use(index, stripe)
                return
            for number, ready in seams.add(index, stripe):
                review = review_of(number) if review_of else None
                self._restore(header.switches, number, ready, count, review)
                results[number] = use(number, ready)

        map_threads(work, reversed(range(count)), self.threads)  # the last stripe is the longest
        return [results[index] for index in range(count)]

    def _restore(
        self, switches: np.ndarray, index: int, stripe: Stripe, count: int, review: Review | None
    ) -> None:
        first, rows = index * STRIPE_ROWS // AREA, -(-stripe.size[0] // AREA)
        for number, own in enumerate(switches[:, first : first + rows]):
            samples = stripe.samples[number]
            repeat_edges(samples, index == 0, index == count - 1)
            changes = np.zeros(samples.shape, np.int16)
            find_changes(self.restorers[number > 0], stripe, number, own, changes)
            if review is not None:
                review(stripe, number, changes, own)
            apply_changes(changes, own, samples)
