import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from imgcomp.coders.jpeg import coefficients as coder
from imgcomp.coders.jpeg.bitstream import find_stream, read_stream
from imgcomp.coders.jpeg.coefficients import decode_coefficients, encode_coefficients
from imgcomp.coders.jpeg.components import Component
from imgcomp.errors import DamagedFileError, MissingModelError, NewerFormatError

SAMPLES = Path(__file__).parents[2] / "sample_images"


def saved(name, side=256, **options):
    file = io.BytesIO()
    Image.open(SAMPLES / f"{name}.png").crop((0, 0, side, side)).save(file, "JPEG", **options)
    return file.getvalue()


def components_of(file):
    view = memoryview(file)
    return read_stream(view, find_stream(view, 0), 10**9, 1)[0].components()


def random_components(random):
    """Any sampling, any tables, and values from sparse to the whole range of int16."""
    rows, columns = random.integers(1, [12, 20])
    components = []
    for _ in range(random.integers(1, 5)):
        down, across = random.integers(1, 5, 2).tolist()
        shape = rows * down, columns * across, 64
        values = random.laplace(0, 10 ** random.uniform(-1, 5), shape).clip(-32768, 32767)
        values *= random.random(shape) < random.choice([0, 0.05, 1, 1])
        steps = random.integers(0, random.choice([2, 20, 65536]), 64).astype(np.uint16)
        components.append(Component(values.astype(np.int16), steps, (down, across)))
    return components


def decoded(data, components, model=None, threads=1):
    blank = [c._replace(coefficients=np.full_like(c.coefficients, 7)) for c in components]
    decode_coefficients(data, blank, model, threads)
    return blank


def assert_same(found, components):
    for one, other in zip(found, components, strict=True):
        np.testing.assert_array_equal(one.coefficients, other.coefficients)


@pytest.mark.parametrize("seed", range(30))
def test_any_coefficients_come_back(seed):
    components = random_components(np.random.default_rng(seed))
    data = encode_coefficients(components, None, 1 + seed % 3, 1)
    assert_same(decoded(data, components), components)


def test_stripes_do_not_depend_on_the_threads(monkeypatch):
    components = components_of(saved("coffee"))
    whole = encode_coefficients(components, None, 3, 1)
    monkeypatch.setattr(coder, "_STRIPE_BLOCKS", 300)
    data = encode_coefficients(components, None, 3, 1)
    assert len(whole) < len(data) < 1.1 * len(whole)
    assert data == encode_coefficients(components, None, 3, 4)
    assert_same(decoded(data, components, threads=3), components)


def test_a_stream_names_its_network():
    components, model = components_of(saved("camera", 64)), coder.default_model()
    builtin, own = (encode_coefficients(components, given, 3, 1) for given in (None, model))
    assert (own[0], own[1:]) == (0, builtin[1:])
    assert_same(decoded(own, components, model), components)
    with pytest.raises(MissingModelError):
        decoded(own, components)
    with pytest.raises(NewerFormatError, match="upgrade"):
        decoded(b"\xff" + own[1:], components)


@pytest.mark.parametrize("length", [0, 1, 20, 25, 101, -4])
def test_a_stream_that_is_cut_short_is_refused(length):
    components = components_of(saved("chelsea", 64))
    with pytest.raises(DamagedFileError):
        decoded(encode_coefficients(components, None, 3, 1)[:length], components)
