"""Any part of a stack, from only the tiles that it needs."""

import threading
from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from imgcomp.coders.exact import ExactCoder
from imgcomp.coders.protocol import Coder
from imgcomp.errors import LimitError
from imgcomp.formats.fields import ByteReader
from imgcomp.formats.grid import Selection
from imgcomp.formats.layout import check_pixel_limit
from imgcomp.formats.model import Model
from imgcomp.formats.page import LazyPage, Page
from imgcomp.formats.tiles import Tiles, split_run
from imgcomp.pipeline.group_decoder import decode_run
from imgcomp.pipeline.registry import coder_for
from imgcomp.pipeline.seams import REACH, SIDES, Rims, Side, Smoothing
from imgcomp.pipeline.shortcuts import decode_small
from imgcomp.pipeline.tile_batches import map_tiles, tiles_at_once

_ROWS_KEPT = 2  # of tiles: smoothing one row takes the next as well
_MOST_KEPT_BYTES = 320 << 20
_BOOKKEEPING_BYTES = 1 << 10  # for each tile that is kept


class _Decoded(NamedTuple):
    samples: np.ndarray | None  # (pages, H, W, C) before smoothing; None once they are used up
    rims: Rims | None

    @property
    def nbytes(self) -> int:
        return _BOOKKEEPING_BYTES + sum(part.nbytes for part in self if part is not None)


class _Recent:
    """The tiles that were used last, up to a number of bytes."""

    def __init__(self, room: int) -> None:
        self._room, self._lock = room, threading.Lock()
        self._tiles: OrderedDict[int, _Decoded] = OrderedDict()

    def get(self, number: int) -> _Decoded | None:
        return self._tiles.get(number)

    def put(self, number: int, tile: _Decoded) -> None:
        with self._lock:
            earlier = self._tiles.pop(number, None)
            self._room += (0 if earlier is None else earlier.nbytes) - tile.nbytes
            self._tiles[number] = tile
            while self._room < 0:
                self._room += self._tiles.popitem(last=False)[1].nbytes


class TileReader:
    """It keeps the tiles that it has used in part, since the rest is likely to be wanted next.

    Threads may share it. A missing tile reads as zeros.
    """

    def __init__(
        self, tiles: Tiles, model: Model | Coder | None, threads: int, max_pixels: int
    ) -> None:
        self._max_pixels = max_pixels  # of each page of what is read at once
        self._tiles, self._grid, self._threads = tiles, tiles.head.grid, threads
        if isinstance(model, Model) and model.is_lossy:
            model = coder_for(model)
        self._coder = None if isinstance(model, Model) else model
        self._exact = ExactCoder(model if isinstance(model, Model) else None)

    @cached_property
    def _recent(self) -> _Recent:
        grid = self._grid
        kept = tiles_at_once(grid, self._threads) + _ROWS_KEPT * grid.across * grid.cuts_pages
        room = kept * (grid.tile_bytes * 9 // 8 + _BOOKKEEPING_BYTES)  # an eighth is for rims
        return _Recent(min(room, max(_MOST_KEPT_BYTES, 2 * grid.tile_bytes)))

    def whole(self) -> np.ndarray:
        """(pages, H, W, C)."""
        if self._grid.tile_count == 1:
            return self._decode(0, self._threads)[0]
        layout = self._grid.layout
        return self.read(Selection(range(layout.pages), *map(range, layout.page_shape)))

    def pages(self, indices: Iterable[int] | None = None) -> Iterator[Page]:
        """Those that are cut into tiles are lazy. Going through all of them decodes ahead."""
        layout, is_in_order = self._grid.layout, indices is None

        def read(index: int, rows: slice, columns: slice) -> np.ndarray:
            lines = range(layout.height)[rows], range(layout.width)[columns]
            return self.read(Selection([index], *lines, range(layout.channels)), is_in_order)[0]

        for index in range(layout.pages) if indices is None else indices:
            if self._grid.cuts_pages:
                yield LazyPage(layout.page_shape, layout.dtype, partial(read, index))
            else:
                yield read(index, slice(None), slice(None))

    def read(self, wanted: Selection, reads_ahead: bool = False) -> np.ndarray:
        """A new (pages, H, W, C) array."""
        grid, shape = self._grid, tuple(map(len, wanted))
        sides = grid.run, grid.height, grid.width
        if grid.tile_count == 1 and shape == (*sides, grid.layout.channels):
            return self.whole()
        check_pixel_limit(shape[1], shape[2], shape[3], self._max_pixels, "a region")
        out = _new_array(shape, grid.layout.dtype)
        if not out.size:
            return out
        touched = [grid.number(*at) for at in product(*map(_touched, wanted, sides))]
        seams = [seam for number in touched for seam in self._seams(number, wanted)]
        rims, own = {}, set(touched)
        for number, tile in self._decoded(own, {other for _, _, other in seams}, reads_ahead):
            rims[number] = tile.rims
            if number in own:
                assert tile.samples is not None
                within, inside = self._overlap(number, wanted)
                out[within] = part = _taken(tile.samples, *inside, _as_index(wanted.channels))
                ends_run = reads_ahead and (wanted.pages[-1] + 1) % grid.run == 0 and grid.run > 1
                if ends_run or part.size == tile.samples.size:
                    tile = tile._replace(samples=None)
            self._recent.put(number, tile)
        for number, side, other in seams:
            if (own_rims := rims[number]) and (other_rims := rims[other]):
                self._smooth(out, number, side, own_rims, other_rims, wanted)
        return out

    def _decoded(
        self, own: set[int], neighbours: set[int], reads_ahead: bool
    ) -> Iterator[tuple[int, _Decoded]]:
        """Each of these tiles, and perhaps some later ones. Of a neighbour the rims are enough."""
        lacking = []
        for number in sorted(own | neighbours):
            tile = self._recent.get(number)
            if tile is None or (tile.samples is None and number in own):
                lacking.append(number)
            else:
                yield number, tile
        if lacking and reads_ahead:
            later = range(max(own | neighbours) + 1, self._grid.tile_count)
            spare = max(tiles_at_once(self._grid, self._threads) - len(lacking), 0)
            lacking += (number for number in islice(later, spare) if not self._recent.get(number))
        tiles = map_tiles(self._decode, lacking, self._grid, self._threads)
        yield from zip(lacking, map(_Decoded._make, tiles), strict=True)

    def _decode(self, number: int, threads: int) -> tuple[np.ndarray, Rims | None]:
        layout, data = self._grid.layout, self._tiles[number]
        coder = self._coder if self._grid.tile_count == 1 else None
        if data and coder and (page := decode_small(data, layout, coder)) is not None:
            return page[None], None
        out = _new_array((*self._grid.box(number).shape, layout.channels), layout.dtype)
        if data is None:
            out[:] = 0
            return out, None
        if not self._tiles.head.has_seams:
            for pages, part in split_run(data, len(out)):
                decode_run(part, self._coder, self._exact, out[pages], threads)
            return out, None
        smoothing = Smoothing.read(reader := ByteReader(data), layout.channels, layout.dtype)
        decode_run(reader.rest(), self._coder, self._exact, out, threads)
        return out, Rims(out[0], smoothing)

    def _overlap(self, number: int, wanted: Selection) -> tuple[tuple[slice, ...], tuple]:
        """Where the wanted samples of a tile lie in the result, and where in the tile."""
        within, inside = [], []
        for indices, cut in zip(wanted, self._grid.box(number), strict=False):
            within.append(found := _between(indices, cut.start, cut.stop))
            inside.append(_as_index(indices[found], cut.start))
        return tuple(within), tuple(inside)

    def _seams(self, number: int, wanted: Selection) -> Iterator[tuple[int, Side, int]]:
        """The sides of a tile that have wanted pixels near them, each with the tile beyond."""
        grid = self._grid
        for side in SIDES if self._tiles.head.has_seams else ():
            cut = grid.box(number)[1 + side.axis]
            is_outer = (
                cut.stop == grid.layout.page_shape[side.axis] if side.is_far else not cut.start
            )
            if not is_outer and len(_near(wanted[1 + side.axis], cut, side)[1]):
                step = 1 if side.axis else grid.across
                yield number, side, number + (step if side.is_far else -step)

    def _smooth(
        self, out: np.ndarray, number: int, side: Side, own: Rims, other: Rims, wanted: Selection
    ) -> None:
        within, inside = self._overlap(number, wanted)
        lines, depths = _near(wanted[1 + side.axis], self._grid.box(number)[1 + side.axis], side)
        strip = out[within[0].start].swapaxes(0, side.axis)[lines, within[2 - side.axis]]
        cuts = depths, inside[2 - side.axis], _as_index(wanted.channels)
        strip[:] = own.smoothed(strip, _taken(own.changes(side, other), *cuts))


def _touched(indices: Sequence[int], side: int) -> Iterable[int]:
    """The places, along one axis, of the tiles that hold these indices."""
    if isinstance(indices, range) and indices.step <= side:
        return range(indices[0] // side, indices[-1] // side + 1)
    return sorted({index // side for index in indices})


def _between(indices: Sequence[int], start: int, stop: int) -> slice:
    return slice(bisect_left(indices, start), bisect_left(indices, stop))


def _near(indices: Sequence[int], cut: slice, side: Side) -> tuple[slice, np.ndarray]:
    """Which of the indices lie in a tile within reach of its side, and how far from it."""
    if side.is_far:
        found = _between(indices, max(cut.stop - REACH, cut.start), cut.stop)
        return found, cut.stop - 1 - np.array(indices[found], int)
    found = _between(indices, cut.start, min(cut.start + REACH, cut.stop))
    return found, np.array(indices[found], int) - cut.start


def _as_index(indices: Sequence[int], origin: int = 0) -> slice | list[int]:
    """A slice where it can be, since that copies nothing."""
    if isinstance(indices, range):
        return slice(indices[0] - origin, indices[-1] - origin + 1, indices.step)
    return [index - origin for index in indices]


def _taken(array: np.ndarray, *indices: slice | list[int] | np.ndarray) -> np.ndarray:
    """Each index applies to its axis alone."""
    array = array[tuple(index if isinstance(index, slice) else slice(None) for index in indices)]
    for axis, index in enumerate(indices):
        array = array if isinstance(index, slice) else array.take(index, axis)
    return array


def _new_array(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    try:
        return np.empty(shape, dtype)
    except (MemoryError, ValueError) as error:
        raise LimitError(f"an array of shape {shape} does not fit in memory") from error
