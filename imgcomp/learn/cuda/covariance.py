"""The sums of products behind the covariance matrix."""

import numpy as np

from imgcomp.jit.cuda import matrix_tiles
from imgcomp.jit.cuda.matrix_tiles import COLUMNS, DEPTH, PITCH, ROWS, SIDE, THREADS
from imgcomp.jit.cuda.runtime import (
    DeviceArray,
    allocate,
    cuda,
    device_function,
    gpu_kernel,
    upload,
)
from imgcomp.learn.cuda.rows import GpuTable, column_sums

_BLOCKS = 1024
_SHORTEST_RUN, _LONGEST_RUN = 256, 4096  # rows that are summed in float32


def moments(x: GpuTable, origin: np.ndarray, scale: float, threads: int) -> np.ndarray:
    dimensions = x.shape[1]
    side = matrix_tiles.tile_count(dimensions)
    total, frame = np.zeros((dimensions + 1) * dimensions), (upload(origin), 1 / scale)
    for _, rows in x.pieces():
        groups = max(min(_BLOCKS // side**2, rows.shape[0] // _SHORTEST_RUN), 1)
        run = min(-(-rows.shape[0] // groups), _LONGEST_RUN)
        sums = allocate((groups, len(total)), np.float64)
        _add_moments.launch((side**2, groups), rows, *frame, run, sums)
        total += column_sums(sums)
    return total.reshape(-1, dimensions)


@gpu_kernel(THREADS)
def _add_moments(
    x: DeviceArray, origin: DeviceArray, factor: float, run: int, totals: DeviceArray
) -> None:
    """A block owns one tile of one group's totals. Those above the diagonal stay zero."""
    left = cuda.shared.array((DEPTH, PITCH), np.float32)
    right = cuda.shared.array((DEPTH, PITCH), np.float32)
    sums = cuda.local.array((ROWS, COLUMNS), np.float32)
    halves = cuda.shared.array(THREADS, np.float64)
    count, dimensions = x.shape
    side, thread = (dimensions + SIDE - 1) // SIDE, cuda.threadIdx.x
    first_row, first_column = cuda.blockIdx.x // side * SIDE, cuda.blockIdx.x % side * SIDE
    mine, value_sum = totals[cuda.blockIdx.y], 0.0
    matrix_tiles.clear(sums)
    _gather(sums, first_row, first_column, dimensions, mine, False)
    if first_column > first_row:
        return
    for start in range(cuda.blockIdx.y * run, count, cuda.gridDim.y * run):
        end = min(start + run, count)
        for first in range(start, end, DEPTH):
            value_sum += _stage(x, origin, factor, first, end, first_column, right)
            if first_row == first_column:
                matrix_tiles.add_staged(right, right, sums)
            else:
                _stage(x, origin, factor, first, end, first_row, left)
                matrix_tiles.add_staged(left, right, sums)
        _gather(sums, first_row, first_column, dimensions, mine, True)
        matrix_tiles.clear(sums)
    halves[thread] = value_sum
    cuda.syncthreads()
    if first_row == first_column and thread < min(SIDE, dimensions - first_column):
        place = dimensions * dimensions + first_column + thread
        mine[place] = halves[thread] + halves[thread + SIDE]


@device_function
def _stage(
    x: DeviceArray,
    origin: DeviceArray,
    factor: float,
    first: int,
    end: int,
    first_column: int,
    staged: DeviceArray,
) -> np.float32:
    """Normalise DEPTH rows into `staged`, and return the sum of this thread's share of a column."""
    place, total = cuda.threadIdx.x % SIDE, np.float32(0)
    column = min(first_column + place, x.shape[1] - 1)
    centre = origin[column]
    for turn in range(DEPTH * SIDE // THREADS):
        term = turn * (THREADS // SIDE) + cuda.threadIdx.x // SIDE
        value = np.float32((x[min(first + term, end - 1), column] - centre) * factor)
        value = value if first + term < end else np.float32(0)
        staged[term, place] = value
        total += value
    return total


@device_function
def _gather(
    sums: DeviceArray,
    first_row: int,
    first_column: int,
    dimensions: int,
    totals: DeviceArray,
    add: bool,
) -> None:
    """Store or `add` this thread's share of a tile's sums into `totals`, a flat (d, d) matrix."""
    top, edge = matrix_tiles.corner()
    for across in range(COLUMNS):
        column = first_column + matrix_tiles.column_of(edge, across)
        for down in range(ROWS):
            row = first_row + top + down
            if row < dimensions and column < dimensions:
                place = row * dimensions + column
                totals[place] = sums[down, across] + (totals[place] if add else 0.0)
