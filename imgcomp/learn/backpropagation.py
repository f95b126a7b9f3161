"""An autoencoder's network, and its training on the squared error by backpropagation with Adam.

Encoder and decoder each add a linear path, started from PCA, to a path through ReLU units. There
are no biases, so the network treats a faint pattern like a strong one, and maps zero to zero.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from imgcomp.jit.decorators import inline, kernel, subroutine
from imgcomp.learn.adam import Adam, adam_step, new_adam
from imgcomp.learn.covariance import axis_variances, principal_axes
from imgcomp.learn.products import (
    gather_rows,
    multiply,
    multiply_onto,
    pad_columns,
    padded,
    transpose,
)
from imgcomp.learn.twins import twinned

HIDDEN_UNITS = 128
BATCH = 128
DAMPING = 1e-6

Draws = tuple[np.ndarray, ...]
Descent = Callable[[np.ndarray, np.ndarray, Draws], None]


class Half(NamedTuple):
    """x → x·linear + relu(x·inner + noise·gates)·outer

    `noise` is the standard deviation of the noise in the rows. Only denoising learns the `gates`.
    """

    linear: np.ndarray
    inner: np.ndarray
    outer: np.ndarray
    gates: np.ndarray  # (1, units)

    def hidden(self, x: ArrayLike, noise: ArrayLike = 0) -> np.ndarray:
        return np.maximum(x @ self.inner + noise * self.gates[0], 0)

    def apply(self, x: ArrayLike, noise: ArrayLike = 0) -> np.ndarray:
        return x @ self.linear + self.hidden(x, noise) @ self.outer


class Autoencoder(NamedTuple):
    encoder: Half
    decoder: Half
    prior: np.ndarray | None = None  # if variational: standard normal rows times this are latents

    def reconstruct(self, x: ArrayLike, noise: ArrayLike = 0) -> np.ndarray:
        return self.decoder.apply(self.encoder.apply(x, noise), noise)


class Pass(NamedTuple):
    """One half's weights, their gradients, and a batch's values on the way through."""

    weights: Half
    gradients: Half
    transposed: Half
    hidden: np.ndarray
    hidden_errors: np.ndarray
    outputs: np.ndarray
    output_errors: np.ndarray


class Trainer:
    """A network in training. Each variant overrides what it does differently.

    `loss` states the objective in plain numpy, and `descend` follows its gradient.
    """

    rate = 0.001  # the default learning rate

    def __init__(self, scatter: np.ndarray, latents: int, random: np.random.Generator) -> None:
        self.dimensions, self.latents = len(scatter), latents
        self.spread = max(float(np.sqrt(abs(np.trace(scatter)) / len(scatter))), 1e-3)
        axes = principal_axes(scatter)[:latents]
        initial = self.initial(axes, axis_variances(axes, scatter), random)
        self.adam, weights, gradients = new_adam([pad_columns(matrix) for matrix in initial])
        self.encoder = _new_pass(Half(*weights[:4]), Half(*gradients[:4]))
        self.decoder = _new_pass(Half(*weights[4:8]), Half(*gradients[4:8]))
        self.own_weights, self.own_gradients = weights[8:], gradients[8:]
        self.inputs = np.zeros((BATCH, padded(len(scatter))), np.float32)

    def initial(
        self, axes: np.ndarray, variances: np.ndarray, random: np.random.Generator
    ) -> list[np.ndarray]:
        """The matrices of encoder and decoder, then any of the variant's own."""
        return [*new_half(axes.T, random), *new_half(axes, random)]

    def draw(self, points: np.ndarray, rows: np.ndarray, random: np.random.Generator) -> Draws:
        """What the objective leaves to chance, in arrays whose shapes start with that of `rows`."""
        return ()

    def loss(self, x: np.ndarray, draws: Draws) -> float:
        """The objective, summed over the rows of `x`. `descend` works on half of it."""
        return float(((self.network().reconstruct(x) - x) ** 2).sum())

    def descend(
        self, points: np.ndarray, batches: np.ndarray, rates: np.ndarray, draws: Draws
    ) -> None:
        """One step for each row of `batches`."""
        _descend(self.adam, self.encoder, self.decoder, self.inputs, points, batches, rates)

    def network(self) -> Autoencoder:
        return Autoencoder(
            _unpadded(self.encoder.weights, self.dimensions, self.latents),
            _unpadded(self.decoder.weights, self.latents, self.dimensions),
        )


class LinearTrainer(Trainer):
    """No ReLU units, and a random start: it finds PCA's subspace by descent alone."""

    rate = 0.01

    def initial(
        self, axes: np.ndarray, variances: np.ndarray, random: np.random.Generator
    ) -> list[np.ndarray]:
        start = 0.1 * np.linalg.qr(random.standard_normal(axes.T.shape))[0]
        return [*new_half(start, random, 0), *new_half(start.T, random, 0)]


@twinned
def descent(trainer: Trainer, points: np.ndarray) -> Descent:
    """`trainer.descend`, for these points."""
    return partial(trainer.descend, points)


def new_half(linear: np.ndarray, random: np.random.Generator, units: int = HIDDEN_UNITS) -> Half:
    """With rows padded. `outer` is zero, so the half starts as exactly `linear`."""
    inputs, outputs = linear.shape
    inner = random.standard_normal((inputs, units)) * 0.5 / np.sqrt(inputs)
    linear, inner = (pad_columns(matrix.T).T for matrix in (linear, inner))
    return Half(linear, inner, np.zeros((units, outputs)), np.zeros((1, units)))


def _new_pass(weights: Half, gradients: Half) -> Pass:
    widths = [weights.inner.shape[1]] * 2 + [weights.linear.shape[1]] * 2
    values = [np.zeros((BATCH, width), np.float32) for width in widths]
    return Pass(weights, gradients, Half(*(matrix.T.copy() for matrix in weights)), *values)


def _unpadded(half: Half, inputs: int, outputs: int) -> Half:
    matrices = half.linear[:inputs, :outputs], half.inner[:inputs], half.outer[:, :outputs]
    return Half(*(matrix.astype(np.float64) for matrix in (*matrices, half.gates)))


@kernel
def _descend(
    adam: Adam,
    encoder: Pass,
    decoder: Pass,
    inputs: np.ndarray,
    points: np.ndarray,
    batches: np.ndarray,
    rates: np.ndarray,
) -> None:
    """One step of Adam for each row of (steps, batch) `batches`, at its rate in `rates`.

    `batches` numbers rows of `points`, (n, padded d) float32; `inputs` is room for one batch of
    them.
    """
    for step in range(len(batches)):
        gather_rows(points, batches[step], inputs)
        error_gradients(encoder, decoder, inputs, inputs, None)
        adam_step(adam, rates[step], DAMPING)


@subroutine
def error_gradients(
    encoder: Pass, decoder: Pass, inputs: np.ndarray, targets: np.ndarray, noise: np.ndarray | None
) -> None:
    """Of half the summed squared error. `noise` is a column with a value for each row."""
    forward(encoder, inputs, noise)
    forward(decoder, encoder.outputs, noise)
    decoder_gradients(decoder, encoder.outputs, targets, encoder.output_errors)
    errors_to_hidden(encoder)
    weight_gradients(encoder, inputs)
    if noise is not None:
        multiply(noise.T, encoder.hidden_errors, encoder.gradients.gates)
        multiply(noise.T, decoder.hidden_errors, decoder.gradients.gates)


@subroutine
def forward(half: Pass, inputs: np.ndarray, noise: np.ndarray | None) -> None:
    """Fill `half.hidden` and `half.outputs` from (batch, padded inputs) float32 `inputs`."""
    hidden = half.hidden
    multiply(inputs, half.weights.inner, hidden)
    if noise is not None:
        multiply_onto(noise, half.weights.gates, hidden)
    for row in range(len(hidden)):
        for unit in range(hidden.shape[1]):
            hidden[row, unit] = max(hidden[row, unit], np.float32(0))
    multiply(inputs, half.weights.linear, half.outputs)
    multiply_onto(hidden, half.weights.outer, half.outputs)


@subroutine
def decoder_gradients(
    decoder: Pass, latents: np.ndarray, targets: np.ndarray, latent_errors: np.ndarray
) -> None:
    """Of half the summed squared error: by the decoder's weights, and by `latents` into
    `latent_errors`.
    """
    for row in range(len(targets)):
        for column in range(targets.shape[1]):
            decoder.output_errors[row, column] = decoder.outputs[row, column] - targets[row, column]
    errors_to_hidden(decoder)
    weight_gradients(decoder, latents)
    transpose(decoder.weights.linear, decoder.transposed.linear)
    transpose(decoder.weights.inner, decoder.transposed.inner)
    multiply(decoder.output_errors, decoder.transposed.linear, latent_errors)
    multiply_onto(decoder.hidden_errors, decoder.transposed.inner, latent_errors)


@inline
def errors_to_hidden(half: Pass) -> None:
    """Carry `output_errors` back to the hidden units' outputs."""
    transpose(half.weights.outer, half.transposed.outer)
    multiply(half.output_errors, half.transposed.outer, half.hidden_errors)


@subroutine
def weight_gradients(half: Pass, inputs: np.ndarray) -> None:
    """Carry `hidden_errors` back through the ReLU, in place, and fill `half.gradients`."""
    hidden, errors = half.hidden, half.hidden_errors
    for row in range(len(hidden)):
        for unit in range(hidden.shape[1]):
            errors[row, unit] *= np.float32(hidden[row, unit] > 0)
    multiply(inputs.T, half.output_errors, half.gradients.linear)
    multiply(inputs.T, errors, half.gradients.inner)
    multiply(hidden.T, half.output_errors, half.gradients.outer)
