"""The variational autoencoder: the evidence lower bound, by reparametrisation.

The prior is standard normal, and a row is the decoder's output plus Gaussian noise of variance s².
The encoder gives the posterior's mean μ, and its hidden units the widths σ. With z = μ + σ·ε, the
negative bound is (‖x − decoder(z)‖² + s²·Σ(μ² + σ² − 1 − ln σ²)) / 2s², plus a constant.
"""

from typing import NamedTuple

import numpy as np

from imgcomp.jit.decorators import kernel, subroutine
from imgcomp.learn.adam import Adam, adam_step
from imgcomp.learn.backpropagation import (
    DAMPING,
    HIDDEN_UNITS,
    Autoencoder,
    Draws,
    Pass,
    Trainer,
    decoder_gradients,
    errors_to_hidden,
    forward,
    new_half,
    weight_gradients,
)
from imgcomp.learn.products import gather_rows, multiply, multiply_onto, padded, transpose

_OBSERVATION_NOISE = 0.07  # s, as a share of the data's spread


class Posterior(NamedTuple):
    """σ = 1 / √(1 + a²) for a = hidden·weights + biases, which cannot overflow as eᵃ would."""

    noise_variance: float
    weights: np.ndarray
    biases: np.ndarray
    weight_gradients: np.ndarray
    bias_gradients: np.ndarray
    transposed: np.ndarray
    sharpness: np.ndarray  # a, and then its errors
    latents: np.ndarray


class VariationalTrainer(Trainer):
    @property
    def noise_variance(self) -> float:
        return (_OBSERVATION_NOISE * self.spread) ** 2

    def initial(
        self, axes: np.ndarray, variances: np.ndarray, random: np.random.Generator
    ) -> list[np.ndarray]:
        """Probabilistic PCA, which is the best linear solution."""
        signal = np.maximum(variances - self.noise_variance, self.noise_variance)
        return [
            *new_half(axes.T * np.sqrt(signal) / (signal + self.noise_variance), random),
            *new_half(axes * np.sqrt(signal)[:, None], random),
            np.zeros((HIDDEN_UNITS, len(axes))),
            np.sqrt(signal / self.noise_variance)[None],
        ]

    def draw(self, points: np.ndarray, rows: np.ndarray, random: np.random.Generator) -> Draws:
        """ε, which is zero in the padding."""
        normal = random.standard_normal((*rows.shape, padded(self.latents)), np.float32)
        normal[..., self.latents :] = 0
        return (normal,)

    def loss(self, x: np.ndarray, draws: Draws) -> float:
        encoder, decoder, _ = self.network()
        weights, biases, normal = (part[:, : self.latents] for part in (*self.own_weights, *draws))
        means, widths = encoder.apply(x), (1 + (encoder.hidden(x) @ weights + biases) ** 2) ** -0.5
        divergence = (means**2 + widths**2 - 1 - np.log(widths**2)).sum()
        error = ((decoder.apply(means + widths * normal) - x) ** 2).sum()
        return float(error + self.noise_variance * divergence)

    def descend(
        self, points: np.ndarray, batches: np.ndarray, rates: np.ndarray, draws: Draws
    ) -> None:
        room = self.own_weights[0].T.copy(), *np.zeros((2, *self.encoder.outputs.shape), np.float32)
        posterior = Posterior(self.noise_variance, *self.own_weights, *self.own_gradients, *room)
        passes = self.encoder, self.decoder, posterior
        _descend(self.adam, passes, self.inputs, points, batches, rates, draws[0])

    def network(self) -> Autoencoder:
        return super().network()._replace(prior=np.eye(self.latents))


@kernel
def _descend(
    adam: Adam,
    passes: tuple[Pass, Pass, Posterior],
    inputs: np.ndarray,
    points: np.ndarray,
    batches: np.ndarray,
    rates: np.ndarray,
    normal: np.ndarray,
) -> None:
    """As in `backpropagation`. `normal` is ε, (steps, batch, padded latents) float32."""
    encoder, decoder, posterior = passes
    for step in range(len(batches)):
        gather_rows(points, batches[step], inputs)
        forward(encoder, inputs, None)
        _sample(encoder, posterior, normal[step])
        forward(decoder, posterior.latents, None)
        decoder_gradients(decoder, posterior.latents, inputs, encoder.output_errors)
        _posterior_gradients(encoder, posterior, normal[step])
        weight_gradients(encoder, inputs)
        adam_step(adam, rates[step], DAMPING)


@subroutine
def _sample(encoder: Pass, posterior: Posterior, normal: np.ndarray) -> None:
    """Fill `posterior.latents` with z = μ + σ·ε, and keep a for the gradients."""
    sharpness, latents = posterior.sharpness, posterior.latents
    multiply(encoder.hidden, posterior.weights, sharpness)
    for row in range(len(normal)):
        for latent in range(normal.shape[1]):
            sharpness[row, latent] += posterior.biases[0, latent]
        for latent in range(normal.shape[1]):
            precision = np.float32(1) + sharpness[row, latent] * sharpness[row, latent]
            offset = normal[row, latent] / np.sqrt(precision)
            latents[row, latent] = encoder.outputs[row, latent] + offset


@subroutine
def _posterior_gradients(encoder: Pass, posterior: Posterior, normal: np.ndarray) -> None:
    """From the errors of z, in `encoder.output_errors`, to those of the hidden units."""
    errors, sharpness = encoder.output_errors, posterior.sharpness
    one, noise_variance = np.float32(1), np.float32(posterior.noise_variance)
    posterior.bias_gradients[:] = 0
    for row in range(len(normal)):
        for latent in range(normal.shape[1]):
            variance = one / (one + sharpness[row, latent] * sharpness[row, latent])
            by_log_width = errors[row, latent] * normal[row, latent] * np.sqrt(variance)
            by_log_width += noise_variance * (variance - one)
            sharpness[row, latent] *= -variance * by_log_width
        for latent in range(normal.shape[1]):
            posterior.bias_gradients[0, latent] += sharpness[row, latent]
            errors[row, latent] += noise_variance * encoder.outputs[row, latent]
    multiply(encoder.hidden.T, sharpness, posterior.weight_gradients)
    errors_to_hidden(encoder)
    transpose(posterior.weights, posterior.transposed)
    multiply_onto(sharpness, posterior.transposed, encoder.hidden_errors)
