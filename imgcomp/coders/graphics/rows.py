"""The last rows of a tile as whole pixels, and what can be read off them."""

from math import isqrt
from typing import NamedTuple

import numpy as np

from imgcomp.coders.graphics.hashing import MULTIPLIER, mask_equal, multiply_add
from imgcomp.coders.graphics.state import MARGIN, RING, WEST_TAGS, Rows, State
from imgcomp.jit.decorators import as_int, inline
from imgcomp.jit.vectors import Vector, convert, join, load, reinterpret, splat, store, total

LANES = 8
_TAG_MULTIPLIER = 0x9E3779B1
_WEST_MULTIPLIER = 0x5851F42D4C957F2D
_REACH = 7  # of a shape, to the left


class Shape(NamedTuple):
    """Which neighbours have some colour, a bit each from the lowest up."""

    near: int  # the rows 1 to 4 above; each has the columns x − 7 to x + 8
    west: int  # of this row, the columns x − 1 down to x − 8


def disc(square_radius: int) -> Shape:
    """The neighbours that lie within a distance of the pixel."""
    near = sum(
        1 << 16 * (up - 1) + _REACH + right
        for up in range(1, 5)
        for right in range(-_REACH, _REACH + 1)
        if up * up + right * right <= square_radius
    )
    return Shape(near, (1 << isqrt(square_radius)) - 1)


@inline
def near_shape(state: State, y: int, x: int, tag: int) -> Shape:
    """Of the pixels with this tag."""
    tags = state.rows.tags
    near = _two_rows(tags, y - 1, x, tag) | _two_rows(tags, y - 3, x, tag) << 32
    west_tags = reinterpret(splat(state.registers[WEST_TAGS], 1), np.uint8)
    return Shape(near, mask_equal(west_tags, tag))


@inline
def far_shape(state: State, y: int, x: int, tag: int) -> int:
    """The rows 5 and 6 above, like `Shape.near`."""
    return _two_rows(state.rows.tags, y - 5, x, tag)


@inline
def _two_rows(tags: np.ndarray, y: int, x: int, tag: int) -> int:
    lower = load(tags, (y & RING - 1, x + MARGIN - _REACH), 16)
    return mask_equal(join(lower, load(tags, (y - 1 & RING - 1, x + MARGIN - _REACH), 16)), tag)


@inline
def above(shape: Shape, up: int, first: int, count: int) -> int:
    """`count` bits of the row `up` above, from column x + `first` on."""
    return shape.near >> 16 * (up - 1) + _REACH + first & (1 << count) - 1


@inline
def left(shape: Shape, count: int) -> int:
    return shape.west & (1 << count) - 1


@inline
def core(shape: Shape) -> int:
    """Its eight most telling bits."""
    return left(shape, 2) | above(shape, 1, -1, 4) << 2 | above(shape, 2, 0, 2) << 6


@inline
def shape_key(shape: Shape, within: Shape, context: int) -> int:
    """A key for a part of the shape, in a `context` that is itself a key."""
    near, west = shape.near & within.near, shape.west & within.west
    return multiply_add(near, MULTIPLIER, multiply_add(west, _WEST_MULTIPLIER, context))


@inline
def tag_of(colour: int) -> int:
    """A pixel of one byte is its own tag."""
    return colour + ((colour >> 8) * _TAG_MULTIPLIER >> 24) & 255


@inline
def pixel_at(plane: np.ndarray, y: int, x: int) -> int:
    return as_int(plane[np.uint64(y & RING - 1), np.uint64(x + MARGIN)])


@inline
def pixels_from(plane: np.ndarray, y: int, x: int) -> Vector:
    return load(plane, (y & RING - 1, x + MARGIN), LANES)


@inline
def tags_from(tags: np.ndarray, y: int, x: int) -> int:
    """Eight of them, the first in the lowest byte."""
    return total(reinterpret(load(tags, (y & RING - 1, x + MARGIN), 8), np.int64))


@inline
def fill(plane: np.ndarray, y: int, start: int, stop: int, colour: int) -> None:
    """It may write up to LANES − 1 columns further."""
    for x in range(start, stop, LANES):
        store(plane, (y & RING - 1, x + MARGIN), splat(np.uint32(colour), LANES))


@inline
def finish_row(rows: Rows, y: int, width: int) -> None:
    """Extend the row at both ends, and make its tags."""
    extend(rows.pixels, y, width)
    for x in range(0, width + 2 * MARGIN, LANES):
        colours = load(rows.pixels, (y & RING - 1, x), LANES)
        tags = colours + ((colours >> 8) * _TAG_MULTIPLIER >> 24)
        store(rows.tags, (y & RING - 1, x), convert(tags, np.uint8))


@inline
def extend(plane: np.ndarray, y: int, width: int) -> None:
    fill(plane, y, -MARGIN, 0, pixel_at(plane, y, 0))
    fill(plane, y, width, width + MARGIN, pixel_at(plane, y, width - 1))


@inline
def pack(line: np.ndarray, depth: int, plane: np.ndarray, y: int) -> None:
    """Make row y of the pixels in `line`, which have `depth` bytes, the highest first."""
    row = plane[np.uint64(y & RING - 1), MARGIN:]
    if depth == 1:  # each depth is a constant to the compiler, which can then use vectors
        _pack(line, 1, row)
    elif depth == 2:
        _pack(line, 2, row)
    elif depth == 3:
        _pack(line, 3, row)
    else:
        _pack(line, 4, row)


@inline
def unpack(plane: np.ndarray, y: int, depth: int, line: np.ndarray) -> None:
    row = plane[np.uint64(y & RING - 1), MARGIN:]
    if depth == 1:
        _unpack(row, 1, line)
    elif depth == 2:
        _unpack(row, 2, line)
    elif depth == 3:
        _unpack(row, 3, line)
    else:
        _unpack(row, 4, line)


@inline
def _pack(line: np.ndarray, depth: int, row: np.ndarray) -> None:
    for x in range(len(line) // depth):
        colour = 0
        for index in range(depth):
            colour = colour << 8 | line[np.uint64(depth * x + index)]
        row[np.uint64(x)] = colour


@inline
def _unpack(row: np.ndarray, depth: int, line: np.ndarray) -> None:
    for x in range(len(line) // depth):
        for index in range(depth):
            line[np.uint64(depth * x + index)] = row[np.uint64(x)] >> 8 * (depth - 1 - index)
