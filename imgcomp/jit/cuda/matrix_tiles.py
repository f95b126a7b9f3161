"""Matrix products in 64 × 64 tiles, for float32 and for int32 sums that wrap.

A block of 128 threads stages both operands in shared memory, 16 terms at a time, and each thread
keeps 8 × 4 sums in registers. Every thread of the block must make every call.
Indices are unsigned where it counts, because numba tests signed ones for being negative.
"""

import numpy as np

from imgcomp.jit.cuda.runtime import DeviceArray, cuda, device_function

SIDE = 64
DEPTH = 16
THREADS = 128
ROWS, COLUMNS = 8, 4
PITCH = SIDE + 4  # of a staged operand: spreads its rows over the banks of shared memory
_ACROSS = SIDE // COLUMNS
_CANDIDATE_PITCH = SIDE + 1


def tile_count(length: int) -> int:
    return -(-length // SIDE)


@device_function
def corner() -> tuple[int, int]:
    """Where in the tile this thread's first sum belongs."""
    return cuda.threadIdx.x // _ACROSS * ROWS, cuda.threadIdx.x % _ACROSS


@device_function
def column_of(left_edge: int, place: int) -> int:
    """A thread's columns lie apart, so that neighbouring threads touch neighbouring memory."""
    return left_edge + place * _ACROSS


@device_function
def clear(sums: DeviceArray) -> None:
    """Zero a thread's (ROWS, COLUMNS) share of a tile."""
    for row in range(ROWS):
        for column in range(COLUMNS):
            sums[row, column] = 0


@device_function
def add_staged(left: DeviceArray, right: DeviceArray, sums: DeviceArray) -> None:
    """sums += leftᵀ · right, for (DEPTH, PITCH) operands that the block has just written."""
    top, edge = corner()
    cuda.syncthreads()
    term = 0
    while term < DEPTH:  # a `for` loop of this size is not unrolled
        for column in range(COLUMNS):
            factor = right[np.uint32(term), edge + column * _ACROSS]
            for row in range(ROWS):
                sums[row, column] += left[np.uint32(term), top + row] * factor
        term += 1
    cuda.syncthreads()


@device_function
def choose_run(rows: DeviceArray, first: int, count: int) -> None:
    """Fill the shared `rows` from `first` on. Past `count`, the last row comes again."""
    if cuda.threadIdx.x < SIDE:
        rows[cuda.threadIdx.x] = min(first + cuda.threadIdx.x, count - 1)
    cuda.syncthreads()


@device_function
def add_products(
    left: DeviceArray, rows: DeviceArray, right: DeviceArray, first: int, sums: DeviceArray
) -> None:
    """sums += left[rows] · right[first : first + SIDE]ᵀ, the width being a multiple of DEPTH."""
    staged_left = cuda.shared.array((DEPTH, PITCH), sums.dtype)
    staged_right = cuda.shared.array((DEPTH, PITCH), sums.dtype)
    term, top = cuda.threadIdx.x % DEPTH, cuda.threadIdx.x // DEPTH
    last = np.uint32(right.shape[0] - 1)
    for start in range(0, right.shape[1], DEPTH):
        column = np.uint32(start + term)
        for turn in range(SIDE * DEPTH // THREADS):
            row = top + turn * (THREADS // DEPTH)
            staged_left[term, row] = left[rows[row], column]
            staged_right[term, row] = right[min(np.uint32(first + row), last), column]
        add_staged(staged_left, staged_right, sums)


@device_function
def nearest(
    points: DeviceArray, rows: DeviceArray, centres: DeviceArray, offsets: DeviceArray, worst: float
) -> tuple[int, float]:
    """The first centre with the least `offset − point · centre`, and that score.

    Thread i gets the answer for points[rows[i]], for i below SIDE. No score is above `worst`.
    """
    sums = cuda.local.array((ROWS, COLUMNS), offsets.dtype)
    scores = cuda.local.array(ROWS, offsets.dtype)
    winners = cuda.local.array(ROWS, np.int32)
    all_scores = cuda.shared.array((_ACROSS, _CANDIDATE_PITCH), offsets.dtype)
    all_winners = cuda.shared.array((_ACROSS, _CANDIDATE_PITCH), np.int32)
    top, edge = corner()
    for row in range(ROWS):
        scores[row], winners[row] = worst, 0
    for first in range(0, centres.shape[0], SIDE):
        clear(sums)
        add_products(points, rows, centres, first, sums)
        for column in range(COLUMNS):
            centre = min(first + column_of(edge, column), centres.shape[0] - 1)
            offset = offsets[centre]
            for row in range(ROWS):
                sums[row, column] = offset - sums[row, column]  # stored, so that an int32 wraps
                if sums[row, column] < scores[row]:
                    scores[row], winners[row] = sums[row, column], centre
    for row in range(ROWS):
        all_scores[edge, top + row], all_winners[edge, top + row] = scores[row], winners[row]
    cuda.syncthreads()
    mine = cuda.threadIdx.x % SIDE
    least, winner = all_scores[0, mine], all_winners[0, mine]
    for other in range(1, _ACROSS):
        score, rival = all_scores[other, mine], all_winners[other, mine]
        if score < least or (score == least and rival < winner):
            least, winner = score, rival
    return winner, least
