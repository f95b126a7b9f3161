import json

import numpy as np
import pytest

import imgcomp
from imgcomp.options import BLOCK_METHODS, VARIANTS
from imgcomp.training.block.network import read_network, sample_blocks


@pytest.fixture
def photo(sample):
    return sample("camera")[64:256, 160:352]


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_encodes(variant, photo, psnr):
    model = imgcomp.train([photo], method="autoencoder", variant=variant, components=24)
    assert model.notes["variant"] == variant
    assert psnr(photo, imgcomp.decode(imgcomp.encode(photo, model, psnr=30), model)) >= 30
    blocks = 16.0 * photo.reshape(24, 8, 24, 8).swapaxes(1, 2).reshape(-1, 64)
    blocks -= blocks.mean(axis=1, keepdims=True)
    assert (read_network(model).reconstruct(blocks) - blocks).var() < 0.1 * blocks.var()
    if variant == "variational":
        drawn = sample_blocks(model, 500, 0)
        assert drawn.shape == (500, 8, 8) and 0.5 < 16 * drawn.std() / blocks.std() < 2
    else:
        with pytest.raises(imgcomp.OptionError):
            sample_blocks(model, 1, 0)


@pytest.mark.parametrize("method", ["kmeans", "som"])
def test_auto_finds_how_many_patterns_there_are(method, random):
    patterns = random.integers(20, 236, (12, 8, 8))
    tiled = patterns[random.integers(12, size=(24, 24))].swapaxes(1, 2).reshape(192, 192)
    image = (tiled + random.integers(-3, 4, tiled.shape)).astype(np.uint8)
    model = imgcomp.train([image], method=method, codebook_size="auto")
    assert model.notes["elbow"]["chosen"] == model.arrays["codewords"].shape[1] == 12
    assert [line.split()[0] for line in model.notes["summary"] if "<-" in line] == ["12"]


def test_a_fraction_keeps_that_share(photo):
    notes = imgcomp.train([photo], method="pca", components=0.95).notes
    assert sum(notes["variances"][:-1]) < 0.95 * notes["total_variance"] <= sum(notes["variances"])
    assert notes["total_variance"] == pytest.approx(64 * photo.var(), rel=0.02)


@pytest.mark.parametrize("method", BLOCK_METHODS)
@pytest.mark.parametrize("side", [1, 64])
def test_notes_are_finite_and_complete(method, side, photo):
    is_codebook = method in ("kmeans", "som")
    size = {"codebook_size": "auto"} if is_codebook else {"components": 0.9}
    notes = imgcomp.train([photo[:side, :side]], method=method, **size).notes
    assert json.loads(json.dumps(notes, allow_nan=False)) == notes
    assert method == "pca" or 1 < len(notes["curve"]["values"]) <= 200
    assert len(notes["hits"]) == notes["elbow"]["chosen"] if is_codebook else notes["variances"]
    assert ("lattice" in notes) == (method == "som")
