"""The order of coding: 16 rows advance together, each three samples behind the one above.

A plane is kept skewed, as a row of 16 lanes for each step. Any neighbour of a step's samples is
then one vector, at a fixed distance. A lane that ends its row goes on to the 16th row below.
"""

from typing import NamedTuple

import numpy as np

from imgcomp.jit.decorators import as_int, inline, kernel, subroutine
from imgcomp.jit.vectors import Vector, load, splat, store, take

LANES = 16
LAG = 3
ABOVE = 3  # lanes before the first, which repeat the last of the 16 rows before
FIELD = ABOVE + LANES + 1  # one more lane repeats the first of the 16 rows after
LEAD = 12  # steps before the first, and after the last, that a neighbour may fall in
_LAST_ABOVE = LANES - ABOVE
_MARGIN = 4  # steps between a lane's rows

# What a lane holds at a step: a sample, or a gap that is filled from a neighbour. The first two
# gaps after a sample take from the west.
SAMPLE, FROM_WEST, FROM_NORTH_EAST = 0, 1, 2


class Wavefront(NamedTuple):
    height: int
    width: int
    period: int  # steps from the start of a lane's row to that of its next
    end: int  # the step after the last; the first is LEAD

    @classmethod
    def over(cls, height: int, width: int) -> "Wavefront":
        period = max(width + _MARGIN, LANES * LAG)
        band, lane = divmod(height - 1, LANES)
        return cls(height, width, period, LEAD + band * period + LAG * lane + width + 2)

    @property
    def rows(self) -> int:
        """Of an array that holds a skewed plane."""
        return self.end + LEAD


def distance(down: int, right: int, stride: int) -> int:
    """From a sample to a neighbour, in a flat array with `stride` values for each step."""
    return (right + LAG * down) * stride + down


@inline
def near(samples: np.ndarray, step: int, down: int, right: int) -> Vector:
    """A neighbour of each lane, in a skewed plane of (rows, FIELD)."""
    return load(samples, (0, (step + right + LAG * down) * FIELD + ABOVE + down), LANES)


@inline
def first_step(wave: Wavefront, y: int) -> int:
    return LEAD + (y >> 4) * wave.period + LAG * (y & LANES - 1)


@kernel
def mark_gaps(wave: Wavefront, holes: np.ndarray, kinds: np.ndarray) -> None:
    """Fill `kinds`, (rows, LANES) int8. `holes` is (H, W) bool, or empty if there are none."""
    for step in range(len(kinds)):
        store(kinds, step, splat(np.int8(FROM_NORTH_EAST), LANES))
    for y in range(wave.height):
        lane, since_sample = kinds[first_step(wave, y) :, y & LANES - 1], 0
        if holes.size:
            since_sample = 2
            for x in range(np.uint64(wave.width)):
                since_sample = (since_sample + 1) * holes[y, x]
                lane[x] = min(since_sample + 1 >> 1, FROM_NORTH_EAST)
        else:
            lane[: wave.width] = SAMPLE
        for x in range(2):
            lane[wave.width + x] = min(since_sample + x + 2 >> 1, FROM_NORTH_EAST)


@kernel
def skew(wave: Wavefront, plane: np.ndarray, low: int, out: np.ndarray) -> None:
    """(H, W) samples, less `low`, into (rows, FIELD) int32."""
    for y in range(len(plane)):
        row, lane = plane[y], out[first_step(wave, y) :, ABOVE + (y & LANES - 1)]
        for x in range(np.uint64(wave.width)):
            lane[x] = as_int(row[x]) - low


@kernel
def unskew(
    wave: Wavefront, skewed: np.ndarray, low: int, stride: int, listed: np.ndarray, out: np.ndarray
) -> None:
    """Write low + stride × value into (H, W) `out`; or if any are `listed`, listed[value]."""
    for y in range(len(out)):
        row, lane = out[y], skewed[first_step(wave, y) :, ABOVE + (y & LANES - 1)]
        if len(listed):
            for x in range(np.uint64(wave.width)):
                row[x] = listed[np.uint64(lane[x])]
        else:
            for x in range(np.uint64(wave.width)):
                row[x] = low + stride * lane[x]


@subroutine
def clear_edges(wave: Wavefront, plane: np.ndarray, field: int, value: int) -> None:
    """Give `value` to the places of a field of (rows, stride) `plane` that no step will write."""
    wrap, lanes = wave.period - LANES * LAG, splat(value, LANES)
    for step in range(len(plane)):
        if step < LEAD or step >= wave.end:
            store(plane, (step, field + ABOVE), lanes)
        if step < LEAD + wrap or step >= wave.end - wrap:
            store(plane, (step, field), take(lanes, 0, 1, ABOVE))
            store(plane, (step, field + FIELD - 1), take(lanes, 0, 1, 1))


@inline
def put_step(
    wave: Wavefront, plane: np.ndarray, stride: int, field: int, step: int, lanes: Vector
) -> None:
    """Write a step's lanes into a field of (rows, `stride`) `plane`, and wherever they repeat."""
    wrap, first = (wave.period - LANES * LAG) * stride, step * stride + field + ABOVE
    store(plane, (0, first), lanes)
    if first + wrap < wave.end * stride:
        store(plane, (0, first + wrap - ABOVE), take(lanes, _LAST_ABOVE, 1, ABOVE))
    if first >= wrap:
        store(plane, (0, first - wrap + LANES), take(lanes, 0, 1, 1))
    if step < LEAD + wave.width:  # above the first row, the three samples ahead equal this one
        for up in range(1, ABOVE + 1):
            for ahead in range(1, LAG + 1):
                store(plane, (0, first + (ahead - LAG * up) * stride - up), take(lanes, 0, 1, 1))
