"""No model, however faulty, may leave a block far more wrong than its step allows."""

import numpy as np
import pytest

import imgcomp
from imgcomp.coders.mixture.coder import MixtureCoder
from imgcomp.coders.mixture.encoder.class_search import LARGEST_ANALYSIS_WEIGHT
from imgcomp.coders.mixture.encoder.error_limit import block_errors, set_switches
from imgcomp.coders.mixture.header import Layer, Setting
from imgcomp.coders.mixture.stripe import start_stripe
from imgcomp.coders.mixture.weights import Mixture
from imgcomp.formats.builtin import builtin_model
from imgcomp.primitives.steps import code_for_quality, step_code, step_size
from imgcomp.training.mixture.classes import plain_classes, refit
from imgcomp.training.mixture.recorded_blocks import Blocks
from imgcomp.training.mixture.trainable import TrainableMixture, with_classes
from imgcomp.training.mixture.weight_scales import to_floats

SOME = np.s_[::5]  # of the classes
# An array, the part of it that is spoilt, and the factor that spoils it.
MENDABLE = {
    "strong predictors": ("lead_predictors", SOME, 30),
    "long bases": ("lead_bases", SOME, 1.7),
    "empty bases": ("lead_bases", SOME, 0),
    "chroma bases": ("follower_bases", SOME, 1.7),
    "restoration": ("lead_restorer_synthesis", ..., 3),
    "doubling": ("doubling_taps", ..., 2),
}
HOPELESS = {
    "no bases": ("lead_bases", ..., 0),
    "no chroma bases": ("follower_bases", ..., 0),
    "all predictors": ("lead_predictors", ..., 60),
    "huge steps": ("step_shapes", ..., 40),
}


@pytest.fixture(scope="module")
def sound():
    return TrainableMixture(
        with_classes(to_floats(builtin_model().arrays), np.arange(20) * 6, 2)
    ).model()


@pytest.fixture
def pictures(sample):
    return [sample("astronaut")[60:188, 170:290], sample("camera")[140:168, 240:268]]


def spoilt(model, name, part, factor):
    array = model.arrays[name].copy()
    array[part] = (array[part] * float(factor)).clip(-32767, 32767)
    return imgcomp.Model(model.method, model.kind, {**model.arrays, name: array})


def worst_block(pixels, data, model):
    """The largest root mean square error of any block of any channel."""
    errors = np.atleast_3d(imgcomp.decode(data, model) - pixels.astype(float))
    errors = np.pad(errors, [(0, -len(errors) % 8), (0, -errors.shape[1] % 8), (0, 0)])
    blocks = errors.reshape(len(errors) // 8, 8, -1, 8, errors.shape[2])
    return np.sqrt(np.square(blocks).mean(axis=(1, 3)).max())


def step_at(quality):
    return step_size(code_for_quality(quality, MixtureCoder.step_at_quality_50, False)) / 256


@pytest.mark.parametrize("fault", [*MENDABLE, *HOPELESS])
def test_a_faulty_model_leaves_no_block_far_wrong(sound, pictures, fault):
    model = spoilt(sound, *(MENDABLE | HOPELESS)[fault])
    for pixels in pictures:
        for quality, effort in ((30, 2), (70, 1), (70, 5), (95, 3)):
            data = imgcomp.encode(pixels, model, quality=quality, effort=effort)
            assert worst_block(pixels, data, model) < 1.5 * step_at(quality)
        data = imgcomp.encode(pixels, model, quality=70, tune="perceptual")
        assert worst_block(pixels, data, model) < 3 * step_at(70)


@pytest.mark.parametrize("fault", MENDABLE)
def test_a_fault_in_part_of_a_model_costs_few_bytes(sound, pictures, fault):
    models = spoilt(sound, *MENDABLE[fault]), sound
    faulty, usual = (len(imgcomp.encode(pictures[0], model, quality=50)) for model in models)
    assert faulty < 1.1 * usual


@pytest.mark.parametrize("fault", ["long bases", "no bases"])
@pytest.mark.parametrize("gain", [1, 200])
def test_targets_are_met_with_a_faulty_model(sound, pictures, psnr, fault, gain):
    model = spoilt(sound, *(MENDABLE | HOPELESS)[fault])
    pixels = pictures[0].astype(np.uint8 if gain == 1 else np.uint16) * gain
    data = imgcomp.encode(pixels, model, psnr=36)
    assert psnr(pixels, imgcomp.decode(data, model), np.iinfo(pixels.dtype).max) >= 36
    assert worst_block(pixels, data, model) < 15 * gain
    data = imgcomp.encode(pixels, model, bpp=3)
    assert 8 * len(data) <= 3 * pixels[:, :, 0].size
    assert worst_block(pixels, data, model) < 25 * gain


@pytest.mark.parametrize(
    ("method", "name", "factor"),
    [
        ("pca", "basis", 2),
        ("pca", "basis", 0.5),
        ("autoencoder", "decoder_output", -1),
        ("kmeans", "codewords", 3),
        ("kmeans", "codewords", 500),
    ],
)
def test_a_faulty_block_model_makes_no_block_worse_than_flat(trained, sample, method, name, factor):
    model = spoilt(trained(method), name, ..., factor)
    pixels = sample("camera")[140:204, 240:304]
    blocks = pixels.reshape(8, 8, 8, 8).astype(float)
    decoded = imgcomp.decode(imgcomp.encode(pixels, model, quality=70), model)
    errors = np.sqrt(np.square(decoded.reshape(blocks.shape) - blocks).mean(axis=(1, 3)))
    assert np.all(errors < blocks.std(axis=(1, 3)) + step_at(70))
    assert method == "kmeans" or errors.max() < step_at(70)


def test_halving_a_smooth_picture_does_not_erase_a_small_detail():
    y, x = np.mgrid[:640, :640]
    pixels = (120 + 60 * np.sin(y / 9) * np.cos(x / 11)).round().astype(np.uint8)
    pixels[64:68, 64:68] = np.indices((4, 4)).sum(axis=0) % 2 * 60 + 100
    assert worst_block(pixels, imgcomp.encode(pixels, quality=70), None) < 1.5 * step_at(70)


def test_restoration_that_helps_an_area_but_spoils_one_block_is_switched_off(sound):
    setting = Setting(Layer(step_code(6), (0,)), [0], False)
    stripe = start_stripe(None, Mixture(sound), setting, (16, 48))
    stripe.samples[:] = 50
    changes, switches = np.full_like(stripe.samples[0], -40), np.ones((1, 3), bool)
    changes[48:56, 200:208] = 100
    changes[:, 264:] = 0
    set_switches(np.zeros((1, 128, 392), np.int16), 1.25, 0.03, stripe, 0, changes, switches)
    assert switches.tolist() == [[True, False, False]]


def test_the_worst_block_is_what_numpy_finds(random):
    errors = random.integers(-3000, 3000, (3, 24, 40)).astype(np.int16)
    squares = np.square(errors.astype(float)).reshape(3, 3, 8, 5, 8).mean(axis=(2, 4))
    assert block_errors(errors, 1600).max() == pytest.approx(squares.max() ** 0.5 / 108, rel=1e-5)


def test_training_keeps_a_predictor_within_the_encoders_range(random):
    """A faint mark on the border that always comes before a bright block asks for a huge one."""
    inputs = np.zeros((200, 116), np.int16)
    inputs[:, 20] = random.integers(10, 40, 200)
    inputs[:, 52:] = 50 * inputs[:, 20:21]
    blocks = Blocks(inputs, *[None] * 4, np.zeros(200, np.int16), np.full(200, 160))
    classes = plain_classes(1)
    for _ in range(4):
        classes = refit(classes, blocks, 1)
    assert 10 < np.abs(classes.analysis()).max() < LARGEST_ANALYSIS_WEIGHT
