"""One scan, from its bytes to coefficients and back."""

from collections.abc import Iterable, Iterator

import numpy as np

from imgcomp.coders.jpeg.bitstream import reading, stuffing, writing
from imgcomp.coders.jpeg.bitstream.headers import Frame, Scan, UnusableJpegError
from imgcomp.coders.jpeg.bitstream.huffman import SLOTS, TABLE_BYTES
from imgcomp.coders.jpeg.bitstream.scan_walk import Walk
from imgcomp.formats.fields import Buffer, ByteReader, varint
from imgcomp.threads import map_lazily, map_threads, spans

CUT_SHORT = "its coded data ends early"
_FAULTS = {
    reading.BAD_CODE: "it has an invalid code",
    reading.CUT_SHORT: CUT_SHORT,
    reading.SPARE_BYTES: "it has bytes that belong to nothing before a restart marker",
}
_MOST_BYTES_PER_BLOCK = 256
_BLOCKS_READ_AT_ONCE = 1 << 16
_BLOCKS_WRITTEN_AT_ONCE = 1 << 14


def plan_walk(frame: Frame, scan: Scan, coefficients: np.ndarray) -> Walk:
    """The walk of a scan with no irregularities. Components follow each other in `coefficients`."""
    mcu_rows, mcu_columns = rows, columns = frame.grid()
    blocks = []
    for component, *tables in scan.members:
        start = mcu_rows * mcu_columns * sum(v * h for v, h in frame.sampling[:component])
        down, across = frame.sampling[component]
        width = mcu_columns * across
        if len(scan.members) == 1:  # then blocks that only fill up an MCU are left out
            (rows, columns), down, across = frame.grid((down, across)), 1, 1
        for row in range(down):
            for first in range(start + row * width, start + row * width + across):
                blocks.append((first, down * width, across, component, *tables))
    units = rows * columns
    interval = scan.interval or units
    intervals = -(-units // interval)
    return Walk(
        coefficients,
        np.array(blocks, np.int64),
        units,
        columns,
        interval,
        scan.first,
        scan.last,
        scan.shift,
        scan.is_refinement,
        frame.is_progressive,
        *(np.zeros(length, np.uint8) for length in (units * len(blocks), intervals, intervals)),
    )


def write_irregularities(walk: Walk) -> bytes:
    """Each of the walk's three arrays as the changes along it."""
    pieces = []
    for array in (walk.quirks, walk.padding, walk.fill_bytes):
        is_regular = not np.count_nonzero(array)  # which is usual, and quicker to see
        changes = [] if is_regular else np.flatnonzero(np.diff(array, prepend=np.uint8(0))).tolist()
        pieces.append(varint(len(changes)))
        for before, place in zip([0, *changes], changes, strict=False):
            pieces += [varint(place - before), bytes([array[place]])]
    return b"".join(pieces)


def read_irregularities(reader: ByteReader, walk: Walk | None) -> None:
    """Undo `write_irregularities`, or with no walk only step over them."""
    for array in (walk.quirks, walk.padding, walk.fill_bytes) if walk else (None,) * 3:
        start = value = 0
        for _ in range(reader.varint()):
            end = start + reader.varint()
            if value and array is not None:
                array[start:end] = value
            start, value = end, reader.byte()
        if value and array is not None:
            array[start:] = value


def read_scan(
    data: memoryview, start: int, scan: Scan, walk: Walk, threads: int
) -> tuple[int, np.ndarray]:
    """Fill the walk's arrays. Returns where the scan ends, and its (SLOTS, 256) symbol counts."""
    source = np.frombuffer(data[start:], np.uint8)
    room = min(len(source), _MOST_BYTES_PER_BLOCK * len(walk.quirks))
    plain = np.empty(room + reading.READ_AHEAD, np.uint8)
    ends = np.empty(len(walk.padding), np.int64)
    found = stuffing.unstuff(source, plain[: room + stuffing.OVERRUN], ends, walk.fill_bytes)
    if found < len(ends):
        raise UnusableJpegError(f"{CUT_SHORT}, or a restart marker is lost", start)
    plain[ends[-1] : ends[-1] + reading.READ_AHEAD] = 0
    tables = _tables(scan)

    def read(intervals: slice) -> tuple[int, np.ndarray]:
        counts = np.zeros((SLOTS, 256), np.int64)
        bounds = intervals.start, intervals.stop
        if (end := reading.read_intervals(walk, tables, plain, ends, *bounds, counts)) < 0:
            raise UnusableJpegError(_FAULTS[end], start)
        return end, counts

    at_once = _BLOCKS_READ_AT_ONCE // (walk.interval * len(walk.blocks)) + 1
    sizes, counts = zip(*map_threads(read, spans(len(ends), at_once), threads), strict=True)
    return start + stuffing.stuffed_size(plain[: sizes[-1]], walk.fill_bytes), sum(
        counts[1:], counts[0]
    )


def scan_tokens(walk: Walk, threads: int) -> Iterator[np.ndarray]:
    run_end = np.zeros(1, np.int64)

    def tokens_of(units: slice) -> np.ndarray:
        room = writing.TOKENS_PER_BLOCK * len(walk.blocks) * (units.stop - units.start)
        tokens = np.empty(room, np.uint32)
        return tokens[: writing.make_tokens(walk, units.start, units.stop, run_end, tokens)]

    pieces = spans(walk.units, _BLOCKS_WRITTEN_AT_ONCE // len(walk.blocks))
    return map_lazily(tokens_of, pieces, 1 if walk.first else threads)


def write_scan(scan: Scan, walk: Walk, tokens: Iterable[np.ndarray]) -> Iterator[Buffer]:
    tables, state, interval = _tables(scan), np.zeros(2, np.int64), 0
    ends = np.empty(min(len(walk.padding), _BLOCKS_WRITTEN_AT_ONCE), np.int64)
    for some in tokens:
        plain = np.empty(some.nbytes + writing.WRITE_AHEAD, np.uint8)  # no code outgrows its token
        size, ended = writing.pack_tokens(some, tables, walk.padding[interval:], state, plain, ends)
        data = np.empty(2 * size + stuffing.LONGEST_RESTART * ended + stuffing.OVERRUN, np.uint8)
        size = stuffing.stuff(plain[:size], ends[:ended], interval, walk.fill_bytes, data)
        interval += ended
        yield data[:size].tobytes()


def _tables(scan: Scan) -> np.ndarray:
    tables = bytearray(SLOTS * TABLE_BYTES)
    for slot, table in scan.tables.items():
        content = table.content or b""
        tables[slot * TABLE_BYTES : slot * TABLE_BYTES + len(content)] = content
    return np.frombuffer(tables, np.uint8).reshape(SLOTS, TABLE_BYTES)
