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
from imgcomp.learn.products import LANES, multiply, pad_columns, padded
from imgcomp.learn.twins import twinned
from imgcomp.threads import map_threads, spans

_TILE_ROWS = 24  # a multiple of the six rows that `multiply` takes at once
_MOST_SPANS = 16
_SMALLEST_SPAN = 2048


class Assignment(NamedTuple):
    labels: np.ndarray  # (n,)
    errors: np.ndarray  # (n,) squared distances
    sums: np.ndarray  # (centres, d) of each centre's points

    def counts(self) -> np.ndarray:
        return np.bincount(self.labels, minlength=len(self.sums))


@twinned
def assign(points: np.ndarray, centres: np.ndarray, threads: int) -> Assignment:
    """Both are float32 with padded columns."""
    directions = pad_columns(-2 * centres.T)
    norms = np.full(padded(len(centres)), np.inf, np.float32)
    norms[: len(centres)] = np.einsum("ij,ij->i", centres, centres)
    labels, errors = np.empty(len(points), np.int32), np.empty(len(points), np.float32)

    def assign_span(span: slice) -> np.ndarray:
        result = Assignment(labels[span], errors[span], np.zeros(centres.shape, np.float32))
        scores = np.empty((_TILE_ROWS, len(norms)), np.float32)
        _assign(points[span], directions, norms, scores, result)
        return result.sums

    pieces = spans(len(points), max(_SMALLEST_SPAN, -(-len(points) // _MOST_SPANS)))
    return Assignment(labels, errors, np.sum(map_threads(assign_span, pieces, threads), axis=0))


def record_error(curve: list[float] | None, points: Points, centres: np.ndarray) -> None:
    if curve is not None:
        watched = np.asarray(points.values[watched_rows(len(points.values))])
        errors = assign(watched, centres, 1).errors
        curve.append(float(errors.mean()) * points.scale**2 / points.dimensions)


@kernel
def _assign(
    points: np.ndarray,
    directions: np.ndarray,
    norms: np.ndarray,
    scores: np.ndarray,
    result: Assignment,
) -> None:
    """|x − c|² = |x|² + |c|² − 2x·c, with the products taken for a tile of points at once.

    All are float32. `points` is (n, padded d), `directions` −2cᵀ as (padded d, padded centres), and
    `norms` |c|², infinite in the padding. `scores` is room for one tile's products.
    """
    for start in range(0, len(points), _TILE_ROWS):
        tile = points[start : start + _TILE_ROWS]
        multiply(tile, directions, scores)
        for row in range(len(tile)):
            best = splat(np.float32(np.inf), LANES)
            winners = splat(np.int32(0), LANES)
            for first in range(0, len(norms), LANES):
                score = load(scores, (row, first), LANES) + load(norms, first, LANES)
                winners = where_less(score, best, first, winners)
                best = minimum(score, best)
            least = lowest(best)
            winners += lane_numbers(winners)
            label = lowest(where_less(splat(least, LANES), best, len(norms), winners))
            squares = splat(np.float32(0), LANES)
            for column in range(0, tile.shape[1], LANES):
                part = load(tile, (row, column), LANES)
                squares = multiply_add(part, part, squares)
                store(
                    result.sums, (label, column), load(result.sums, (label, column), LANES) + part
                )
            result.labels[start + row] = label
            result.errors[start + row] = max(total(squares) + least, 0)
