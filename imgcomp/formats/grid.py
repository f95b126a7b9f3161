"""How a stack of pages is cut into tiles, each of which decodes on its own."""

from collections.abc import Sequence
from typing import NamedTuple

from imgcomp.formats.layout import Layout

LONGEST_RUN = 8


class Box(NamedTuple):
    """A part of a (pages, H, W, C) stack, with all its channels."""

    pages: slice
    rows: slice
    columns: slice

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(cut.stop - cut.start for cut in self)

    @property
    def region(self) -> tuple[int, ...]:
        """Its top, left, height and width."""
        return self.rows.start, self.columns.start, *self.shape[1:]


class Selection(NamedTuple):
    """The indices wanted along each axis of (pages, H, W, C), all rising."""

    pages: Sequence[int]
    rows: Sequence[int]
    columns: Sequence[int]
    channels: Sequence[int]


class Grid(NamedTuple):
    """A tile is a `run` of pages, or `height` by `width` pixels of one; the last ones are smaller.

    Tiles are numbered from left to right, then downwards, and then through the pages.
    """

    layout: Layout
    run: int
    height: int
    width: int

    @classmethod
    def of_pages(cls, layout: Layout, run: int = 1) -> "Grid":
        return cls(layout, run, layout.height, layout.width)

    @property
    def across(self) -> int:
        return -(-self.layout.width // self.width)

    @property
    def down(self) -> int:
        return -(-self.layout.height // self.height)

    @property
    def tile_count(self) -> int:
        return -(-self.layout.pages // self.run) * self.down * self.across

    @property
    def cuts_pages(self) -> bool:
        return self.height < self.layout.height or self.width < self.layout.width

    @property
    def tile_bytes(self) -> int:
        """Of a full tile's samples."""
        layout = self.layout
        return self.run * self.height * self.width * layout.channels * layout.dtype.itemsize

    @property
    def chunks(self) -> tuple[int, ...]:
        """A tile's shape along the layout's own axes."""
        layout, pages, sides = self.layout, self.run, {"Y": self.height, "X": self.width}
        lengths = list(layout.shape)
        for axis, letter in reversed(list(enumerate(layout.axes))):
            if letter in "TZ":
                lengths[axis], pages = min(pages, lengths[axis]), max(pages // lengths[axis], 1)
            lengths[axis] = sides.get(letter, lengths[axis])
        return tuple(lengths)

    def number(self, run: int, row: int, column: int) -> int:
        return (run * self.down + row) * self.across + column

    def box(self, number: int) -> Box:
        rest, column = divmod(number, self.across)
        run, row = divmod(rest, self.down)
        return Box(
            _cut(run, self.run, self.layout.pages),
            _cut(row, self.height, self.layout.height),
            _cut(column, self.width, self.layout.width),
        )


def _cut(index: int, side: int, length: int) -> slice:
    return slice(index * side, min((index + 1) * side, length))
