"""Spread work on tiles over threads, with only a few tiles in memory."""

from collections.abc import Callable, Iterable, Iterator

from imgcomp.formats.grid import Grid
from imgcomp.threads import Item, Result, map_threads, runs_of

_BYTES_AT_ONCE = 64 << 20  # a coder at work holds several times its tile


def tiles_at_once(grid: Grid, threads: int) -> int:
    cost = grid.tile_bytes * (2 if grid.layout.dtype.itemsize == 1 else 1)  # coders widen those
    return max(min(4 * threads, _BYTES_AT_ONCE // cost), 1) if threads > 1 else 1


def map_tiles(
    function: Callable[[Item, int], Result], items: Iterable[Item], grid: Grid, threads: int
) -> Iterator[Result]:
    """Results in order, for one item of each tile. `function` is also given its share of threads.

    Only the calling thread takes items, and only a few at a time.
    """
    for batch in runs_of(items, tiles_at_once(grid, threads)):
        shares = [(item, -(-threads // len(batch))) for item in batch]
        yield from map_threads(lambda pair: function(*pair), shares, threads)
        del batch, shares  # before the next ones are read
