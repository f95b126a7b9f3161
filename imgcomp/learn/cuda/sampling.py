"""Draw rows from more points than the host could go through in the time that the GPU learns."""

from collections.abc import Callable

import numpy as np

from imgcomp.jit.cuda.runtime import (
    TEAM,
    DeviceArray,
    allocate,
    cuda,
    gpu_kernel,
    upload,
    using_gpu,
)
from imgcomp.learn import points as cpu
from imgcomp.learn.cuda.rows import RUN, GpuPoints

MOST_SHUFFLED_BY_HOST = 1 << 21
_ROUNDS = 6
_LOW_BITS = (1 << 31) - 1


def dealer(points: GpuPoints, random: np.random.Generator) -> Callable[[int], np.ndarray]:
    """The CPU's own order, unless shuffling there would take longer than learning here."""
    if len(points) <= MOST_SHUFFLED_BY_HOST:
        return cpu.dealer(np.empty((len(points), 0)), random)
    keys, dealt = upload(random.integers(_LOW_BITS, size=_ROUNDS)), 0
    half_bits = ((len(points) - 1).bit_length() + 1) // 2

    def deal(count: int) -> np.ndarray:
        nonlocal dealt
        with using_gpu():
            rows = allocate(count, np.int64)
            _shuffle.spread(count, len(points), half_bits, keys, dealt, rows)
            dealt += count
            return rows.copy_to_host()

    return deal


@gpu_kernel(TEAM)
def _shuffle(count: int, half_bits: int, keys: DeviceArray, first: int, rows: DeviceArray) -> None:
    """A Feistel network for each epoch, applied again until it lands on a row."""
    mask = (1 << half_bits) - 1
    for place in range(cuda.grid(1), rows.shape[0], cuda.gridsize(1)):
        epoch, row = (first + place) // count, (first + place) % count
        while True:
            high, low = row >> half_bits, row & mask
            for turn in range(_ROUNDS):
                mixed = ((low ^ keys[turn] + epoch * 0x632BE5AB) & _LOW_BITS) * 0x2C1B3C6D
                mixed = ((mixed ^ mixed >> 29) & _LOW_BITS) * 0x297A2D39
                high, low = low, high ^ (mixed >> 24 & mask)
            row = high << half_bits | low
            if row < count:
                break
        rows[place] = row


def draw_by_norm(points: GpuPoints, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find each mark's run of rows on the host, and its row within the run here."""

    def walk(values: DeviceArray, starts: np.ndarray, floor: float, limits: np.ndarray) -> tuple:
        rows, totals = upload(starts), upload(limits)
        _walk.spread(len(starts), values, floor, rows, totals)
        return rows.copy_to_host(), totals.copy_to_host()

    starts, sums = np.arange(0, len(points), RUN), []
    for span, values, _ in points.pieces():
        local = np.arange(0, span.stop - span.start, RUN)
        sums.append(walk(values, local, 0.0, np.full(len(local), np.inf))[1])
    norms = np.concatenate(sums)
    floor = float(norms.sum() / len(points) + 1e-12)
    edges = np.append(0, np.cumsum(norms + floor * np.diff(starts, append=len(points))))
    marks = places * edges[-1] / len(places)
    runs = (np.searchsorted(edges, marks) - 1).clip(0, len(starts) - 1)
    rows, limits = starts[runs], marks - edges[runs]
    for span, values, _ in points.pieces():
        if (inside := (span.start <= rows) & (rows < span.stop)).any():
            found, _ = walk(values, rows[inside] - span.start, floor, limits[inside])
            rows[inside] = span.start + found
    drawn = np.asarray(points[rows])
    shares = np.einsum("ij,ij->i", drawn, drawn) + np.float64(floor)
    return drawn, (edges[-1] / len(points) / shares).astype(np.float32)


@gpu_kernel(TEAM)
def _walk(points: DeviceArray, floor: float, rows: DeviceArray, totals: DeviceArray) -> None:
    """From each of `rows`, add up norms plus `floor` as far as its total, or the run's end."""
    for place in range(cuda.grid(1), rows.shape[0], cuda.gridsize(1)):
        row, total = rows[place], 0.0
        last = min(row + RUN, points.shape[0]) - 1
        while True:
            norm = np.float32(0)
            for first in range(0, points.shape[1], 16):
                for column in range(16):
                    norm += points[row, first + column] * points[row, first + column]
            total += np.float64(norm) + floor
            if total >= totals[place] or row == last:
                break
            row += 1
        rows[place], totals[place] = row, total
