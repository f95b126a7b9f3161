"""Pages from a TIFF image's chunks and back, a few chunks at a time."""

import math
import struct
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import TypeVar

import numpy as np

from imgcomp.formats.blobs import Blob, loaded
from imgcomp.formats.page import LazyPage, Page, Window, windows
from imgcomp.formats.spool import Spool
from imgcomp.images.source import reading
from imgcomp.images.tiff_rewriting.relocation import Blocks
from imgcomp.images.tiff_rewriting.storage import Chunk, ChunkGrid, Storage
from imgcomp.threads import map_threads, spans

_WINDOW_BYTES = 1 << 23
_BYTES_FOR_A_THREAD = 1 << 18  # less is not worth starting one

# Takes a chunk's number, and gives at least its window's rows and columns; None if it is empty.
ChunkReader = Callable[[int], np.ndarray | None]
Result = TypeVar("Result")


def chunked_page(
    grid: ChunkGrid, plane: int, read_chunk: ChunkReader, fill: np.ndarray, threads: int
) -> LazyPage:
    """`fill` is one sample of the page's type, which stands for empty chunks."""
    # Those that reach below or to the right of the last window, and so the next will want too.
    kept: dict[Chunk, np.ndarray | None] = {}

    def read(rows: slice, columns: slice) -> np.ndarray:
        nonlocal kept
        shape = rows.stop - rows.start, columns.stop - columns.start, grid.shape[2]
        out, earlier = np.empty(shape, fill.dtype), kept

        def is_unspent(chunk: Chunk) -> bool:
            reaches_on = chunk.rows.stop > rows.stop or chunk.columns.stop > columns.stop
            return reaches_on and bool(_overlap(chunk.rows, rows))

        def place(chunk: Chunk) -> dict[Chunk, np.ndarray | None]:
            samples = earlier[chunk] if chunk in earlier else read_chunk(chunk.number)
            target = _within(chunk, (rows, columns))
            own = _shared(chunk, (rows, columns), chunk.rows.start, chunk.columns.start)
            if samples is not None and samples[own].shape[:2] != out[target].shape[:2]:
                raise ValueError("a strip or tile holds too few samples")
            out[target] = fill if samples is None else samples[own]
            return {chunk: samples} if is_unspent(chunk) else {}

        with reading("tiff"):
            unspent = _map_chunks(place, grid.chunks_under((rows, columns), plane), grid, threads)
        pairs = chain.from_iterable(map(dict.items, [earlier, *unspent]))
        kept = {chunk: samples for chunk, samples in pairs if is_unspent(chunk)}
        return out

    return LazyPage(grid.shape, fill.dtype, read)


def stored_pages(
    storage: Storage, data: Blob, offsets: np.ndarray, sizes: np.ndarray, threads: int
) -> list[LazyPage]:
    """An image's planes, from the chunks at these places of `data`. Empty chunks give zeros."""

    def read_chunk(number: int) -> np.ndarray | None:
        start, size = int(offsets[number]), int(sizes[number])
        return storage.read(loaded(data[start : start + size]), number) if size else None

    grid, zero = storage.grid, np.zeros((), storage.dtype)
    return [chunked_page(grid, plane, read_chunk, zero, threads) for plane in range(grid.planes)]


def chunk_windows(grid: ChunkGrid, page: Page) -> Iterator[Window]:
    """They cover the page, and cut no chunk."""
    (_, width, channels), (tall, wide, _) = grid.shape, grid.chunk_shape
    pixels = _WINDOW_BYTES // (channels * page.dtype.itemsize)
    down, across = max(pixels // (tall * width), 1), max(pixels // (tall * wide), 1)
    return windows(page, down * tall, across * wide)


def write_chunks(
    storage: Storage,
    pages: Iterable[Page],
    is_present: np.ndarray,
    spool: Spool,
    *,
    margin: int,
    is_tight: bool,
    threads: int,
) -> Blocks:
    """Compress each chunk that `is_present` into `spool`, between a COG's margins."""
    starts, sizes = np.zeros((2, len(is_present)), np.int64)

    def compress(samples: np.ndarray, window: Window, chunk: Chunk) -> bytes:
        data = storage.write(samples[_within(chunk, window)], is_tight)
        return with_margins(data) if margin else data

    for plane, page in enumerate(pages):
        for window in chunk_windows(storage.grid, page):
            under = storage.grid.chunks_under(window, plane)
            if not (chunks := sorted(chunk for chunk in under if is_present[chunk.number])):
                continue
            work = partial(compress, page[window], window)
            blocks = _map_chunks(work, chunks, storage.grid, threads)
            for chunk, block in zip(chunks, blocks, strict=True):
                starts[chunk.number], sizes[chunk.number] = spool.size, len(block)
                spool.write(block)
    return Blocks(starts[is_present], sizes[is_present])


def with_margins(chunk: bytes) -> bytes:
    return struct.pack("<I", len(chunk)) + chunk + chunk[-4:].ljust(4, b"\0")


def _map_chunks(
    function: Callable[[Chunk], Result], chunks: Iterable[Chunk], grid: ChunkGrid, threads: int
) -> list[Result]:
    """A strip may be one row, so a thread takes several at once."""
    every = list(chunks)
    batches = spans(len(every), -(-_BYTES_FOR_A_THREAD // math.prod(grid.chunk_shape)))
    done = map_threads(lambda batch: list(map(function, every[batch])), batches, threads)
    return list(chain.from_iterable(done))


def _within(chunk: Chunk, window: Window) -> tuple[slice, ...]:
    """Its part of the window's samples."""
    area = _shared(chunk, window, window[0].start, window[1].start)
    return *area, slice(chunk.channels.start, chunk.channels.stop)


def _shared(chunk: Chunk, window: Window, top: int, left: int) -> Window:
    """What the two have in common, counted from `top` and `left`."""
    rows, columns = _overlap(chunk.rows, window[0]), _overlap(chunk.columns, window[1])
    down = slice(rows.start - top, rows.stop - top)
    return down, slice(columns.start - left, columns.stop - left)


def _overlap(one: range, other: slice) -> range:
    return range(max(one.start, other.start), min(one.stop, other.stop))
