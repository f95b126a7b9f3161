"""Assign points to their nearest centres, and sum each centre's points."""

from functools import cached_property

import numpy as np

from imgcomp.jit.cuda.matrix_tiles import SIDE, THREADS, choose_run, nearest, tile_count
from imgcomp.jit.cuda.runtime import (
    DeviceArray,
    allocate,
    cuda,
    device_function,
    gpu_kernel,
    upload,
    using_gpu,
)
from imgcomp.learn.cuda.rows import GpuPoints

_LANES = 16  # threads that share a point's values
_LANE_PITCH = _LANES + 1


class GpuAssignment:
    """An `Assignment` whose labels and errors are fetched only if they are wanted."""

    def __init__(self, totals: np.ndarray, pieces: list[tuple[DeviceArray, DeviceArray]]) -> None:
        self.sums, self._counts = totals[:, :-1].astype(np.float32), totals[:, -1].astype(np.int64)
        self._pieces = pieces

    def counts(self) -> np.ndarray:
        return self._counts

    @cached_property
    def labels(self) -> np.ndarray:
        return np.concatenate([_fetched(labels) for labels, _ in self._pieces])

    @cached_property
    def errors(self) -> np.ndarray:
        return np.concatenate([_fetched(errors) for _, errors in self._pieces])


def assign(points: GpuPoints, centres: np.ndarray, threads: int) -> GpuAssignment:
    totals, pieces = np.zeros((len(centres), centres.shape[1] + 1)), []
    codebook = upload(centres), upload(half_norms(centres))
    for piece in points.pieces():
        count = piece.values.shape[0]
        unit, sums = piece.fixed_point_unit(count), upload(np.zeros(totals.shape, np.int64))
        labels, errors = allocate(count, np.int32), allocate(count, np.float32)
        _assign.launch(tile_count(count), piece.values, *codebook, unit, sums, labels, errors)
        totals += sums.copy_to_host() / np.append(np.full(centres.shape[1], unit), 1)
        pieces.append((labels, errors) if points.kept else (_fetched(labels), _fetched(errors)))
    return GpuAssignment(totals, pieces)


def half_norms(centres: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", centres, centres) / np.float32(2)


def _fetched(array: DeviceArray) -> np.ndarray:
    with using_gpu():
        return array if isinstance(array, np.ndarray) else array.copy_to_host()


@gpu_kernel(THREADS)
def _assign(
    points: DeviceArray,
    centres: DeviceArray,
    offsets: DeviceArray,
    unit: float,
    totals: DeviceArray,
    labels: DeviceArray,
    errors: DeviceArray,
) -> None:
    """Each point's nearest centre and squared distance, a block taking SIDE points.

    `points` and `centres` are float32 with padded columns, and `offsets` the centres' half norms.
    `totals` gathers each centre's points times `unit`, and their count, in int64.
    """
    rows = cuda.shared.array(SIDE, np.uint32)
    first = cuda.blockIdx.x * SIDE
    count = min(SIDE, points.shape[0] - first)
    choose_run(rows, first, points.shape[0])
    label, error = assign_tile(points, rows, count, centres, offsets, unit, totals)
    if cuda.threadIdx.x < count:
        labels[first + cuda.threadIdx.x], errors[first + cuda.threadIdx.x] = label, error


@device_function
def assign_tile(
    points: DeviceArray,
    rows: DeviceArray,
    count: int,
    centres: DeviceArray,
    offsets: DeviceArray,
    unit: float,
    totals: DeviceArray,
) -> tuple[int, np.float32]:
    """Add points[rows[:count]] × `unit` to their centres' totals, and count them in a last column.

    Thread i gets the label and the squared distance of the i-th.
    """
    labels = cuda.shared.array(SIDE, np.uint32)
    norms = cuda.shared.array((SIDE, _LANE_PITCH), np.float32)
    thread, width = cuda.threadIdx.x, points.shape[1]
    label, least = nearest(points, rows, centres, offsets, np.inf)
    if thread < count:
        labels[thread] = label
        cuda.atomic.add(totals, (label, width), 1)
    cuda.syncthreads()
    for row in range(thread // _LANES, count, THREADS // _LANES):
        squares = np.float32(0)
        for column in range(thread % _LANES, width, _LANES):
            value = points[rows[row], column]
            squares += value * value
            cuda.atomic.add(totals, (labels[row], column), np.int64(np.float64(value) * unit))
        norms[row, thread % _LANES] = squares
    cuda.syncthreads()
    error = least + least
    if thread < count:
        for lane in range(_LANES):
            error += norms[thread, lane]
    return label, max(error, np.float32(0))
