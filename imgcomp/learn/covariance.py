"""Principal components as the eigenvectors of the covariance matrix."""

import numpy as np
from numpy.typing import ArrayLike

from imgcomp.learn.points import check_finite, checked, normalise_into, rough_frame, row_spans
from imgcomp.learn.products import padded, product
from imgcomp.options import check_whole
from imgcomp.threads import map_threads, thread_count


def pca(
    x: ArrayLike, components: int, *, remove_row_means: bool = False, threads: int | None = None
) -> np.ndarray:
    """The leading principal axes of the rows of `x`, as (components, d) unit vectors.

    `remove_row_means` acts as if each row's own mean had been subtracted, without a copy of `x`.
    """
    x = checked(x)
    check_whole("components", components, 1, x.shape[1])
    scatter = covariance(x, thread_count(threads))
    if remove_row_means:
        scatter = scatter - scatter.mean(axis=0) - scatter.mean(axis=1)[:, None] + scatter.mean()
    return principal_axes(scatter)[:components]


def covariance(x: np.ndarray, threads: int) -> np.ndarray:
    """Short float32 sums about a rough mean, gathered in float64."""
    origin, scale = rough_frame(x)
    dimensions = x.shape[1]

    def moments(group: list[slice]) -> tuple[np.ndarray, np.ndarray]:
        first, second = np.zeros(dimensions), np.zeros((dimensions, dimensions))
        buffer = np.zeros((group[0].stop - group[0].start, padded(dimensions)), np.float32)
        for span in group:
            rows = buffer[: span.stop - span.start]
            normalise_into(rows, x[span], origin, scale)
            first += product(np.ones((1, len(rows)), np.float32), rows)[0, :dimensions]
            second += product(rows.T, rows)[:dimensions, :dimensions]
        return first, second

    pieces = row_spans(x)
    groups = [pieces[start::16] for start in range(min(16, len(pieces)))]
    with np.errstate(invalid="ignore"):
        sums = zip(*map_threads(moments, groups, threads), strict=True)
        mean, second = (np.sum(parts, axis=0) / len(x) for parts in sums)
    check_finite(second)
    return (second - np.outer(mean, mean)) * scale**2


def principal_axes(scatter: np.ndarray) -> np.ndarray:
    """The eigenvectors as rows, by falling eigenvalue."""
    return with_standard_signs(np.linalg.eigh(scatter)[1].T[::-1])


def with_standard_signs(axes: np.ndarray) -> np.ndarray:
    """An axis has no sign of its own, so make its largest entry positive."""
    largest = np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1)
    return np.ascontiguousarray(np.where(largest < 0, -axes, axes))
