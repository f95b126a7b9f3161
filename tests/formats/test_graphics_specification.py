"""docs/format-graphics.md: frozen files keep their samples, and the page suffices."""

import golden
import numpy as np
import pytest
from graphic_pictures import SPECIMENS, digest, mask, scan, screenshot
from reference import container, graphics

import imgcomp
from imgcomp.coders.graphics.picture import decode_graphics, encode_graphics
from imgcomp.coders.graphics.state import Profile
from imgcomp.coders.graphics.weights import builtin_weights, network_arrays

FROZEN = golden.Folder("graphics")


@pytest.fixture(scope="module")
def plain_models():
    return [container.read_model((FROZEN.path / "dictionary.imgm").read_bytes())]


@pytest.mark.parametrize("name", SPECIMENS)
def test_both_decoders_give_a_golden_file_its_samples(name, plain_models):
    data, met = FROZEN[name], set()
    decoded = imgcomp.decode(data, imgcomp.load_model(FROZEN.path / "dictionary.imgm"))
    assert digest(decoded) == FROZEN.hash_of(name)
    assert digest(container.decode(data, plain_models, met)) == digest(decoded)
    assert SPECIMENS[name][2] <= met


@pytest.mark.parametrize("profile", Profile)
def test_the_decoders_agree_under_wild_weights_with_holes_and_pages(profile):
    random, make = np.random.default_rng(profile), (scan, mask, screenshot)[profile]
    samples = np.stack([make(seed)[:14, :30] for seed in (0, 1)])
    holes = np.broadcast_to(random.random((2, 14, 30, 1)) < 0.1, samples.shape)
    arrays = network_arrays(profile, builtin_weights()[profile])
    for name, array in arrays.items():
        if array.dtype != np.int8:
            limits = np.iinfo(array.dtype)
            arrays[name] = random.integers(limits.min, limits.max, array.shape, array.dtype)
    model = imgcomp.Model("graphics", "exact", arrays)
    data = encode_graphics(samples, holes, profile, 15, 2, model, 1 << 20, 1).data
    decode_graphics(data, decoded := np.empty_like(samples), holes, model, 1)
    wide = {name: array.astype(np.int64) for name, array in arrays.items()}
    own = container.Model(b"", "exact", wide, {})
    plain = graphics.decode(data, samples.shape, samples.dtype, holes, own, set())
    np.testing.assert_array_equal(plain, decoded)
    np.testing.assert_array_equal(decoded[~holes], samples[~holes])
