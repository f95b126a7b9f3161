"""A layer's stripes from coding through restoration, with only a few in memory at once."""

import threading
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from imgcomp.coders.mixture.canvas import MARGIN, Stripe
from imgcomp.coders.mixture.layer import AREA, LayerHeader
from imgcomp.coders.mixture.restoration import Restorer, repeat_edges, restore, scene_of
from imgcomp.threads import map_threads

Result = TypeVar("Result")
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
    for above, below in zip(upper.canvases, lower.canvases, strict=True):
        below.samples[:MARGIN] = above.samples[-2 * MARGIN : -MARGIN]
        above.samples[-MARGIN:] = below.samples[MARGIN : 2 * MARGIN]


class Flow(NamedTuple):
    restorers: list[Restorer]  # the lead's and the followers'
    size: tuple[int, int]  # of the image
    threads: int

    def run(
        self,
        header: LayerHeader,
        code: Callable[[int], Stripe],
        use: Callable[[int, Stripe], Result],
        source: Callable[[int], np.ndarray] | None = None,
    ) -> list[Result]:
        """`code` each stripe by its number, restore it, and `use` it.

        The encoder gives each stripe's `source`, and the header's switches are set from that.
        """
        count = len(stripes_of(header.setting.layer.size(*self.size)[0]))
        seams, results = _Seams(count), {}

        def work(index: int) -> None:
            stripe = code(index)
            if header.switches is None:
                results[index] = use(index, stripe)
                return
            for number, ready in seams.add(index, stripe):
                self._restore(header, number, ready, count, source(number) if source else None)
                results[number] = use(number, ready)

        map_threads(work, reversed(range(count)), self.threads)  # the last stripe is the longest
        return [results[index] for index in range(count)]

    def _restore(
        self, header: LayerHeader, index: int, stripe: Stripe, count: int, source: np.ndarray | None
    ) -> None:
        setting, switches = header
        assert switches is not None
        first = index * STRIPE_ROWS // AREA
        for place, own in enumerate(switches[:, first : first - (-stripe.height // AREA)]):
            repeat_edges(stripe.canvases[place].samples, index == 0, index == count - 1)
            scene = scene_of(stripe.canvases, place, setting.offsets[place], setting.layer.tilt)
            wanted = None if source is None else source[place]
            restore(self.restorers[place > 0], scene, own, wanted)
