"""The self-organising map: Kohonen's rule on a rectangular lattice, on mini-batches."""

import numpy as np
from numpy.typing import ArrayLike

from imgcomp.errors import OptionError
from imgcomp.learn.covariance import covariance, principal_axes
from imgcomp.learn.nearest import assign, record_error
from imgcomp.learn.points import (
    Points,
    Progress,
    checked,
    generator,
    no_progress,
    normalised,
    shuffled_rounds,
    step_count,
)
from imgcomp.learn.products import pad_columns, product
from imgcomp.learn.twins import placed, twinned
from imgcomp.options import AUTO, check_positive, check_whole
from imgcomp.threads import spans, thread_count

_POINTS_PER_UNIT = 32  # in a batch
_STEPS = 128
_FIRST_WIDTH = 1 / 4  # of the lattice
_FINAL_RATE = 0.15  # of the first
_SHRINKING_SHARE = 0.5  # of training; the rest settles at the final width


def som(
    x: ArrayLike,
    shape: tuple[int, int],
    *,
    epochs: int | None = None,
    learning_rate: float | None = None,
    final_width: float = 1.1,
    seed: int = 0,
    threads: int | None = None,
    device: str = AUTO,
    progress: Progress = no_progress,
    curve: list[float] | None = None,
) -> np.ndarray:
    """The (rows × columns, d) weights of a lattice of `shape`, row by row.

    The Gaussian neighbourhood's σ shrinks from a quarter of the lattice to `final_width` cells.
    A smaller one fits the data more closely, and a larger one keeps the map smoother.
    """
    if not isinstance(shape, tuple | list) or len(shape) != 2:
        raise OptionError(f"the lattice's shape must be (rows, columns), not {shape!r}")
    for side in shape:
        check_whole("shape", side, 1, 4096)
    check_positive("learning_rate", learning_rate, 1)
    check_positive("final_width", final_width, 4096)
    threads = thread_count(threads)
    points, random = normalised(placed(checked(x), device, threads), threads), generator(seed)
    weights = _principal_plane(points, shape, threads)
    batch = min(len(points.values), _POINTS_PER_UNIT * len(weights))
    steps = step_count(len(points.values), batch, epochs, _STEPS)
    first_width = max(max(shape) * _FIRST_WIDTH, final_width)

    def width_and_rate(done: float) -> tuple[float, float]:
        width = first_width * (final_width / first_width) ** min(done / _SHRINKING_SHARE, 1)
        return width, (learning_rate or 1.0) * _FINAL_RATE ** (done**3)

    for batches, shares in shuffled_rounds(points.values, batch, steps, random, progress, True):
        schedule = np.array([width_and_rate(done) for done in shares + 1 / steps])
        for run in spans(len(batches), len(batches) if curve is None else 1):
            apply_kohonen(weights, shape, points.values, batches[run], schedule[run], threads)
            record_error(curve, points, weights)
    return points.restore(weights)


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


def _principal_plane(points: Points, shape: tuple[int, int], threads: int) -> np.ndarray:
    """A flat lattice along the two leading axes, which starts the map untwisted."""
    sample = np.asarray(points.values[:: len(points.values) // 8192 + 1])
    scatter = covariance(sample, threads)
    axes = principal_axes(scatter)[:2]
    axes *= np.sqrt(np.einsum("ij,jk,ik->i", axes, scatter, axes).clip(0))[:, None]
    down, across = axes if shape[0] >= shape[1] else axes[::-1]
    rows, columns = (np.linspace(-1, 1, side)[:, None] * (side > 1) for side in shape)
    lattice = (rows * down)[:, None] + columns * across
    return lattice.reshape(-1, sample.shape[1]).astype(np.float32)
