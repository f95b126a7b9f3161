"""The contractive autoencoder: the squared error plus λ·‖J‖², J being the encoder's Jacobian.

The weights are not tied, so an encoder could shrink its latents for free and the decoder enlarge
them again. The same penalty on the decoder's Jacobian closes that way out.
"""

from typing import NamedTuple

import numpy as np

from imgcomp.jit.decorators import inline, kernel, subroutine
from imgcomp.learn.adam import Adam, adam_step
from imgcomp.learn.backpropagation import DAMPING, Draws, Half, Pass, Trainer, error_gradients
from imgcomp.learn.products import gather_rows, multiply, multiply_onto

_CONTRACTION = 0.05  # √λ, as a share of the data's spread


class Penalty(NamedTuple):
    """λ, and room for one half's products."""

    weight: float
    active: np.ndarray  # (batch, units)
    together: np.ndarray  # (units, units)
    overlaps: np.ndarray  # (units, units)
    scaled: np.ndarray  # (inputs, units)


class ContractiveTrainer(Trainer):
    @property
    def weight(self) -> float:
        return (_CONTRACTION * self.spread) ** 2

    def loss(self, x: np.ndarray, draws: Draws) -> float:
        encoder, decoder, _ = self.network()
        norms = np.trace(mean_metric(encoder, x)) + np.trace(mean_metric(decoder, encoder.apply(x)))
        return super().loss(x, draws) + self.weight * len(x) * float(norms)

    def descend(
        self, points: np.ndarray, batches: np.ndarray, rates: np.ndarray, draws: Draws
    ) -> None:
        batch, units = self.encoder.hidden.shape
        heights = batch, units, units, points.shape[1]
        room = Penalty(self.weight, *(np.zeros((rows, units), np.float32) for rows in heights))
        _descend(self.adam, self.encoder, self.decoder, room, self.inputs, points, batches, rates)


def mean_metric(half: Half, x: np.ndarray) -> np.ndarray:
    """The mean of J·Jᵀ over the rows, for the Jacobian J = linear + inner·diag(active)·outer."""
    active = (x @ half.inner > 0).astype(np.float64)
    cross = half.linear @ ((half.inner * active.mean(axis=0)) @ half.outer).T
    together = active.T @ active / len(active) * (half.outer @ half.outer.T)
    return half.linear @ half.linear.T + cross + cross.T + half.inner @ together @ half.inner.T


@kernel
def _descend(
    adam: Adam,
    encoder: Pass,
    decoder: Pass,
    penalty: Penalty,
    inputs: np.ndarray,
    points: np.ndarray,
    batches: np.ndarray,
    rates: np.ndarray,
) -> None:
    """As in `backpropagation`, with the penalty's gradient added before each step."""
    for step in range(len(batches)):
        gather_rows(points, batches[step], inputs)
        error_gradients(encoder, decoder, inputs, inputs, None)
        _add_penalty(encoder, penalty)
        _add_penalty(decoder, penalty)
        adam_step(adam, rates[step], DAMPING)


@subroutine
def _add_penalty(half: Pass, penalty: Penalty) -> None:
    """The exact gradient of ½λ·Σ‖J‖², with no row's Jacobian formed.

    With T = λ·activeᵀ·active and C its diagonal, it is λn·L + I·C·O for the linear weights L,
    L·Oᵀ·C + I·(T∘O·Oᵀ) for the inner ones I, and C·Iᵀ·L + (T∘Iᵀ·I)·O for the outer ones O.
    """
    linear, inner, outer, _ = half.weights
    weight, active, together, overlaps, room = penalty
    scaled, root = room[: len(inner)], np.float32(np.sqrt(weight))
    for row in range(len(active)):
        for unit in range(active.shape[1]):
            active[row, unit] = root * np.float32(half.hidden[row, unit] > 0)
    multiply(active.T, active, together)
    multiply(linear, half.transposed.outer, scaled)
    for row in range(len(inner)):
        for unit in range(inner.shape[1]):
            half.gradients.inner[row, unit] += scaled[row, unit] * together[unit, unit]
            scaled[row, unit] = inner[row, unit] * together[unit, unit]
        for column in range(linear.shape[1]):
            half.gradients.linear[row, column] += weight * len(active) * linear[row, column]
    multiply_onto(scaled, outer, half.gradients.linear)
    multiply_onto(scaled.T, linear, half.gradients.outer)
    multiply(outer, half.transposed.outer, overlaps)
    _scale_by(overlaps, together)
    multiply_onto(inner, overlaps, half.gradients.inner)
    multiply(inner.T, inner, overlaps)
    _scale_by(overlaps, together)
    multiply_onto(overlaps, outer, half.gradients.outer)


@inline
def _scale_by(matrix: np.ndarray, factors: np.ndarray) -> None:
    """In place, entry by entry."""
    for row in range(len(matrix)):
        for column in range(matrix.shape[1]):
            matrix[row, column] *= factors[row, column]
