"""k-means: k-means++ seeding, then Lloyd's iterations on a growing sample."""

import numpy as np
from numpy.typing import ArrayLike

from imgcomp.learn.nearest import assign
from imgcomp.learn.points import Progress, generator, no_progress, normalised
from imgcomp.learn.products import pad_columns, product
from imgcomp.options import check_whole
from imgcomp.threads import thread_count

_SEEDING_POINTS_PER_CENTRE = 32
_SEEDING_TRIALS = 6
# Early iterations move the centres far and need few points. (points per centre, iterations):
_WARM_UP = ((128, 6), (384, 3))
_EPOCHS = 3


def kmeans(
    x: ArrayLike,
    centres: int,
    *,
    epochs: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = no_progress,
) -> np.ndarray:
    """(centres, d) cluster means; some repeat if `x` has fewer distinct rows than that.

    `epochs` counts the iterations on all points, which follow those on samples.
    """
    check_whole("centres", centres, 1, 1 << 20)
    check_whole("epochs", epochs, 1, 10**6)
    threads = thread_count(threads)
    points, random = normalised(x, threads), generator(seed)
    count = len(points.values)
    largest = min(count, _WARM_UP[-1][0] * centres)
    sample = points.values[random.choice(count, largest, replace=False)]
    found = _seed_centres(sample[: _SEEDING_POINTS_PER_CENTRE * centres], centres, random)
    schedule = [sample[: each * centres] for each, repeats in _WARM_UP for _ in range(repeats)]
    schedule += [points.values] * (epochs or _EPOCHS)
    for iteration, subset in enumerate(schedule, 1):
        found = lloyd_step(subset, found, threads)
        progress(iteration / len(schedule))
    return points.restore(found)


def lloyd_step(points: np.ndarray, centres: np.ndarray, threads: int) -> np.ndarray:
    """Move each centre to the mean of its points, and empty ones to the worst-served points."""
    assignment = assign(points, centres, threads)
    counts = assignment.counts()
    moved = assignment.sums / np.maximum(counts, 1).astype(np.float32)[:, None]
    if len(empty := np.flatnonzero(counts == 0)):
        worst = np.argsort(-assignment.errors, kind="stable")
        moved[empty] = points[np.resize(worst, len(empty))]
    return moved


def _seed_centres(points: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Greedy k-means++: draw a few points by squared distance, and keep the one that helps most."""
    norms = np.einsum("ij,ij->i", points, points)[:, None]
    ones = np.ones_like(norms)
    # With these extra columns, one product gives squared distances.
    left = np.hstack([points, norms, ones])
    right = pad_columns(np.hstack([-2 * points, ones, norms]).T)
    chosen = [int(random.integers(len(points)))]
    errors = product(left[chosen], right)[0].clip(0)
    for draws in random.random((count - 1, _SEEDING_TRIALS)):
        cumulative = np.cumsum(errors, dtype=np.float64)
        trials = np.searchsorted(cumulative, draws * cumulative[-1]).clip(max=len(points) - 1)
        outcomes = np.minimum(product(left[trials], right), errors)
        best = outcomes.sum(axis=1).argmin()
        chosen.append(trials[best])
        errors = outcomes[best].clip(0)
    return points[chosen]
