"""The float32 matrix product that the learners spend their time in.

Unlike BLAS it can be called from kernels, starts no threads of its own, and adds in one order.
"""

import numpy as np

from imgcomp.jit.decorators import inline, kernel, subroutine
from imgcomp.jit.vectors import load, multiply_add, splat, store

LANES = 16  # float32 values in the widest register


def padded(length: int) -> int:
    return -(-length // LANES) * LANES


def pad_columns(matrix: np.ndarray) -> np.ndarray:
    """A float32 copy with zero columns added, fit to be the right operand of `multiply`."""
    result = np.zeros((len(matrix), padded(matrix.shape[1])), np.float32)
    result[:, : matrix.shape[1]] = matrix
    return result


@inline
def multiply_rows(
    left: np.ndarray, right: np.ndarray, out: np.ndarray, add: bool, lower: bool = False
) -> None:
    """out = left @ right, or += with `add`. `right` and `out` are C-ordered and padded.

    With `lower`, much of what lies above the diagonal is left out.
    """
    last = len(left) - 1
    for column in range(0, right.shape[1], LANES):
        for row in range(column if lower else 0, last + 1, 6):
            # Six rows fill the registers. Past the end the last row is done again, harmlessly.
            rows = (
                row,
                min(row + 1, last),
                min(row + 2, last),
                min(row + 3, last),
                min(row + 4, last),
                min(row + 5, last),
            )
            a = b = c = d = e = f = splat(np.float32(0), LANES)
            if add:
                a, b = load(out, (rows[0], column), LANES), load(out, (rows[1], column), LANES)
                c, d = load(out, (rows[2], column), LANES), load(out, (rows[3], column), LANES)
                e, f = load(out, (rows[4], column), LANES), load(out, (rows[5], column), LANES)
            for inner in range(left.shape[1]):
                line = load(right, (inner, column), LANES)
                a = multiply_add(line, left[rows[0], inner], a)
                b = multiply_add(line, left[rows[1], inner], b)
                c = multiply_add(line, left[rows[2], inner], c)
                d = multiply_add(line, left[rows[3], inner], d)
                e = multiply_add(line, left[rows[4], inner], e)
                f = multiply_add(line, left[rows[5], inner], f)
            store(out, (rows[0], column), a)
            store(out, (rows[1], column), b)
            store(out, (rows[2], column), c)
            store(out, (rows[3], column), d)
            store(out, (rows[4], column), e)
            store(out, (rows[5], column), f)


@subroutine
def multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """out = left @ right, in float32. `right` and `out` are C-ordered and padded."""
    multiply_rows(left, right, out, False)


@subroutine
def multiply_onto(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Like `multiply`, but adds to `out`."""
    multiply_rows(left, right, out, True)


@inline
def transpose(matrix: np.ndarray, out: np.ndarray) -> None:
    """`out` may be larger than the result, and its padding is left alone."""
    for column in range(matrix.shape[1]):
        for row in range(matrix.shape[0]):
            out[column, row] = matrix[row, column]


@inline
def gather_rows(points: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """out = points[rows], for float32 matrices with padded columns."""
    for place in range(len(rows)):
        for column in range(0, points.shape[1], LANES):
            store(out, (place, column), load(points, (rows[place], column), LANES))


@kernel
def _product(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """The kernel of `product`: (n, k) `left` times (k, padded m) `right`, in float32."""
    depth = 256  # keeps a strip of `right` in the first-level cache
    for start in range(0, len(right), depth):
        multiply_rows(left[:, start : start + depth], right[start : start + depth], out, start > 0)


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left @ right for float32 matrices, `right` being C-ordered and padded."""
    out = np.zeros((len(left), right.shape[1]), np.float32)
    _product(left, right, out)
    return out
