import pickle

import numpy as np
import pytest

import imgcomp
from imgcomp.coders.mixture.weights import TABLES
from imgcomp.formats.builtin import FIRST_MIXTURE, MIXTURES, builtin_model
from imgcomp.primitives.picture import new_picture
from imgcomp.primitives.tokens import TOKENS
from imgcomp.training.mixture.augmentation import rotated
from imgcomp.training.mixture.classes import Classes, plain_classes, refit
from imgcomp.training.mixture.compaction import compacted
from imgcomp.training.mixture.context_network import ContextNetwork
from imgcomp.training.mixture.designed_arrays import TRANSITIONS
from imgcomp.training.mixture.from_scratch import TRAINING_EFFORT, train_from_scratch
from imgcomp.training.mixture.ladder import RUNGS, train_rung
from imgcomp.training.mixture.recording import draw_tasks, record
from imgcomp.training.mixture.restorer import RestorerNetwork
from imgcomp.training.mixture.trainable import TrainableMixture
from imgcomp.training.mixture.weight_scales import to_floats


@pytest.fixture
def recording(sample, random):
    tasks = draw_tasks([new_picture(sample("chelsea")[100:188, 150:238])], 600, rotated, random)
    return record(builtin_model(), tasks, TRAINING_EFFORT, 1)


def stripes(count, random):
    """Pictures unlike any photograph: one fine pattern, at several strengths."""
    y, x = np.mgrid[:24, :24]
    pattern = np.sin(x * x / 9 + y) * np.cos(y * y / 11)
    gains = random.uniform(20, 110, (count, 1, 1))
    return list((128 + gains * pattern + random.normal(0, 1, (count, 24, 24))).astype(np.uint8))


def assert_gradients_match(trainer, loss, names, tolerance):
    """Along each array's own gradient, where float32 noise matters least."""
    loss()
    gradients = {name: trainer.gradients[name].copy() for name in names}
    for name, gradient in gradients.items():
        length, losses = np.linalg.norm(gradient), []
        for nudge in (2e-3, -4e-3, 2e-3):
            trainer.weights[name] += nudge * gradient / length
            losses.append(loss())
        assert (losses[0] - losses[1]) / 4e-3 == pytest.approx(length, rel=tolerance), name


def test_the_context_networks_gradients_match_finite_differences(recording):
    arrays = to_floats(builtin_model().arrays)["lead"]
    network, counts = ContextNetwork(arrays, TRANSITIONS), np.zeros((2, TABLES, TOKENS), np.float32)
    # Gentle tables, so that no slope is clipped.
    costs = np.abs(np.arange(TABLES)[:, None] - 20 - np.arange(TOKENS)) * np.ones((2, 1, 1)) / 9

    def loss():
        return sum(network.find_gradients(recording.blocks[0], costs.astype(np.float32), counts))

    names = [name for name in network._main.weights if name != "shared_couplings"]
    assert_gradients_match(network._main, loss, [*names, "shared_couplings"], 0.05)


def test_the_restorers_gradients_match_finite_differences(recording, random):
    arrays = to_floats(builtin_model().arrays)["lead_restorer"]
    arrays["gates"], arrays["gate_biases"] = arrays["gates"] * 0.01, arrays["gate_biases"] * 0 + 0.5
    network = RestorerNetwork(arrays)
    batch = network._gather(recording.examples[0], 4, random)
    names = "analysis", "gates", "gate_biases", "synthesis"
    assert_gradients_match(
        network._parameters, lambda: network.find_gradients(batch) / 2, names, 0.05
    )


def test_floats_and_integers_convert_without_drift():
    arrays = builtin_model().arrays
    again = TrainableMixture(to_floats(arrays)).model().arrays
    for name in (name for name in arrays if not name.endswith(("_odds", "traits"))):
        assert np.array_equal(again[name], arrays[name]), name


def blocks_of(inputs, recording):
    """All of the first class, at a step of one plane unit."""
    rows = np.zeros(len(inputs), int)
    blocks = recording.blocks[0].pick(rows)
    return blocks._replace(inputs=inputs.astype(np.int16), classes=rows, steps=rows + 16)


def test_polishing_finds_sparse_axes_among_those_of_equal_variance(recording, random):
    start = plain_classes(1)
    axes = start.bases[0].copy()
    axes[3:5] = [[0.8, 0.6], [-0.6, 0.8]] @ axes[3:5]
    samples = (random.laplace(0, 2, (4000, 64)) ** 3 / 8).clip(-900, 900) @ axes
    blocks = blocks_of(np.hstack([random.normal(0, 9, (4000, 52)), samples]).round(), recording)
    for _ in range(15):
        start = refit(start, blocks, 4000, polishes=True)
    assert np.allclose(start.bases[0] @ start.bases[0].T, np.eye(64), atol=1e-3)
    assert np.abs(start.bases[0] @ axes.T).max(axis=1).min() > 0.98


def test_a_compact_class_keeps_only_the_border_samples_that_it_needs(recording, random):
    start, border = plain_classes(2), random.normal(0, 30, (3000, 2)).repeat(26, axis=1).round()
    fitted = Classes(start.predictors.copy(), start.bases.copy())
    fitted.predictors[0], fitted.bases[0] = 1 / 26, np.linalg.qr(random.normal(size=(64, 64)))[0]
    samples = border @ fitted.predictors[0] + random.normal(0, 2, (3000, 64))
    compact = compacted(fitted, start, blocks_of(np.hstack([border, samples]), recording))
    assert np.count_nonzero(compact.predictors[0].any(axis=1)) <= 4
    assert np.allclose(border @ compact.predictors[0], border @ fitted.predictors[0], atol=0.5)
    assert np.abs(compact.bases[0] @ compact.bases[0].T - np.eye(64)).max() < 0.08
    assert np.array_equal(compact.bases[1], start.bases[1])


@pytest.mark.parametrize("size", RUNGS)
def test_the_recipes_make_models_of_the_shapes_that_ship(size, sample, psnr, monkeypatch):
    monkeypatch.setattr("imgcomp.training.mixture.ladder.BLOCKS_PER_ROUND", 400)
    pixels, rung = sample("coffee")[100:228, 150:278], RUNGS[size]
    rounds = max(abs(rung.classes - int(builtin_model(FIRST_MIXTURE).arrays["classes"])) // 32, 1)
    model = train_rung([pixels], rung._replace(rounds=rounds), 0, 1, lambda done: None)
    made, shipped = (
        {name: array.shape for name, array in own.arrays.items()}
        for own in (model, builtin_model(MIXTURES[size]))
    )
    assert made == shipped
    assert psnr(pixels, imgcomp.decode(imgcomp.encode(pixels, model), model)) > 38


def test_training_gains_on_a_collection_and_says_how_much(random, psnr, sample):
    pictures = stripes(420, random)
    model = imgcomp.train(pictures[:400], epochs=6)
    sizes = [sum(len(imgcomp.encode(p, m, psnr=40)) for p in pictures[400:]) for m in (model, None)]
    assert sizes[0] < 0.6 * sizes[1]
    assert model.notes["gain"] > 0.3 and "repaid after about" in model.notes["summary"][1]
    assert len(model.to_bytes()) < len(builtin_model().to_embedded_bytes()) / 8
    colour = sample("coffee")[:99, :99]
    assert psnr(colour, imgcomp.decode(imgcomp.encode(colour, model), model)) > 36


def test_training_is_repeatable_on_any_threads(random):
    pictures = stripes(60, random)
    first, again = (imgcomp.train(pictures, epochs=2, threads=threads) for threads in (1, 3))
    assert first.id == again.id != builtin_model().id


def test_training_that_does_not_help_returns_the_built_in_model(sample, tmp_path):
    model = imgcomp.train([sample("coffee")[:96, :96], sample("chelsea")[:96, :96]], epochs=2)
    assert model.id == builtin_model().id and "built-in" in model.notes["summary"][0]
    model.save(path := tmp_path / "model.imgm")
    assert path.stat().st_size < 4000
    pixels, loaded = sample("coffee")[:50, :50], imgcomp.load_model(path)
    for copy in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert (copy.id, copy.notes) == (model.id, model.notes)
        assert imgcomp.encode(pixels, copy) == imgcomp.encode(pixels, quality=70)


def test_training_from_scratch_makes_a_codec_that_beats_one_basis(sample, trained):
    model = train_from_scratch(
        [sample("astronaut")],
        classes=8,
        rounds=10,
        blocks_per_round=12_000,
        seed=0,
        threads=2,
        progress=lambda done: None,
    )
    pixels = sample("coffee")[100:356, 150:406]
    assert len(imgcomp.encode(pixels, model, psnr=35)) < len(
        imgcomp.encode(pixels, trained("pca"), psnr=35)
    )
