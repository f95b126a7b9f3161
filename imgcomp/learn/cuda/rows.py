"""The learners' input on the GPU: kept there if it fits, else streamed through in pieces."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from imgcomp.jit.cuda.runtime import (
    TEAM,
    DeviceArray,
    allocate,
    cuda,
    free_bytes,
    gpu_kernel,
    upload,
)
from imgcomp.learn import points as cpu
from imgcomp.learn.points import check_finite, plain
from imgcomp.learn.products import padded
from imgcomp.learn.twins import OnGpu
from imgcomp.threads import map_threads, spans

RUN = 64  # rows; a piece holds a whole number of runs
_MOST_PIECE_BYTES = 1 << 30
_STAGING_BYTES = 8 << 20
_MOST_SENDERS = 8
_MOST_SUMMING_THREADS = 1 << 17


class GpuTable(OnGpu):
    """The rows of `x` in their own type, which for images is the fewest bytes to send."""

    def __init__(self, x: np.ndarray, threads: int) -> None:
        self.x, self.threads, self.shape = x, threads, x.shape
        self._kept: DeviceArray | None = None

    def __getitem__(self, rows: Any) -> "GpuTable":
        return GpuTable(self.x[rows], self.threads)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.x, dtype, copy=copy)

    def pieces(self, whole: bool = True) -> Iterator[tuple[slice, DeviceArray]]:
        """One piece if `whole` is allowed and the table fits."""
        if self._kept is None and self.x.size * plain(self.x[:1]).itemsize <= free_bytes() // 3:
            self._kept = _send(self.x, self.threads)
        if self._kept is not None and whole:
            yield slice(0, len(self)), self._kept
            return
        room = min(free_bytes() // 8, _MOST_PIECE_BYTES) // (8 * padded(self.shape[1]))
        for span in spans(len(self), max(1 << room.bit_length() >> 1, RUN)):
            yield (
                span,
                _send(self.x[span], self.threads) if self._kept is None else self._kept[span],
            )


class Piece(NamedTuple):
    span: slice
    values: DeviceArray  # float32 with padded columns
    peak: float  # the largest magnitude among them

    def fixed_point_unit(self, terms: int) -> float:
        """A factor for sums in int64, which unlike floats add up the same in any order."""
        return 2.0 ** (62 - terms.bit_length() - int(np.frexp(self.peak)[1]))


class GpuPoints(OnGpu):
    """(x − origin) / scale, as `Points.values` holds it on the CPU."""

    def __init__(self, table: GpuTable, origin: np.ndarray, scale: float) -> None:
        self._table, self._origin, self._scale = table, origin, scale
        self.shape = len(table), padded(table.shape[1])
        self.kept: Piece | None = None

    def __getitem__(self, rows: Any) -> "GpuPoints":
        return GpuPoints(self._table[rows], self._origin, self._scale)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return cpu.normalised_values(self._table.x, self._origin, self._scale, self._table.threads)

    def pieces(self) -> Iterator[Piece]:
        if self.kept is None and 4 * self.shape[0] * self.shape[1] <= free_bytes() // 2:
            self.kept = self._whole()
        if self.kept is not None:
            yield self.kept
            return
        for span, rows in self._table.pieces(whole=False):
            values = allocate((rows.shape[0], self.shape[1]), np.float32)
            yield Piece(span, values, self._fill(rows, values))

    def dealt(self, batches: np.ndarray) -> Iterator[tuple[slice, Piece, DeviceArray]]:
        """Runs of steps, each with points that hold its batches, and their row numbers there."""
        if self.kept is not None:
            yield slice(None), self.kept, upload(batches)
            return
        step_bytes = 12 * self.shape[1] * batches.shape[1]
        for steps in spans(len(batches), max(free_bytes() // 4 // step_bytes, 1)):
            rows = batches[steps]
            places = np.arange(rows.size).reshape(rows.shape)
            yield steps, self[rows.ravel()]._whole(), upload(places)

    def _whole(self) -> Piece:
        values = allocate(self.shape, np.float32)
        peak = max(self._fill(rows, values[span]) for span, rows in self._table.pieces())
        return Piece(slice(0, len(self)), values, peak)

    def _fill(self, rows: DeviceArray, values: DeviceArray) -> float:
        peak = upload(np.zeros(1))
        _normalise.spread(
            16 * rows.shape[0], rows, upload(self._origin), 1 / self._scale, values, peak
        )
        check_finite(largest := peak.copy_to_host())
        return float(largest[0])


def normalised_values(x: GpuTable, origin: np.ndarray, scale: float, threads: int) -> GpuPoints:
    points = GpuPoints(x, origin, scale)
    for _ in points.pieces():  # which checks them, and keeps them if they fit
        pass
    return points


def column_means(x: GpuTable) -> np.ndarray:
    return np.sum([column_sums(rows) for _, rows in x.pieces()], axis=0) / len(x)


def column_sums(matrix: DeviceArray) -> np.ndarray:
    """In float64, and in one order."""
    count, width = matrix.shape
    groups = max(min(_MOST_SUMMING_THREADS // width, count // RUN), 1)
    sums = allocate((groups, width), np.float64)
    _sum_columns.spread(sums.size, matrix, sums)
    return sums.copy_to_host().sum(axis=0)


def _send(x: np.ndarray, threads: int) -> DeviceArray:
    """Threads fill page-locked buffers side by side; the driver would fill its own with one."""
    dtype = plain(x[:1]).dtype
    rows = _STAGING_BYTES // (x.shape[1] * dtype.itemsize)
    if not 0 < rows < len(x) / _MOST_SENDERS:
        return upload(plain(x))
    sent, parts = allocate(x.shape, dtype), spans(len(x), rows)
    buffers = [_staging(sender) for sender in range(min(threads, _MOST_SENDERS))]

    def send(sender: int) -> None:
        cuda.current_context()
        for span in parts[sender :: len(buffers)]:
            staged = buffers[sender].view(dtype)[: x[span].size].reshape(-1, x.shape[1])
            staged[...] = x[span]
            sent[span].copy_to_device(staged)

    map_threads(send, range(len(buffers)), len(buffers))
    return sent


@cache
def _staging(sender: int) -> np.ndarray:
    return cuda.pinned_array(_STAGING_BYTES, np.uint8)


@gpu_kernel(TEAM)
def _normalise(
    x: DeviceArray, origin: DeviceArray, factor: float, out: DeviceArray, peak: DeviceArray
) -> None:
    """Sixteen threads share a row. NaN counts as an infinite peak."""
    largest = 0.0
    for row in range(cuda.grid(1) // 16, x.shape[0], cuda.gridsize(1) // 16):
        for column in range(cuda.threadIdx.x % 16, out.shape[1], 16):
            value = np.float32(0)
            if column < x.shape[1]:
                value = np.float32((x[row, column] - origin[column]) * factor)
            out[row, column] = value
            largest = max(largest, np.float64(abs(value))) if value == value else np.inf
    if largest > peak[0]:  # a stale look only costs a needless turn
        cuda.atomic.max(peak, 0, largest)


@gpu_kernel(TEAM)
def _sum_columns(matrix: DeviceArray, sums: DeviceArray) -> None:
    """Row g of the float64 (groups, width) `sums` gets the sum of the rows g, g + groups, ..."""
    groups, width = sums.shape
    for place in range(cuda.grid(1), groups * width, cuda.gridsize(1)):
        group, column, total = place // width, place % width, 0.0
        for row in range(group, matrix.shape[0], groups):
            total += np.float64(matrix[row, column])
        sums[group, column] = total
