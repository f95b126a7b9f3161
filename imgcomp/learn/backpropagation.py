"""An autoencoder, trained by backpropagation with Adam.

Encoder and decoder each add a linear path, started from PCA, to a path through ReLU units. There
are no biases, so the network treats a faint pattern like a strong one, and maps zero to zero.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from imgcomp.kernels.jit import inline, kernel, subroutine
from imgcomp.learn.adam import Adam, adam_step, new_adam, warm_then_decay
from imgcomp.learn.covariance import covariance, principal_axes
from imgcomp.learn.points import (
    Progress,
    checked,
    generator,
    no_progress,
    normalised,
    shuffled_rounds,
    step_count,
)
from imgcomp.learn.products import (
    gather_rows,
    multiply,
    multiply_onto,
    pad_columns,
    padded,
    transpose,
)
from imgcomp.options import check_positive, check_whole
from imgcomp.threads import thread_count

HIDDEN_UNITS = 128
BATCH = 128
_EPOCHS = 24
_FEWEST_STEPS = 2048
_WORK = 1 << 30  # steps × weights, to which long vectors are held


class Half(NamedTuple):
    """x → x·linear + relu(x·inner)·outer"""

    linear: np.ndarray
    inner: np.ndarray
    outer: np.ndarray

    def apply(self, x: ArrayLike) -> np.ndarray:
        return x @ self.linear + np.maximum(x @ self.inner, 0) @ self.outer


class Autoencoder(NamedTuple):
    encoder: Half
    decoder: Half

    def reconstruct(self, x: ArrayLike) -> np.ndarray:
        return self.decoder.apply(self.encoder.apply(x))


class Pass(NamedTuple):
    """One half's weights, their gradients, and a batch's values on the way through."""

    weights: Half
    gradients: Half
    transposed: Half
    hidden: np.ndarray
    hidden_errors: np.ndarray
    outputs: np.ndarray
    output_errors: np.ndarray


def autoencoder(
    x: ArrayLike,
    latents: int,
    *,
    epochs: int | None = None,
    learning_rate: float | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = no_progress,
) -> Autoencoder:
    """Minimise the squared error of reconstructing the rows of `x`, which should be centred.

    The latents come out uncorrelated, by falling variance, and scaled so that an error in one
    costs as much in the output.
    """
    x = checked(x)
    dimensions, threads = x.shape[1], thread_count(threads)
    check_whole("latents", latents, 1, dimensions)
    check_positive("learning_rate", learning_rate, 1)
    points, random = normalised(x, threads, np.zeros(dimensions)).values, generator(seed)
    axes = principal_axes(covariance(x, threads))[:latents]
    adam, encoder, decoder = new_passes(_initial(axes.T, random), _initial(axes, random))
    usual = max(_EPOCHS * len(x) // BATCH, _FEWEST_STEPS)
    steps = step_count(len(x), BATCH, epochs, min(usual, _WORK // len(adam.parameters)))
    inputs = np.zeros((BATCH, points.shape[1]), np.float32)
    for batches, done in shuffled_rounds(points, BATCH, steps, random, progress):
        rates = (learning_rate or 0.001) * warm_then_decay(done)
        descend(adam, encoder, decoder, inputs, points, batches, rates)
    network = Autoencoder(
        _unpadded(encoder.weights, dimensions, latents),
        _unpadded(decoder.weights, latents, dimensions),
    )
    return _with_principal_latents(network, points[:: len(x) // 8192 + 1, :dimensions])


def new_passes(encoder: Half, decoder: Half) -> tuple[Adam, Pass, Pass]:
    initial = [pad_columns(pad_columns(matrix.T).T) for matrix in (*encoder, *decoder)]
    adam, weights, gradients = new_adam(initial)

    def new_pass(part: slice) -> Pass:
        half = Half(*weights[part])
        transposed = Half(*(matrix.T.copy() for matrix in half))
        widths = [half.inner.shape[1]] * 2 + [padded(half.linear.shape[1])] * 2
        values = [np.zeros((BATCH, width), np.float32) for width in widths]
        return Pass(half, Half(*gradients[part]), transposed, *values)

    return adam, new_pass(slice(0, 3)), new_pass(slice(3, 6))


@kernel
def descend(
    adam: Adam,
    encoder: Pass,
    decoder: Pass,
    inputs: np.ndarray,
    points: np.ndarray,
    batches: np.ndarray,
    rates: np.ndarray,
) -> None:
    """One step on half the summed squared error for each row of `batches`."""
    for step in range(len(batches)):
        gather_rows(points, batches[step], inputs)
        _forward(encoder, inputs)
        _forward(decoder, encoder.outputs)
        for row in range(len(inputs)):
            for column in range(inputs.shape[1]):
                error = decoder.outputs[row, column] - inputs[row, column]
                decoder.output_errors[row, column] = error
        _backward(decoder, encoder.outputs)
        _pass_errors_back(decoder, encoder.output_errors)
        _backward(encoder, inputs)
        adam_step(adam, rates[step], 1e-6)


@subroutine
def _forward(half: Pass, inputs: np.ndarray) -> None:
    hidden = half.hidden
    multiply(inputs, half.weights.inner, hidden)
    for row in range(len(hidden)):
        for unit in range(hidden.shape[1]):
            hidden[row, unit] = max(hidden[row, unit], np.float32(0))
    multiply(inputs, half.weights.linear, half.outputs)
    multiply_onto(hidden, half.weights.outer, half.outputs)


@subroutine
def _backward(half: Pass, inputs: np.ndarray) -> None:
    hidden, errors = half.hidden, half.hidden_errors
    transpose(half.weights.outer, half.transposed.outer)
    multiply(half.output_errors, half.transposed.outer, errors)
    for row in range(len(hidden)):
        for unit in range(hidden.shape[1]):
            errors[row, unit] *= np.float32(hidden[row, unit] > 0)
    multiply(inputs.T, half.output_errors, half.gradients.linear)
    multiply(inputs.T, errors, half.gradients.inner)
    multiply(hidden.T, half.output_errors, half.gradients.outer)


@inline
def _pass_errors_back(half: Pass, input_errors: np.ndarray) -> None:
    transpose(half.weights.linear, half.transposed.linear)
    transpose(half.weights.inner, half.transposed.inner)
    multiply(half.output_errors, half.transposed.linear, input_errors)
    multiply_onto(half.hidden_errors, half.transposed.inner, input_errors)


def _initial(linear: np.ndarray, random: np.random.Generator) -> Half:
    """With `outer` at zero the network starts as exactly PCA."""
    inputs, outputs = linear.shape
    inner = random.standard_normal((inputs, HIDDEN_UNITS)) * 0.5 / np.sqrt(inputs)
    return Half(linear, inner, np.zeros((HIDDEN_UNITS, outputs)))


def _unpadded(half: Half, inputs: int, outputs: int) -> Half:
    matrices = half.linear[:inputs, :outputs], half.inner[:inputs], half.outer[:, :outputs]
    return Half(*(matrix.astype(np.float64) for matrix in matrices))


def _with_principal_latents(network: Autoencoder, sample: np.ndarray) -> Autoencoder:
    """Change the latents' coordinates, which leaves the reconstruction as it is."""
    encoder, decoder = network
    latents = encoder.apply(sample)
    active = (latents @ decoder.inner > 0).astype(np.float64)
    # The decoder's Jacobian is J = linear + inner·diag(active)·outer; this is the mean of J·Jᵀ.
    cross = decoder.linear @ ((decoder.inner * active.mean(axis=0)) @ decoder.outer).T
    together = active.T @ active / len(active) * (decoder.outer @ decoder.outer.T)
    metric = decoder.linear @ decoder.linear.T + cross + cross.T
    metric += decoder.inner @ together @ decoder.inner.T
    change = np.linalg.cholesky(metric + 1e-6 * np.eye(len(metric)))
    change = change @ principal_axes((latents @ change).T @ (latents @ change)).T
    undo = np.linalg.inv(change)
    return Autoencoder(
        Half(encoder.linear @ change, encoder.inner, encoder.outer @ change),
        Half(undo @ decoder.linear, undo @ decoder.inner, decoder.outer),
    )
