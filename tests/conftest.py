import os
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import imgcomp

SAMPLES = Path(__file__).parents[1] / "sample_images"


@cache
def _sample(name):
    return np.asarray(Image.open(SAMPLES / f"{name}.png"))


@cache
def _trained(method, **options):
    if method == "mixture":
        return None
    if method in ("kmeans", "som"):
        options.setdefault("codebook_size", 32)
    if method == "autoencoder":
        options.setdefault("epochs", 4)
    return imgcomp.train([_sample("astronaut"), _sample("camera")], method=method, **options)


@pytest.fixture(scope="session")
def sample():
    """A photograph of sample_images/, by name."""
    return _sample


@pytest.fixture(scope="session")
def trained():
    """A small model of a block method, trained once; None, for the built-in one, for mixture."""
    return _trained


@pytest.fixture(autouse=bool(os.environ.get("NUMBA_BOUNDSCHECK")))
def no_overrun_is_excused(monkeypatch):
    """A reader may turn any exception into an error of ours, even a failed bounds check."""
    causes = []

    def note_cause(error, *arguments):
        causes.append(str(sys.exception()))
        super(imgcomp.Error, error).__init__(*arguments)

    monkeypatch.setattr(imgcomp.Error, "__init__", note_cause)
    yield
    assert "index is out of bounds" not in causes


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def psnr():
    def psnr(original, decoded, peak=255):
        assert (decoded.shape, decoded.dtype) == (original.shape, original.dtype)
        error = np.mean((original.astype(float) - decoded) ** 2)
        return 10 * np.log10(peak**2 / error) if error else np.inf

    return psnr


@pytest.fixture
def small_tiles(monkeypatch):
    """Pages of over 64×64 are cut into tiles of that size, and any two tiles get an index."""
    monkeypatch.setattr("imgcomp.pipeline.tiling._MOST_WHOLE_PIXELS", 64 * 64)
    monkeypatch.setattr("imgcomp.pipeline.tiling._SIDE", 64)
    monkeypatch.setattr("imgcomp.pipeline.tiling._DRAWN_SIDE", 64)
    monkeypatch.setattr("imgcomp.pipeline.tiling._SIDE_GRAIN", 64)
    monkeypatch.setattr("imgcomp.formats.tiles.MOST_LISTED_BYTES", 0)
