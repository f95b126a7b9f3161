"""The small images of a collection mostly share their headers, so read each header once."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from imgcomp.coders.exact import ExactCoder
from imgcomp.coders.protocol import SMALL_BYTES, SMALL_SIDE, Coder, SmallDecoder
from imgcomp.formats.fields import Buffer
from imgcomp.formats.layout import Layout
from imgcomp.pipeline.group_decoder import small_page_decoder
from imgcomp.primitives.rans import unfinished

_MOST_HEADERS = 4096
_MOST_LENGTHS = 8
_BYTES = np.dtype(np.uint8)

Finish = Callable[[np.ndarray], Any]  # takes (H, W, C), and gives what decoding is to return


class _Shortcut(NamedTuple):
    decoder: SmallDecoder
    shape: tuple[int, ...]
    size: int
    finish: Finish | None


def is_small(layout: Layout) -> bool:
    height, width, channels = layout.page_shape
    is_one_group = layout.pages == 1 and channels in (1, 3) and layout.dtype == np.uint8
    return is_one_group and max(height, width) <= SMALL_SIDE


class Shortcuts:
    """Decoders by all the bytes that come before the entropy-coded stream.

    Those bytes say where they end, so data that starts with them can only be read the same way.
    """

    def __init__(self) -> None:
        self._known: dict[bytes, _Shortcut] = {}
        self._lengths: tuple[int, ...] = ()

    def decode(self, data: bytes) -> Any:
        """None unless a known header starts the data."""
        for length in self._lengths:
            shortcut = self._known.get(data[:length])
            if shortcut is not None and length <= len(data) <= SMALL_BYTES:
                decoder, shape, size, finish = shortcut
                if not decoder(data[length:], out := np.empty(size, _BYTES)):
                    raise unfinished()
                return out.reshape(shape) if finish is None else finish(out.reshape(shape))
        return None

    def learn(
        self,
        data: bytes,
        page: Buffer,
        layout: Layout,
        coder: Coder | None,
        exact: ExactCoder,
        finish: Finish | None = None,
    ) -> Any:
        """`data` ends with the `page` of a small image. Decodes it, if a shortcut can."""
        if not is_small(layout) or len(data) > SMALL_BYTES:
            return None
        if (found := small_page_decoder(page, coder, exact, layout)) is None:
            return None
        decoder, stream_bytes = found
        if len(self._known) >= _MOST_HEADERS:
            self._known = {}
        length = len(data) - stream_bytes
        shape = layout.shape if finish is None else layout.page_shape
        self._known[data[:length]] = _Shortcut(decoder, shape, math.prod(shape), finish)
        self._lengths = tuple(dict.fromkeys([length, *self._lengths]))[:_MOST_LENGTHS]
        return self.decode(data)


_of_coder: WeakKeyDictionary[Coder, Shortcuts] = WeakKeyDictionary()


def decode_small(page: Buffer, layout: Layout, coder: Coder) -> np.ndarray | None:
    """As (H, W, C), if a shortcut can decode it."""
    if not is_small(layout):
        return None
    shortcuts = _of_coder.get(coder) or _of_coder.setdefault(coder, Shortcuts())
    data = bytes(layout.page_shape) + page
    if (pixels := shortcuts.decode(data)) is None:
        pixels = shortcuts.learn(data, page, layout, coder, ExactCoder())
    return None if pixels is None else pixels.reshape(layout.page_shape)
