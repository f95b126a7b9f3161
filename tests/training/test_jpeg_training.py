import numpy as np
import pytest
from jpeg_components import assert_same, components_of, decoded, photo
from jpeg_files import saved
from PIL import Image

import imgcomp
from imgcomp.coders.jpeg.coefficients import default_model, encode_coefficients
from imgcomp.coders.jpeg.component_planes import planes_of
from imgcomp.coders.jpeg.stripes import count_blocks
from imgcomp.jit.decorators import kernel
from imgcomp.jit.vectors import load, store
from imgcomp.learn.points import no_progress
from imgcomp.learn.soap import Soap
from imgcomp.options import TrainOptions
from imgcomp.training.exact import train_exact_model
from imgcomp.training.jpeg import adapt
from imgcomp.training.jpeg.examples import gather_examples
from imgcomp.training.jpeg.gradients import BATCH
from imgcomp.training.jpeg.likelihood import likelihood
from imgcomp.training.jpeg.tiles import tiles_of
from imgcomp.training.jpeg.trainer import Shape, TrainableRole, Trainer
from imgcomp.training.jpeg.variations import varied_tiles


def woven(seed):
    """Unlike any photograph, so there is much to learn."""
    random = np.random.default_rng(seed)
    threads = random.integers(0, 128, (2, 200, 3), np.uint8)
    return saved(threads[0][:, None] + threads[1], quality=80)


def train(files, threads=1, **options):
    return train_exact_model(files, TrainOptions(lossless=True, **options), threads, no_progress)


def test_a_model_adapts_to_a_collection_and_reports_its_gain():
    model = imgcomp.train([woven(seed) for seed in range(10)], lossless=True)
    components = components_of(woven(99))
    builtin, own = (encode_coefficients(components, given, 3, 1) for given in (None, model))
    assert (gain := model.notes["gains"]["JPEG files"]) > 0.05
    assert 1 - len(own) / len(builtin) == pytest.approx(gain, abs=0.03)
    assert f"{gain:.1%} smaller" in model.notes["summary"][0]
    assert_same(decoded(own, components, model), components)


def test_the_model_depends_on_the_seed_and_not_on_the_threads():
    files = [woven(seed) for seed in range(4)]
    one, three, other = (
        train(files, n, epochs=2, seed=seed) for n, seed in ((1, 0), (3, 0), (1, 1))
    )
    assert one.id == three.id != other.id


def test_too_little_input_gives_the_built_in_model():
    model = train([saved()])
    assert (model.id, model.notes["gains"]) == (default_model().id, {"JPEG files": 0})


def test_training_that_does_harm_gives_the_built_in_model():
    model = train([saved(photo(name)) for name in ("coffee", "chelsea")], learning_rate=0.5)
    assert model.id == default_model().id and "gained nothing" in model.notes["summary"][0]


def test_grey_files_leave_the_followers_as_they_were():
    files = [saved(np.asarray(Image.fromarray(photo("grass"))), "L", quality=q) for q in (20, 21)]
    trainer = Trainer.from_model(default_model())
    trainer.learn(
        [t for f in files for t in tiles_of(f, 1)], 0.01, (0, 1), np.random.default_rng(0), 1
    )
    for name, array in trainer.model().arrays.items():
        if "trunk" in name:
            assert np.array_equal(array, default_model().arrays[name]) == ("follower" in name)


def test_files_without_coefficients_are_refused():
    assert train([b"", saved()[:200]]).id == default_model().id


def test_the_sample_is_bounded(monkeypatch, random):
    monkeypatch.setattr(adapt, "_SAMPLE_BLOCKS", 3000)
    sample = adapt._sample_tiles(map(woven, range(12)), random, 1)
    assert 1500 < sum(count_blocks(tile) for _, tile in sample.tiles) <= 3000
    assert sample.files == 12


def test_the_float_network_predicts_the_coded_size(random):
    grey = components_of(saved(photo("astronaut", 512, 512), "L", quality=85))
    (bits,) = Trainer.from_model(default_model()).learn([grey], 0, (0, 1), random, 1)[:1]
    coded = 8 * len(encode_coefficients(grey, None, 3, 1)) / count_blocks(grey)
    assert coded == pytest.approx(bits, rel=0.01)


@pytest.mark.parametrize("role_name", ["lead", "follower"])
def test_the_gradients_are_the_slopes_of_the_loss(role_name, random):
    planes = list(planes_of(components_of(saved(photo("coffee", 128, 128), subsampling=0)), True))
    examples = gather_examples([planes[0 if role_name == "lead" else 2]])
    rows = np.argsort(-examples.lengths, kind="stable")[:BATCH]
    role = TrainableRole.from_model(default_model(), role_name)
    for array in role.optimiser.parameters:  # away from the minimum, where slopes are only noise
        array *= 0.9

    def nats():
        return role.find_slopes(examples, rows, None) * np.log(2)

    nats()
    for array, slopes in zip(
        role.optimiser.parameters, [g.copy() for g in role.optimiser.gradients], strict=True
    ):
        change = slopes * 5 / np.sum(slopes**2)  # should add 5 nats
        array += change
        above = nats()
        array -= 2 * change
        below = nats()
        array += change
        assert above - below == pytest.approx(10, rel=0.15)


def test_the_likelihood_is_that_of_two_logistics(random):
    @kernel
    def fill(inputs, results):
        found = likelihood(load(inputs, 0, 16), load(inputs, 1, 16), load(inputs, 2, 16))
        for index in range(4):
            store(results, index, found[index])

    def plain(errors, octaves, tails):
        scales = 2 ** (octaves + np.outer([-1, 1], 0.6 + 0.35 * tails))
        return (
            np.mean(np.tanh((errors + 0.5) / scales / 2) - np.tanh((errors - 0.5) / scales / 2), 0)
            / 2
        )

    inputs, results = random.uniform(-1.4, 1.4, (3, 16)), np.empty((4, 16), np.float32)
    fill(inputs.astype(np.float32), results)
    np.testing.assert_allclose(results[0], plain(*inputs), atol=1e-5)
    for slopes, step in zip(results[1:], np.diag([-1e-6, 1e-6, 1e-6])[..., None], strict=True):
        np.testing.assert_allclose(
            slopes, np.log(plain(*inputs) / plain(*inputs + step)) / 1e-6, atol=1e-3
        )


def test_a_network_learns_from_scratch_on_varied_photographs(random):
    image = Image.fromarray(photo("coffee", 400, 600))
    tables = [[np.full(64, 9), np.full(64, 20)]]
    tiles = [tile for _ in range(40) for tile in varied_tiles(image, tables, random)]
    assert len({tile[0].sampling for tile in tiles}) == 3
    trainer = Trainer.from_scratch([Shape(32, [0]), Shape(32, [])], random)
    trainer.learn(tiles, 5e-3, (0, 1), random, 1)
    file = saved(photo("chelsea"))
    assert len(encode_coefficients(components_of(file), trainer.model(), 3, 1)) < 0.85 * len(file)


def test_soap_solves_an_ill_conditioned_problem_within_its_limits(random):
    turn = np.linalg.qr(random.normal(size=(16, 16)))[0]
    inputs = random.normal(size=(500, 16)) * np.geomspace(1, 0.01, 16) @ turn
    wanted = random.uniform(-1, 1, (16, 32))
    soap = Soap([np.zeros((16, 32)), np.zeros(3)], [2, 0.5])
    for step in range(1000):
        soap.gradients[0][:] = inputs.T @ inputs @ (soap.parameters[0] - wanted)
        soap.gradients[1][:] = [1, 0, -1]
        soap.step(0.05 * (1 - step / 1000))
    assert np.abs(soap.parameters[0] - wanted).max() < 0.05
    assert soap.parameters[1].tolist() == [-0.5, 0, 0.5]
