"""The self-organising map: its start, and the schedule on which Kohonen's rule trains it."""

import numpy as np
from numpy.typing import ArrayLike

from imgcomp.errors import OptionError
from imgcomp.learn.covariance import covariance, principal_axes
from imgcomp.learn.kohonen import apply_kohonen
from imgcomp.learn.nearest import record_error
from imgcomp.learn.placement import placed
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
