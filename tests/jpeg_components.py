"""Components and models, ordinary and extreme, for the tests of the coder of coefficients."""

import io
from pathlib import Path

import numpy as np
from jpeg_files import saved, taken_apart
from PIL import Image

from imgcomp.coders.jpeg.coefficients import decode_coefficients
from imgcomp.coders.jpeg.components import Component
from imgcomp.coders.jpeg.weights import ROLES, array_shapes
from imgcomp.formats.model import Model

SAMPLES = Path(__file__).parents[1] / "sample_images"


def photo(name, height=256, width=256):
    return np.asarray(Image.open(SAMPLES / f"{name}.png").convert("RGB"))[:height, :width]


def saved_twice(pixels, first=50, second=92):
    earlier = Image.open(io.BytesIO(saved(pixels, quality=first, subsampling=0)))
    return saved(np.asarray(earlier), quality=second, subsampling=0)


def components_of(file):
    return taken_apart(file)[1].components()


def random_model(random):
    """Valid, with weights that may make every sum wrap or saturate."""
    arrays = {
        "jpeg_tables": random.integers(0, random.choice([2, 256]), (64, 4, 16, 32), np.uint8),
        "jpeg_stop_slots": random.integers(1, 32768, 128, np.int16),
    }
    for role in ROLES[: random.choice([1, 2, 2])]:
        mixers = random.integers(3)
        arrays[f"jpeg_{role}_mixer_numbers"] = random.integers(-1, mixers, 15, np.int8)
        for name, shape in array_shapes(role, 32, mixers).items():
            most = random.choice([300, 3000, 32768])
            arrays[f"jpeg_{role}_{name}"] = random.integers(-most, most, shape, np.int16)
    return Model("jpeg", "exact", arrays)


def random_components(random, most=(12, 20)):
    """Any sampling, any tables, and values from sparse to the whole range of int16."""
    rows, columns = random.integers(1, most)
    components = []
    for _ in range(random.integers(1, 5)):
        down, across = random.integers(1, 5, 2).tolist()
        shape = rows * down, columns * across, 64
        values = random.laplace(0, 10 ** random.uniform(-1, 5), shape)
        values *= random.random(shape) < random.choice([0, 0.05, 1, 1])
        steps = random.integers(0, random.choice([2, 20, 65536]), 64).astype(np.uint16)
        if random.random() < 0.3:  # as if quantised twice
            values = np.rint(values / 7) * 7 + (random.random(shape) < 0.02)
        values = values.clip(-32768, 32767)
        components.append(Component(values.astype(np.int16), steps, (down, across)))
    return components


def decoded(data, components, model=None, threads=1):
    blank = [c._replace(coefficients=np.full_like(c.coefficients, 7)) for c in components]
    decode_coefficients(data, blank, model, threads)
    return blank


def assert_same(found, components):
    for one, other in zip(found, components, strict=True):
        np.testing.assert_array_equal(one.coefficients, other.coefficients)
