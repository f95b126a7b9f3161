"""k-means: k-means++ seeding, then Lloyd's iterations on a sample and on all points."""

import numpy as np
from numpy.typing import ArrayLike

from imgcomp.learn.nearest import assign, record_error
from imgcomp.learn.placement import placed
from imgcomp.learn.points import Progress, checked, dealer, generator, no_progress, normalised
from imgcomp.learn.products import pad_columns, product
from imgcomp.learn.twins import twinned
from imgcomp.options import AUTO, check_whole
from imgcomp.threads import thread_count

_SEEDING_POINTS_PER_CENTRE = 32
_SEEDING_TRIALS = 6
_WARM_UP_POINTS_PER_CENTRE = 384  # early iterations move the centres far, and need few points
_WARM_UP_ITERATIONS = 4
_EPOCHS = 3
_OVERSHOOT = 1.8  # centres keep moving the same way, so going further saves iterations
_FEWEST_TO_OVERSHOOT = 8


def kmeans(
    x: ArrayLike,
    centres: int,
    *,
    epochs: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str = AUTO,
    progress: Progress = no_progress,
    curve: list[float] | None = None,
) -> np.ndarray:
    """(centres, d) cluster means; some repeat if `x` has fewer distinct rows than that.

    `epochs` counts the iterations on all points, which follow those on a sample.
    """
    check_whole("centres", centres, 1, 1 << 20)
    check_whole("epochs", epochs, 1, 10**6)
    threads = thread_count(threads)
    points, random = normalised(placed(checked(x), device, threads), threads), generator(seed)
    warm_up = min(len(points.values), _WARM_UP_POINTS_PER_CENTRE * centres)
    sample = points.values[dealer(points.values, random)(warm_up)]
    seeding, weights = _far_sample(points.values, _SEEDING_POINTS_PER_CENTRE * centres, random)
    found = _seed_centres(seeding, weights, centres, random)
    record_error(curve, points, found)
    schedule = [sample] * _WARM_UP_ITERATIONS + [points.values] * (epochs or _EPOCHS)
    for iteration, subset in enumerate(schedule, 1):
        stretch = _OVERSHOOT if iteration < len(schedule) else 1
        found = lloyd_step(subset, found, threads, stretch)
        record_error(curve, points, found)
        progress(iteration / len(schedule))
    return points.restore(found)


def lloyd_step(
    points: np.ndarray, centres: np.ndarray, threads: int, stretch: float = 1
) -> np.ndarray:
    """Move each centre `stretch` times the way to its mean, and empty ones to the worst served."""
    assignment = assign(points, centres, threads)
    counts = assignment.counts()
    moved = assignment.sums / np.maximum(counts, 1).astype(np.float32)[:, None]
    moved += (stretch - 1) * (moved - centres) * (counts > _FEWEST_TO_OVERSHOOT)[:, None]
    if len(empty := np.flatnonzero(counts == 0)):
        worst = np.argsort(-assignment.errors, kind="stable")
        moved[empty] = np.asarray(points[np.resize(worst, len(empty))])
    return moved


def _far_sample(
    points: np.ndarray, count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Points and the weights that undo their bias. An even sample would miss the rare far ones."""
    if len(points) <= count:
        return np.asarray(points), np.ones(len(points), np.float32)
    return draw_by_norm(points, np.arange(count) + random.random())


@twinned
def draw_by_norm(points: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lay the points along a line from 0 to len(places), the far ones wider, and take those hit."""
    norms = np.einsum("ij,ij->i", points, points).astype(np.float64)
    shares = norms + norms.mean() + 1e-12
    marks = places * shares.sum() / len(places)
    rows = np.searchsorted(np.cumsum(shares), marks).clip(max=len(points) - 1)
    return points[rows], (shares.mean() / shares[rows]).astype(np.float32)


def _seed_centres(
    points: np.ndarray, weights: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """Greedy k-means++: draw a few points by squared distance, and keep the one that helps most."""
    norms = np.einsum("ij,ij->i", points, points)[:, None]
    ones = np.ones_like(norms)
    # With these extra columns, one product gives weighted squared distances.
    left = np.hstack([points, norms, ones])
    right = pad_columns(np.hstack([-2 * points, ones, norms]).T * weights)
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
