"""The covariance matrix and its axes, from which several learners start."""

import numpy as np

from imgcomp.jit.decorators import kernel
from imgcomp.jit.vectors import load, store
from imgcomp.learn.points import (
    check_finite,
    normalise_rows,
    plain,
    rough_frame,
    row_spans,
)
from imgcomp.learn.products import LANES, multiply_rows, padded
from imgcomp.learn.twins import twinned
from imgcomp.options import check_whole
from imgcomp.threads import map_threads

_TILE_ROWS = 96  # normalised at once, within the first-level cache
_GROUPS = 8  # of rows, summed apart; fixed, so that any number of threads adds in one order


def check_components(name: str, components: object, dimensions: int) -> None:
    if not (isinstance(components, float | np.floating) and 0 < components < 1):
        check_whole(name, components, 1, dimensions, ", or a share below 1")


def component_count(components: float, scatter: np.ndarray) -> int:
    if components >= 1:
        return int(components)
    kept = np.cumsum(np.linalg.eigvalsh(scatter)[::-1].clip(0))
    return int(np.searchsorted(kept, components * kept[-1])) + 1


def axis_variances(axes: np.ndarray, scatter: np.ndarray) -> np.ndarray:
    return ((axes @ scatter) * axes).sum(axis=1)


def covariance(x: np.ndarray, threads: int) -> np.ndarray:
    origin, scale = rough_frame(x)
    with np.errstate(invalid="ignore"):
        check_finite(means := moments(x, origin, scale, threads) / len(x))
    lower, mean = np.tril(means[:-1]), means[-1]
    return (lower + np.tril(lower, -1).T - np.outer(mean, mean)) * scale**2


@twinned
def moments(x: np.ndarray, origin: np.ndarray, scale: float, threads: int) -> np.ndarray:
    """The sums of the normalised rows' products, up to the diagonal, and last those of the values.

    They are short float32 sums, gathered in float64.
    """
    dimensions = x.shape[1]
    width = padded(dimensions)

    def group_moments(group: list[slice]) -> np.ndarray:
        sums, tile = np.zeros((width + 1, width)), np.zeros((_TILE_ROWS, width), np.float32)
        for span in group:
            part = np.zeros(sums.shape, np.float32)
            _add_moments(plain(x[span]), origin, scale, tile, part)
            sums += part
        return sums

    pieces = row_spans(x)
    groups = [pieces[start::_GROUPS] for start in range(min(_GROUPS, len(pieces)))]
    sums = np.sum(map_threads(group_moments, groups, threads), axis=0)
    return np.vstack([sums[:dimensions], sums[-1]])[:, :dimensions]


@kernel
def _add_moments(
    x: np.ndarray, origin: np.ndarray, scale: float, tile: np.ndarray, sums: np.ndarray
) -> None:
    """Add the products of the normalised rows of (n, d) `x` to `sums`, and their values to its last
    row.

    `sums` is (padded d + 1, padded d) float32, right up to the diagonal. `tile` is room for some
    rows.
    """
    for start in range(0, len(x), len(tile)):
        rows = tile[: len(x) - start]
        normalise_rows(x[start : start + len(tile)], origin, scale, rows)
        multiply_rows(rows.T, rows, sums, True, True)
        for column in range(0, tile.shape[1], LANES):
            running = load(sums, (tile.shape[1], column), LANES)
            for row in range(len(rows)):
                running += load(rows, (row, column), LANES)
            store(sums, (tile.shape[1], column), running)


def principal_axes(scatter: np.ndarray) -> np.ndarray:
    """The eigenvectors as rows, by falling eigenvalue."""
    return with_standard_signs(np.linalg.eigh(scatter)[1].T[::-1])


def with_standard_signs(axes: np.ndarray) -> np.ndarray:
    """An axis has no sign of its own, so make its largest entry positive."""
    largest = np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1)
    return np.ascontiguousarray(np.where(largest < 0, -axes, axes))
