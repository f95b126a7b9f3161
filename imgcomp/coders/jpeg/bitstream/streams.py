"""A stream: the part of a JPEG from its first table to the end of its last scan.

Its outline is those bytes with each scan's irregularities in place of its data, and without the
Huffman tables that can be rebuilt.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from imgcomp.coders.jpeg.bitstream import scans
from imgcomp.coders.jpeg.bitstream.headers import (
    Frame,
    HeaderParser,
    Scan,
    Table,
    UnusableJpegError,
)
from imgcomp.coders.jpeg.bitstream.huffman import SLOTS, optimal_table
from imgcomp.coders.jpeg.bitstream.scan_walk import Walk
from imgcomp.coders.jpeg.bitstream.writing import count_symbols
from imgcomp.coders.jpeg.components import Component
from imgcomp.errors import DamagedFileError, LimitError
from imgcomp.formats.fields import Buffer, ByteReader
from imgcomp.formats.layout import Layout
from imgcomp.threads import map_lazily

# To rebuild tables, all of a stream's tokens are held at once. Larger pictures would gain nothing.
_MAX_BLOCKS_TO_REBUILD = 1 << 17
_MOST_BLOCKS_PER_BYTE = 8  # a block's DC takes at least a bit


@dataclass
class Stream:
    frame: Frame
    scans: list[tuple[Scan, Buffer]]  # each with its irregularities
    quantisation: dict[int, np.ndarray]
    coefficients: np.ndarray  # (blocks, 64) int16, one component after another

    def components(self) -> list[Component]:
        """Views of `coefficients`."""
        (rows, columns), components, start = self.frame.grid(), [], 0
        for index, (down, across) in enumerate(self.frame.sampling):
            end = start + rows * down * columns * across
            blocks = self.coefficients[start:end].reshape(rows * down, columns * across, 64)
            components.append(Component(blocks, self.quantisation[index], (down, across)))
            start = end
        return components

    def outline(self) -> bytes:
        return b"".join(part for scan, odd in self.scans for part in (scan.lead_bytes(), odd))

    def write(self, threads: int) -> Iterator[Buffer]:
        """The stream's bytes, in pieces. This fills in the tables that are to be rebuilt."""
        held = self._rebuild_tables(threads)
        # Most scans of a progressive stream cannot be split, so they go side by side.
        side_by_side = self.frame.is_progressive and threads > 1 and not held

        def pieces_of(index: int) -> Iterator[Buffer]:
            scan = self.scans[index][0]
            walk, tokens = (
                held[index] if held else self._tokens(index, 1 if side_by_side else threads)
            )
            yield scan.lead_bytes()
            yield from scans.write_scan(scan, walk, tokens)

        by_scan = map(pieces_of, range(len(self.scans)))
        return chain.from_iterable(map_lazily(list, by_scan, threads) if side_by_side else by_scan)

    def _tokens(self, index: int, threads: int) -> tuple[Walk, Iterable[np.ndarray]]:
        scan, irregularities = self.scans[index]
        walk = scans.plan_walk(self.frame, scan, self.coefficients)
        scans.read_irregularities(ByteReader(irregularities), walk)
        return walk, scans.scan_tokens(walk, threads)

    def _rebuild_tables(self, threads: int) -> list[tuple[Walk, list[np.ndarray]]]:
        """Returns each scan's walk and tokens, if they had to be made."""
        if all(table.content for scan, _ in self.scans for table in scan.tables.values()):
            return []
        if len(self.coefficients) > _MAX_BLOCKS_TO_REBUILD:
            raise DamagedFileError("the file is damaged: a large JPEG lacks a Huffman table")
        held, totals = [], dict[Table, np.ndarray]()
        for index, (scan, _) in enumerate(self.scans):
            walk, tokens = self._tokens(index, threads)
            held.append((walk, [some.copy() for some in tokens]))  # the copy has no spare room
            counts = np.zeros((SLOTS, 256), np.int64)
            for some in held[-1][1]:
                count_symbols(some, counts)
            _add_counts(totals, scan, counts)
        for table, counts in totals.items():
            table.content = table.content or optimal_table(counts)
        return held


def read_stream(data: memoryview, start: int, max_pixels: int, threads: int) -> tuple[Stream, int]:
    """Take apart the stream at `start` of read-only `data`, and return where it ends.

    Only writing it again shows that nothing was lost.
    """
    parser = HeaderParser(data, is_outline=False)
    scan, position = parser.next_scan(start)
    try:
        stream = _empty_stream(parser, len(data) - position, max_pixels)
    except (DamagedFileError, LimitError) as error:
        reason = str(error) if isinstance(error, LimitError) else scans.CUT_SHORT
        raise UnusableJpegError(reason, position) from error
    totals: dict[Table, np.ndarray] = {}
    while True:
        walk = scans.plan_walk(stream.frame, scan, stream.coefficients)
        end, counts = scans.read_scan(data, position, scan, walk, threads)
        stream.scans.append((scan, scans.write_irregularities(walk)))
        _add_counts(totals, scan, counts)
        try:
            scan, position = parser.next_scan(end)
        except UnusableJpegError:  # as at the end marker
            break
    if not parser.is_complete():
        raise UnusableJpegError(scans.CUT_SHORT, end)
    for table, counts in (
        totals.items() if len(stream.coefficients) <= _MAX_BLOCKS_TO_REBUILD else ()
    ):
        if table.content == optimal_table(counts):
            table.content = None
    return stream, end


def from_outline(outline: bytes, max_bytes: int, max_pixels: int) -> Stream:
    """The stream of an outline, with all coefficients zero."""
    view, found, position = memoryview(outline), [], 0
    parser = HeaderParser(view, is_outline=True)
    try:
        while position < len(view):
            scan, start = parser.next_scan(position)
            scans.read_irregularities(reader := ByteReader(view[start:]), None)
            position = len(view) - len(reader.rest())
            found.append((scan, view[start:position]))
    except UnusableJpegError as error:
        raise DamagedFileError(f"the file is damaged: in a JPEG stream, {error}") from error
    if not parser.is_complete():
        raise DamagedFileError("the file is damaged: a JPEG stream lacks a scan")
    stream = _empty_stream(parser, max_bytes, max_pixels)
    stream.scans += found
    return stream


def _empty_stream(parser: HeaderParser, max_bytes: int, max_pixels: int) -> Stream:
    frame = parser.frame
    if (
        sum(math.prod(frame.grid(own)) for own in frame.sampling)
        > _MOST_BLOCKS_PER_BYTE * max_bytes
    ):
        raise DamagedFileError("the file is damaged: a JPEG has more blocks than its size allows")
    Layout((frame.height, frame.width), np.dtype(np.uint8)).check_limit(max_pixels)
    blocks = math.prod(frame.grid()) * sum(map(math.prod, frame.sampling))
    return Stream(frame, [], parser.quantisation, np.zeros((blocks, 64), np.int16))


def _add_counts(totals: dict[Table, np.ndarray], scan: Scan, counts: np.ndarray) -> None:
    for slot, table in scan.tables.items():
        totals[table] = totals[table] + counts[slot] if table in totals else counts[slot]
