"""The denoising autoencoder: the error of rebuilding a clean row from a damaged copy."""

import numpy as np

from imgcomp.jit.decorators import kernel
from imgcomp.learn.adam import Adam, adam_step
from imgcomp.learn.backpropagation import DAMPING, Draws, Pass, Trainer, error_gradients

_STRONGEST_NOISE = 4  # times the data's spread
_MASKED_EVERY = 8  # one row in this many also loses values
_MOST_MASKED = 0.5  # of a row
_FAINT = 0.1  # of the spread


class DenoisingTrainer(Trainer):
    """The network is told how strong each row's damage is, so one model serves every strength."""

    rate = 0.003

    def draw(self, points: np.ndarray, rows: np.ndarray, random: np.random.Generator) -> Draws:
        """The damaged rows, their targets, and the damage's standard deviation."""
        clean, width = np.asarray(points[rows.ravel()]), self.dimensions
        noise = random.random((len(clean), 1), np.float32) ** 2 * (_STRONGEST_NOISE * self.spread)
        damaged = clean.copy()
        masked = damaged[::_MASKED_EVERY]
        masked *= random.random(masked.shape) >= random.random((len(masked), 1)) * _MOST_MASKED
        lost = ((masked - clean[::_MASKED_EVERY]) ** 2).sum(axis=1, keepdims=True) / width
        damaged[:, :width] += noise * random.standard_normal((len(clean), width), np.float32)
        noise[::_MASKED_EVERY] = np.sqrt(noise[::_MASKED_EVERY] ** 2 + lost)
        # Scaling a row weights its error. Unweighted, the strongest noise would be all that counts.
        weights = (noise / self.spread + _FAINT) ** -0.5
        return tuple((part * weights).reshape(*rows.shape, -1) for part in (damaged, clean, noise))

    def loss(self, x: np.ndarray, draws: Draws) -> float:
        damaged, clean, noise = (part[:, : self.dimensions] for part in draws)
        return float(((self.network().reconstruct(damaged, noise) - clean) ** 2).sum())

    def descend(
        self, points: np.ndarray, batches: np.ndarray, rates: np.ndarray, draws: Draws
    ) -> None:
        _descend(self.adam, self.encoder, self.decoder, draws, rates)


@kernel
def _descend(adam: Adam, encoder: Pass, decoder: Pass, draws: Draws, rates: np.ndarray) -> None:
    """One step of Adam for each of `rates`.

    `draws` are float32: damaged and clean rows, (steps, batch, padded d), and their noise, (steps,
    batch, 1).
    """
    damaged, clean, noise = draws
    for step in range(len(rates)):
        error_gradients(encoder, decoder, damaged[step], clean[step], noise[step])
        adam_step(adam, rates[step], DAMPING)
