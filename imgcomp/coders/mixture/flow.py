"""A layer's stripes from coding through restoration, with only a few in memory at once."""

from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from imgcomp.coders.mixture.canvas import Stripe
from imgcomp.coders.mixture.layer import AREA, LayerHeader
from imgcomp.coders.mixture.restoration import Restorer, fill_margins, restore, scene_of
from imgcomp.threads import map_threads, spans

Result = TypeVar("Result")
STRIPE_ROWS = 512  # shorter stripes cost bytes and show seams
_PIXELS_AT_ONCE = 12 << 20


@lru_cache(maxsize=64)
def stripes_of(height: int) -> tuple[slice, ...]:
    """The last stripe takes the remainder, so none is short."""
    starts = range(0, max(height - STRIPE_ROWS, 0) + 1, STRIPE_ROWS)
    return tuple(slice(*ends) for ends in pairwise([*starts, height]))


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
        height, width = header.setting.layer.size(*self.size)
        count, results = len(stripes_of(height)), []
        waiting: dict[int, Stripe] = {}
        each = max(_PIXELS_AT_ONCE // (STRIPE_ROWS * width * self.threads), 1)

        def finish(index: int) -> Result:
            stripe = waiting.pop(index)
            if header.switches is not None:
                self._restore(header, index, stripe, source(index) if source else None)
            return use(index, stripe)

        for wave in spans(count, each * self.threads):
            numbers = range(wave.start, wave.stop)
            waiting.update(zip(numbers, map_threads(code, numbers, self.threads), strict=True))
            # A stripe is restored with the next one's first rows, so the last has to wait.
            ready = range(max(wave.start - 1, 0), wave.stop - (wave.stop < count))
            if header.switches is not None:
                for canvases in zip(*(stripe.canvases for stripe in waiting.values()), strict=True):
                    fill_margins(canvases, is_top=ready.start == 0)
            results += map_threads(finish, ready, self.threads)
        return results

    def _restore(
        self, header: LayerHeader, index: int, stripe: Stripe, source: np.ndarray | None
    ) -> None:
        setting, switches = header
        assert switches is not None
        first = index * STRIPE_ROWS // AREA
        for place, own in enumerate(switches[:, first : first - (-stripe.height // AREA)]):
            scene = scene_of(stripe.canvases, place, setting.offsets[place], setting.layer.tilt)
            wanted = None if source is None else source[place]
            restore(self.restorers[place > 0], scene, own, wanted)
