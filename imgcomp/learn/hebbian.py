"""The Generalized Hebbian Algorithm: Sanger's rule, Δwⱼ = η·yⱼ·(x − Σₖ≤ⱼ wₖyₖ), on mini-batches."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from imgcomp.jit.decorators import kernel
from imgcomp.jit.vectors import load, multiply_add, splat, store, total
from imgcomp.learn.covariance import (
    check_components,
    component_count,
    covariance,
    with_standard_signs,
)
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
    LANES,
    gather_rows,
    multiply,
    multiply_onto,
    pad_columns,
    padded,
    product,
    transpose,
)
from imgcomp.learn.twins import placed, twinned
from imgcomp.options import AUTO, check_positive
from imgcomp.threads import thread_count

_BATCH = 256
_STEPS = 8192
_FEWEST_STEPS = 768
_WORK = 1 << 26  # steps × weights, to which long vectors are held
_FINAL_RATE = 1 / 400  # of the first
LONGEST_MOVE = 0.3
VARIANCE_RATE = 0.05


class HebbianLayer(NamedTuple):
    weights: np.ndarray  # (components, d)
    variances: np.ndarray  # running mean of each output's square
    transposed: np.ndarray
    inputs: np.ndarray
    outputs: np.ndarray
    correlations: np.ndarray
    change: np.ndarray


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


def new_layer(weights: np.ndarray, batch: int) -> HebbianLayer:
    count, width = len(weights), padded(weights.shape[1])
    shapes = (
        count,
        (width, padded(count)),
        (batch, width),
        (batch, padded(count)),
        (count, padded(count)),
        (count, width),
    )
    return HebbianLayer(pad_columns(weights), *(np.zeros(shape, np.float32) for shape in shapes))


@twinned
@kernel
def apply_sanger(
    layer: HebbianLayer, points: np.ndarray, batches: np.ndarray, rates: np.ndarray
) -> None:
    """One update for each row of `batches`: ΔW = η·(YᵀX − lower(YᵀY)·W)."""
    weights, variances, transposed, inputs, outputs, correlations, change = layer
    count, width = weights.shape
    for step in range(len(batches)):
        gather_rows(points, batches[step], inputs)
        transpose(weights, transposed)
        multiply(inputs, transposed, outputs)
        multiply(outputs.T[:count], inputs, change)
        multiply(outputs.T[:count], outputs, correlations)
        for unit in range(count):
            energy = correlations[unit, unit]
            variances[unit] += (energy - variances[unit]) * (
                VARIANCE_RATE if variances[unit] else 1.0
            )
            for other in range(count):
                correlations[unit, other] *= -1 if other <= unit else 0
        multiply_onto(correlations[:, :count], weights, change)
        for unit in range(count):
            squares = splat(np.float32(0), LANES)
            for column in range(0, width, LANES):
                part = load(change, (unit, column), LANES)
                squares = multiply_add(part, part, squares)
            # Image blocks are heavy-tailed: one batch must not throw a unit vector far.
            rate = min(
                rates[step] / (variances[unit] + 1e-6),
                LONGEST_MOVE / (np.sqrt(total(squares)) + 1e-12),
            )
            for column in range(0, width, LANES):
                part = load(change, (unit, column), LANES)
                moved = multiply_add(part, rate, load(weights, (unit, column), LANES))
                store(weights, (unit, column), moved)
