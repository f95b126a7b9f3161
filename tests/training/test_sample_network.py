import numpy as np
import pytest

import imgcomp
from imgcomp.coders.exact import ExactCoder
from imgcomp.coders.samples import builtin_network
from imgcomp.coders.samples.network.weights import summarise
from imgcomp.errors import DamagedFileError, DamagedModelError
from imgcomp.formats.model import Model, read_model
from imgcomp.training.samples import learn_sample_network


def badges(random, count, side=24):
    """Noisy copies of one busy pattern, which only their positions can predict."""
    rows, columns = np.random.default_rng(1).integers(0, 2, (2, side))
    pattern = 80 + 40 * rows[:, None] * columns
    noise = random.normal(0, 1.5, (count, 1, side, side, 1))
    return np.uint8(pattern[:, :, None] + noise)


def learned(runs, bound=0, threads=1):
    return Model("samples", "exact", learn_sample_network(iter(runs), bound, 0, threads, None))


@pytest.fixture(scope="module")
def model():
    return learned(badges(np.random.default_rng(0), 120))


def coded(samples, model, bound=0, effort=3):
    """The size, and whether it needs the model, after checking what it decodes to."""
    coder, decoded = ExactCoder(model, effort), np.empty_like(samples)
    data = coder.encode(samples, bound, 1)
    ExactCoder(model if coder.has_used_model else None).decode(data, decoded, bound, 1)
    assert np.abs(decoded.astype(int) - samples).max() <= bound
    return len(data), coder.has_used_model


def test_aligned_pictures_gain_from_their_positions(model, random):
    (badge,) = badges(random, 1)
    size, is_used = coded(badge, model)
    assert is_used
    assert size < 0.8 * coded(badge, None, effort=5)[0]
    assert summarise(model).aligned_size == (24, 24)
    assert summarise(model).roles == ("lead",)
    assert model.file_size < 200_000


def test_a_saved_model_decodes_what_the_library_encoded(model, random):
    badge = badges(random, 1)[0, 0, :, :, 0]
    data = imgcomp.encode(badge, model)
    assert len(data) < len(imgcomp.encode(badge))
    assert np.array_equal(imgcomp.decode(data, read_model(model.to_bytes())), badge)


@pytest.mark.parametrize("shape", [(1, 30, 50, 3), (3, 9, 24, 1), (1, 600, 500, 1)])
@pytest.mark.parametrize("effort", [3, 5])
def test_other_pictures_are_never_larger_for_it(model, sample, shape, effort):
    samples = np.resize(sample("chelsea"), shape)
    assert coded(samples, model, 1, effort)[0] <= coded(samples, None, 1, effort)[0]


def test_it_is_not_named_where_it_does_not_gain(model, random):
    assert not coded(random.integers(0, 256, (1, 24, 24, 1), np.uint8), model)[1]


def test_colour_under_a_bound_gains_and_threads_change_nothing(sample):
    photo = sample("chelsea")[None]
    runs = [photo[:, top : top + 40, :100] for top in range(0, 200, 40)]
    model = learned(runs, 2)
    assert learned(runs, 2, threads=2).id == model.id
    assert summarise(model)[::2] == (("lead", "follower"), None)
    assert coded(photo[:, 200:], model, 2)[0] < 0.97 * coded(photo[:, 200:], None, 2)[0]


def test_nothing_is_learned_from_noise_or_from_too_little(random):
    noise = random.integers(0, 256, (12, 1, 20, 20, 1), np.uint8)
    for runs in (noise, noise[:1], [], np.zeros((5, 1, 1, 1, 1), bool)):
        assert learn_sample_network(runs, 0, 0, 1, None) == {}


def test_a_stream_without_its_model_is_refused(model, random):
    (badge,) = badges(random, 1)
    with pytest.raises(DamagedFileError):
        ExactCoder().decode(ExactCoder(model).encode(badge, 0, 1), badge, 0, 1)


@pytest.mark.parametrize("name", sorted(builtin_network(5).arrays))
def test_crafted_shapes_are_refused(name):
    arrays = dict(builtin_network(5).arrays)
    arrays[name] = arrays[name][..., 1:] if arrays[name].ndim else np.array(5, np.int32)
    with pytest.raises(DamagedModelError):
        summarise(Model("samples", "exact", arrays))
