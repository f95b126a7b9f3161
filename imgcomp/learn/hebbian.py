"""The Generalized Hebbian Algorithm: principal components from a layer trained by Sanger's rule."""

import numpy as np
from numpy.typing import ArrayLike

from imgcomp.learn.covariance import (
    check_components,
    component_count,
    covariance,
    with_standard_signs,
)
from imgcomp.learn.placement import placed
from imgcomp.learn.points import (
    Progress,
    check_finite,
    checked,
    column_means,
    generator,
    no_progress,
    normalised,
    shuffled_rounds,
    step_count,
    watched_rows,
)
from imgcomp.learn.products import (
    pad_columns,
    product,
)
from imgcomp.learn.sanger import apply_sanger, new_layer
from imgcomp.options import AUTO, check_positive
from imgcomp.threads import thread_count

_BATCH = 256
_STEPS = 8192
_FEWEST_STEPS = 768
_WORK = 1 << 26  # steps × weights, to which long vectors are held
_FINAL_RATE = 1 / 400  # of the first


def gha(
    x: ArrayLike,
    components: float,
    *,
    epochs: int | None = None,
    learning_rate: float | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str = AUTO,
    progress: Progress = no_progress,
    curve: list[float] | None = None,
) -> np.ndarray:
    """The weights of a linear layer trained from random values, as (components, d) unit vectors.

    Each output's rate is `learning_rate` over its variance, so that weak components converge as
    fast as strong ones. The rate falls geometrically. `components` below 1 asks for as many as PCA
    needs to keep that share of the variance.
    """
    x = checked(x)
    check_components("components", components, x.shape[1])
    check_positive("learning_rate", learning_rate, 1)
    threads = thread_count(threads)
    x = placed(x, device, threads)
    with np.errstate(invalid="ignore", over="ignore"):
        check_finite(mean := column_means(x))
    (points, _, scale), random = normalised(x, threads, mean), generator(seed)
    count = (
        component_count(components, covariance(x, threads)) if components < 1 else int(components)
    )
    start = np.linalg.qr(random.standard_normal((x.shape[1], count)))[0].T
    layer = new_layer(start, _BATCH)
    affordable = min(max(_WORK // layer.weights.size, _FEWEST_STEPS), _STEPS)
    steps = step_count(len(x), _BATCH, epochs, affordable)
    for rows, done in shuffled_rounds(points, _BATCH, steps, random, progress, curve is None):
        apply_sanger(layer, points, rows, (learning_rate or 0.4) * _FINAL_RATE**done**2)
        if curve is not None:
            error = _reconstruction_error(layer.weights, np.asarray(points[watched_rows(len(x))]))
            curve.append(error * scale**2 / x.shape[1])
    # The rule leaves the weights only nearly orthonormal, and a codec needs them exactly so.
    learned = layer.weights[:, : x.shape[1]].astype(np.float64)
    return with_standard_signs(np.linalg.qr(learned.T)[0].T)


def _reconstruction_error(weights: np.ndarray, points: np.ndarray) -> float:
    outputs = product(points, pad_columns(weights.T))[:, : len(weights)]
    return float(((product(outputs, weights) - points) ** 2).sum()) / len(points)
