"""Choose the tiles that a stack is cut into, and spread work on them over threads."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from imgcomp.formats.grid import LONGEST_RUN, Grid
from imgcomp.formats.layout import Layout
from imgcomp.threads import Item, Result, map_threads

_MOST_WHOLE_PIXELS = 14_000_000  # above most cameras' photographs
_MOST_WHOLE_BYTES = 64 << 20
_SIDE = 768  # the four tiles under a small crop are then 2.4% of 100 megapixels
_NARROWER_SIDES = 512, 256, 128, 64, 32, 16  # for pixels of many bands
_SIDE_GRAIN = 256  # that of most sources' own tiles
_MOST_TILE_BYTES = 32 << 20
_LOSSY_RUN_PIXELS = 1 << 18  # lossy pages share a tile only to share the cost of its frame
_BYTES_AT_ONCE = 128 << 20


def plan_grid(layout: Layout, *, is_lossy: bool) -> Grid:
    height, width, channels = layout.page_shape
    pixel_bytes = channels * layout.dtype.itemsize
    pixels = height * width
    if pixels <= _MOST_WHOLE_PIXELS and pixels * pixel_bytes <= _MOST_WHOLE_BYTES:
        fitting = _LOSSY_RUN_PIXELS // pixels if is_lossy else LONGEST_RUN
        fitting = min(fitting, _MOST_TILE_BYTES // (pixels * pixel_bytes))
        return Grid.of_pages(layout, max(min(fitting, layout.pages, LONGEST_RUN), 1))
    sides = _SIDE, *_NARROWER_SIDES
    side = next((side for side in sides if side**2 * pixel_bytes <= _MOST_TILE_BYTES), sides[-1])

    def along(length: int, breadth: int) -> int:
        """On a narrow page a tile is longer, so that it still has its share of pixels."""
        return min(max(side**2 // breadth // _SIDE_GRAIN * _SIDE_GRAIN, side), length)

    return Grid(layout, 1, along(height, width), along(width, height))


def tiles_at_once(grid: Grid, threads: int) -> int:
    return max(min(4 * threads, _BYTES_AT_ONCE // grid.tile_bytes), 1) if threads > 1 else 1


def map_tiles(
    function: Callable[[Item, int], Result], items: Iterable[Item], grid: Grid, threads: int
) -> Iterator[Result]:
    """Results in order, for one item of each tile. `function` is also given its share of threads.

    Only the calling thread takes items, and only a few at a time.
    """
    remaining = iter(items)
    while batch := list(islice(remaining, tiles_at_once(grid, threads))):
        shares = [(item, -(-threads // len(batch))) for item in batch]
        yield from map_threads(lambda pair: function(*pair), shares, threads)
        del batch, shares  # before the next ones are read
