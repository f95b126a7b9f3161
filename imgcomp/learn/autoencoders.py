"""Train an autoencoder of any variant."""

import numpy as np
from numpy.typing import ArrayLike

from imgcomp.errors import OptionError
from imgcomp.learn.adam import warm_then_decay
from imgcomp.learn.backpropagation import BATCH, Autoencoder, LinearTrainer, Trainer, descent
from imgcomp.learn.contractive import ContractiveTrainer, mean_metric
from imgcomp.learn.covariance import check_components, component_count, covariance, principal_axes
from imgcomp.learn.denoising import DenoisingTrainer
from imgcomp.learn.placement import placed
from imgcomp.learn.points import (
    Progress,
    checked,
    generator,
    no_progress,
    normalised,
    shuffled_rounds,
    step_count,
    watched_rows,
)
from imgcomp.learn.variational import VariationalTrainer
from imgcomp.options import AUTO, VARIANTS, check_positive
from imgcomp.threads import thread_count

TRAINERS: dict[str | None, type[Trainer]] = {
    None: Trainer,
    "linear": LinearTrainer,
    "denoising": DenoisingTrainer,
    "contractive": ContractiveTrainer,
    "variational": VariationalTrainer,
}
_EPOCHS = 24
_FEWEST_STEPS = 2048
_WORK = 1 << 30  # steps × weights, to which long vectors are held
_CURVE_POINTS = 40
_TYPICAL_STEP = 0.4  # of a quantiser, as a share of the data's spread


def autoencoder(
    x: ArrayLike,
    latents: float,
    *,
    variant: str | None = None,
    epochs: int | None = None,
    learning_rate: float | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str = AUTO,
    progress: Progress = no_progress,
    curve: list[float] | None = None,
) -> Autoencoder:
    """Learn to reconstruct the rows of `x`, which should be centred.

    `latents` below 1 asks for as many as PCA needs to keep that share of the variance. They come
    out uncorrelated, by falling variance, and scaled so that an error in one costs as much in the
    output. `curve` receives the objective per value of `x` as training goes.
    """
    x = checked(x)
    dimensions, threads = x.shape[1], thread_count(threads)
    check_components("latents", latents, dimensions)
    check_positive("learning_rate", learning_rate, 1)
    if variant not in (None, *VARIANTS):
        raise OptionError(f"`variant` must be one of {', '.join(VARIANTS)}, not {variant!r}")
    x = placed(x, device, threads)
    (points, _, scale), random = normalised(x, threads, np.zeros(dimensions)), generator(seed)
    scatter = covariance(x, threads) / scale**2
    trainer = TRAINERS[variant](scatter, component_count(latents, scatter), random)
    usual = max(_EPOCHS * len(x) // BATCH, _FEWEST_STEPS)
    steps = step_count(len(x), BATCH, epochs, min(usual, _WORK // len(trainer.adam.parameters)))
    rows = watched_rows(len(x))
    watched, chance = np.asarray(points[rows])[:, :dimensions], trainer.draw(points, rows, random)

    def watch(done: float) -> None:
        if curve is not None and len(curve) <= done * _CURVE_POINTS:
            curve.append(trainer.loss(watched, chance) * scale**2 / watched.size)

    descend, any_length = descent(trainer, points), curve is None and not chance
    for batches, done in shuffled_rounds(points, BATCH, steps, random, progress, any_length):
        watch(done[0])
        rates = (learning_rate or trainer.rate) * warm_then_decay(done)
        descend(batches, rates, trainer.draw(points, batches, random))
    watch(1)
    network, sample = trainer.network(), np.asarray(points[:: len(x) // 8192 + 1])[:, :dimensions]
    if network.prior is not None:
        network = network._replace(prior=network.prior * scale)
    network = _with_principal_latents(network, sample)
    # A denoiser learns to steer its decoder by faint latents, which quantising would wipe out.
    for _ in range(2 * (variant == "denoising")):
        network = _with_principal_latents(network, sample, _TYPICAL_STEP * trainer.spread)
    return network


def _with_principal_latents(network: Autoencoder, x: np.ndarray, step: float = 0) -> Autoencoder:
    """Change the latents' coordinates, which leaves the reconstruction as it is.

    With `step`, the cost of an error is measured about latents that are rounded to it.
    """
    encoder, decoder, prior = network
    latents = encoder.apply(x)
    metric = mean_metric(decoder, np.rint(latents / step) * step if step else latents)
    change = np.linalg.cholesky(metric + 1e-6 * np.eye(len(metric)))
    change = change @ principal_axes((latents @ change).T @ (latents @ change)).T
    undo = np.linalg.inv(change)
    return Autoencoder(
        encoder._replace(linear=encoder.linear @ change, outer=encoder.outer @ change),
        decoder._replace(linear=undo @ decoder.linear, inner=undo @ decoder.inner),
        None if prior is None else prior @ change,
    )
