"""Sanger's rule, Δwⱼ = η·yⱼ·(x − Σₖ≤ⱼ wₖyₖ), on mini-batches."""

from typing import NamedTuple

import numpy as np

from imgcomp.jit.decorators import kernel
from imgcomp.jit.vectors import load, multiply_add, splat, store, total
from imgcomp.learn.products import (
    LANES,
    gather_rows,
    multiply,
    multiply_onto,
    pad_columns,
    padded,
    transpose,
)
from imgcomp.learn.twins import twinned

LONGEST_MOVE = 0.3  # of a unit vector, in one step
VARIANCE_RATE = 0.05  # so an output's variance is that of about the last 20 batches


class HebbianLayer(NamedTuple):
    weights: np.ndarray  # (components, d)
    variances: np.ndarray  # running mean of each output's square
    transposed: np.ndarray  # from here on, room for one step's products
    inputs: np.ndarray
    outputs: np.ndarray
    correlations: np.ndarray
    change: np.ndarray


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
    """One update for each row of `batches`: ΔW = η·(YᵀX − lower(YᵀY)·W).

    `batches` is (steps, batch) numbers of rows of `points`, (n, padded d) float32. Each output's η
    is the step's rate over its variance.
    """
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
