import numpy as np
import pytest

from imgcomp import OptionError, learn
from imgcomp.learn.autoencoders import TRAINERS
from imgcomp.learn.backpropagation import BATCH
from imgcomp.learn.contractive import mean_metric
from imgcomp.learn.products import pad_columns
from imgcomp.options import VARIANTS


@pytest.fixture
def cloud(random):
    rotation = np.linalg.qr(random.standard_normal((7, 7)))[0]
    return random.standard_normal((6000, 7)) * 0.6 ** np.arange(7) @ rotation


def scrambled(variant, random):
    """A trainer with random weights, and a spread at which penalties weigh as much as errors."""
    trainer = TRAINERS[variant](np.eye(7), 3, random)
    trainer.spread = 1 if variant == "denoising" else 20
    for half, sizes in ((trainer.encoder, (7, 3)), (trainer.decoder, (3, 7))):
        linear, inner, outer, gates = half.weights
        for used in (
            linear[: sizes[0], : sizes[1]],
            inner[: sizes[0]],
            outer[:, : sizes[1]],
            gates,
        ):
            used[:] = random.normal(0, 0.2, used.shape)
    for matrix in trainer.own_weights:
        matrix[:, :3] = random.normal(0, 0.3, (len(matrix), 3))
    return trainer


@pytest.mark.parametrize("variant", TRAINERS)
def test_gradients_match_finite_differences(variant, random):
    trainer, rows = scrambled(variant, random), np.arange(BATCH)[None]
    points = pad_columns(random.standard_normal((BATCH, 7)))
    draws = trainer.draw(points, rows, random)
    trainer.descend(points, rows, np.zeros(1), draws)
    halves = trainer.encoder, trainer.decoder
    matrices = [matrix for half in halves for matrix in half.weights] + trainer.own_weights
    gradients = [matrix for half in halves for matrix in half.gradients] + trainer.own_gradients
    for matrix, gradient in zip(matrices, gradients, strict=True):
        for place in map(tuple, random.permutation(np.argwhere(matrix))[:8]):
            start, weights, losses = matrix[place], [], []
            for nudge in (1e-7, -1e-7, 0):
                matrix[place] = start + nudge
                weights.append(float(matrix[place]))
                losses.append(trainer.loss(points[:, :7], [part[0] for part in draws]) / 2)
            slope = (losses[0] - losses[1]) / (weights[0] - weights[1])
            assert gradient[place] == pytest.approx(slope, rel=2e-3, abs=1e-3)


def test_the_penalty_is_the_jacobians_norm(random):
    encoder, x = scrambled("contractive", random).network().encoder, random.normal(size=(20, 7))
    slopes = [(encoder.apply(x + nudge) - encoder.apply(x)) / 1e-7 for nudge in 1e-7 * np.eye(7)]
    assert np.trace(mean_metric(encoder, x)) == pytest.approx(np.square(slopes).sum() / 20, 1e-4)


def test_the_linear_variant_finds_pcas_subspace(cloud):
    decoder = learn.autoencoder(cloud, 3, variant="linear").decoder
    cosines = np.linalg.svd(learn.pca(cloud, 3) @ np.linalg.qr(decoder.linear.T)[0])[1]
    assert decoder.outer.size == 0 and cosines.min() > 0.999


def test_one_network_denoises_at_each_strength_that_it_is_told(cloud, random):
    network = learn.autoencoder(cloud, 7, variant="denoising")
    for noise in (0.2, 0.8):
        noisy = cloud + random.normal(0, noise, cloud.shape)
        told = [((network.reconstruct(noisy, by * noise) - cloud) ** 2).mean() for by in (1, 0, 4)]
        assert told[0] < min(0.75 * noise**2, *told[1:])


def test_contraction_flattens_directions_that_the_data_lacks(random):
    x = random.standard_normal((4000, 3)) * [1, 1, 0.001]
    plain, contractive = (learn.autoencoder(x, 3, variant=name) for name in (None, "contractive"))
    moved = [
        abs(network.reconstruct(x + np.array([0, 0, 0.01])) - x)[:, 2].mean()
        for network in (plain, contractive)
    ]
    assert moved[1] < 0.3 * moved[0] and ((contractive.reconstruct(x) - x) ** 2).mean() < 1e-3


def test_variational_samples_spread_like_the_data(cloud, random):
    _, decoder, prior = learn.autoencoder(50 * cloud, 5, variant="variational")
    samples = decoder.apply(random.standard_normal((20_000, 5)) @ prior) / 50
    assert np.allclose(np.cov(samples.T), np.cov(cloud.T), atol=0.05)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("x", [np.zeros((50, 3)), np.array([[1, 2, 3]])])
def test_flat_and_scarce_rows_work(variant, x):
    network = learn.autoencoder(x, 2, variant=variant, epochs=50)
    assert np.isfinite(network.reconstruct(x)).all()


def test_an_unknown_variant_is_an_option_error(cloud):
    with pytest.raises(OptionError, match="variational"):
        learn.autoencoder(cloud, 2, variant="sparse")
