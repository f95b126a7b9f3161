"""Kohonen's rule on a rectangular lattice, on mini-batches."""

import numpy as np

from imgcomp.learn.nearest import assign
from imgcomp.learn.products import pad_columns, product
from imgcomp.learn.twins import twinned


@twinned
def apply_kohonen(
    weights: np.ndarray,
    shape: tuple[int, int],
    points: np.ndarray,
    batches: np.ndarray,
    schedule: np.ndarray,
    threads: int,
) -> None:
    """One update for each row of `batches`, at the width and rate in that row of `schedule`."""
    for rows, (width, rate) in zip(batches, schedule, strict=True):
        weights += rate * kohonen_pull(points[rows], weights, shape, width, threads)


def kohonen_pull(
    batch: np.ndarray, weights: np.ndarray, shape: tuple[int, int], width: float, threads: int
) -> np.ndarray:
    """For each unit j, the mean of (x − wⱼ) over the batch, weighted by h(j, winner of x)."""
    assignment = assign(batch, weights, threads)
    totals = pad_columns(np.hstack([assignment.sums, assignment.counts()[:, None]]))
    for side in shape:  # a Gaussian is separable: blur down, transpose, blur across, transpose
        reach = neighbourhood(np.subtract.outer(np.arange(side), np.arange(side)), width)
        blurred = product(reach, totals.reshape(side, -1)).reshape(side, -1, totals.shape[1])
        totals = np.ascontiguousarray(blurred.swapaxes(0, 1)).reshape(len(weights), -1)
    sums, counts = totals[:, : weights.shape[1]], totals[:, weights.shape[1], None]
    return (sums - counts * weights) / (counts + 1e-6)


def neighbourhood(gaps: np.ndarray, width: float | np.ndarray) -> np.ndarray:
    reach = np.exp(-0.5 * (gaps / width) ** 2)
    return np.where(reach < 1e-9, 0, reach).astype(np.float32)  # denormals are slow
