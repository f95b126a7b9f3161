"""Assign points to their nearest centres: the step that k-means and the SOM share."""

from typing import NamedTuple

import numpy as np

from imgcomp.jit.decorators import kernel
from imgcomp.jit.vectors import (
    lane_numbers,
    load,
    lowest,
    minimum,
    multiply_add,
    splat,
    store,
    total,
    where_less,
)
from imgcomp.learn.points import Points, watched_rows
from imgcomp.learn.products import LANES, gather_rows, multiply_rows, pad_columns, padded
from imgcomp.learn.twins import twinned
from imgcomp.primitives.fixed_point import aligned
from imgcomp.threads import map_threads, spans

_TILE_ROWS = 24  # a multiple of the six rows that `multiply_rows` takes at once
_MOST_SPANS = 16
_SMALLEST_SPAN = 2048


class Assignment(NamedTuple):
    labels: np.ndarray  # (n,)
    errors: np.ndarray  # (n,) squared distances
    sums: np.ndarray  # (centres, d) of each centre's points

    def counts(self) -> np.ndarray:
        return np.bincount(self.labels, minlength=len(self.sums))


class _Centres(NamedTuple):
    """In strips of LANES, from the shortest up. A short point need not try the long ones."""

    numbers: np.ndarray  # (centres,) their places in the caller's order
    directions: np.ndarray  # (strips, padded d, LANES) float32: −2c
    norms: np.ndarray  # (strips × LANES,) float32: |c|², infinite in the padding
    reaches: np.ndarray  # (strips − 1,) float32: the |x|² from which each later strip can win


@twinned
def assign(points: np.ndarray, centres: np.ndarray, threads: int) -> Assignment:
    """Both are float32 with padded columns."""
    laid_out = _lay_out(centres)
    labels, errors = np.empty(len(points), np.int32), np.empty(len(points), np.float32)

    def assign_span(span: slice) -> np.ndarray:
        result = Assignment(labels[span], errors[span], np.zeros(centres.shape, np.float32))
        last = np.empty(len(result.labels), np.uint16)  # which holds that of 2²⁰ centres
        _measure(points[span], laid_out.reaches, result.errors, last)
        tile = np.zeros((_TILE_ROWS, points.shape[1]), np.float32)
        room = tile, np.empty((len(laid_out.directions), _TILE_ROWS, LANES), np.float32)
        _assign(points[span], np.argsort(last, kind="stable"), last, laid_out, room, result)
        return result.sums

    pieces = spans(len(points), max(_SMALLEST_SPAN, -(-len(points) // _MOST_SPANS)))
    return Assignment(labels, errors, np.sum(map_threads(assign_span, pieces, threads), axis=0))


def record_error(curve: list[float] | None, points: Points, centres: np.ndarray) -> None:
    if curve is not None:
        watched = np.asarray(points.values[watched_rows(len(points.values))])
        errors = assign(watched, centres, 1).errors
        curve.append(float(errors.mean()) * points.scale**2 / points.dimensions)


def _lay_out(centres: np.ndarray) -> _Centres:
    """The shortest centre s is at most |x| + |s| from x, and any other c at least |c| − |x|."""
    squares = np.einsum("ij,ij->i", centres, centres)
    numbers = np.argsort(squares, kind="stable")
    norms = np.full(padded(len(centres)), np.inf, np.float32)
    norms[: len(centres)] = squares[numbers]
    strips = pad_columns(-2 * centres[numbers].T).reshape(centres.shape[1], -1, LANES)
    lengths = np.sqrt(norms[::LANES])
    reaches = np.square((lengths[1:] - lengths[0]) / 2)
    return _Centres(numbers, aligned(strips.swapaxes(0, 1)), norms, reaches)


@kernel
def _measure(
    points: np.ndarray, reaches: np.ndarray, squares: np.ndarray, last: np.ndarray
) -> None:
    """Fill in each point's |x|², and the `last` strip that it must try."""
    for row in range(len(points)):
        sums = splat(np.float32(0), LANES)
        for column in range(0, points.shape[1], LANES):
            part = load(points, (row, column), LANES)
            sums = multiply_add(part, part, sums)
        square = squares[row] = total(sums)
        count = 0
        for strip in range(len(reaches)):
            count += square >= reaches[strip]
        last[row] = count


@kernel
def _assign(
    points: np.ndarray,
    order: np.ndarray,
    last: np.ndarray,
    centres: _Centres,
    room: tuple[np.ndarray, np.ndarray],
    result: Assignment,
) -> None:
    """|x − c|² = |x|² + |c|² − 2x·c, with the products taken for a tile of points at once.

    `points` is (n, padded d) float32, and is taken in an `order` in which `last` rises. That and
    the |x|² in `result.errors` come from `_measure`. `room` is for the tile and its products.
    """
    tile, products = room
    for start in range(0, len(points), _TILE_ROWS):
        rows = order[start : start + _TILE_ROWS]
        gather_rows(points, rows, tile)
        strips = last[rows[-1]] + 1
        for strip in range(strips):
            multiply_rows(tile, centres.directions[strip], products[strip], False)
        for place, row in enumerate(rows):
            best = splat(np.float32(np.inf), LANES)
            winners = splat(np.int32(0), LANES)
            for strip in range(strips):
                first = strip * LANES
                score = load(products, (strip, place), LANES) + load(centres.norms, first, LANES)
                winners = where_less(score, best, first, winners)
                best = minimum(score, best)
            least = lowest(best)
            winners += lane_numbers(winners)
            found = lowest(where_less(splat(least, LANES), best, len(centres.norms), winners))
            result.labels[row] = centres.numbers[found]
            result.errors[row] = max(result.errors[row] + least, 0)
    for row, label in enumerate(result.labels):
        for column in range(0, points.shape[1], LANES):
            sums = load(result.sums, (label, column), LANES)
            store(result.sums, (label, column), sums + load(points, (row, column), LANES))
