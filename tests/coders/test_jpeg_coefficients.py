"""As a script, with PYTHONPATH=tests and a number of seconds, this tries more damaged data."""

import sys
import time
from contextlib import suppress

import numpy as np
import pytest
from jpeg_components import (
    assert_same,
    components_of,
    decoded,
    photo,
    random_components,
    random_model,
    saved_twice,
)
from jpeg_files import saved

from imgcomp.coders.jpeg import coefficients as coder
from imgcomp.coders.jpeg.coefficients import encode_coefficients
from imgcomp.coders.jpeg.component_planes import limited_steps
from imgcomp.coders.jpeg.lattice_search import find_earlier_steps
from imgcomp.errors import (
    DamagedFileError,
    DamagedModelError,
    MissingModelError,
    NewerFormatError,
)
from imgcomp.formats.model import Model, builtin_path


def earlier_steps(component):
    return find_earlier_steps(component.coefficients, limited_steps(component.quantisation))


@pytest.mark.parametrize("seed", range(30))
def test_any_coefficients_come_back(seed):
    random = np.random.default_rng(seed)
    components, model = random_components(random), random_model(random) if seed % 2 else None
    data = encode_coefficients(components, model, 1 + seed % 5, 1)
    assert_same(decoded(data, components, model), components)


@pytest.mark.parametrize(("effort", "share"), [(1, 0.728), (3, 0.691), (5, 0.644)])
def test_a_photograph_shrinks_as_much_as_it_did(effort, share):
    file = saved(photo("coffee", 400, 600), quality=85)
    size = len(encode_coefficients(components_of(file), None, effort, 1))
    assert size / len(file) == pytest.approx(share, abs=0.002)


def test_the_built_in_networks_take_under_a_megabyte():
    assert sum(builtin_path(id).stat().st_size for id in coder.BUILTIN_NETWORKS.values()) < 10**6


def test_stripes_do_not_depend_on_the_threads(monkeypatch):
    components = components_of(saved(photo("coffee", 400)))
    whole = encode_coefficients(components, None, 3, 1)
    monkeypatch.setattr(coder, "_STRIPE_BLOCKS", 800)
    data = encode_coefficients(components, None, 3, 1)
    assert len(whole) < len(data) < 1.05 * len(whole)
    assert data == encode_coefficients(components, None, 3, 4)
    assert_same(decoded(data, components, threads=3), components)


def test_a_picture_that_was_saved_again_costs_little_more_than_at_first():
    pixels = photo("chelsea")
    first = components_of(saved(pixels, quality=50, subsampling=0))
    again = components_of(saved_twice(pixels))
    assert earlier_steps(again[0])[:15].tolist() == first[0].quantisation[:15].tolist()
    before, after = (encode_coefficients(parts, None, 3, 1) for parts in (first, again))
    assert len(after) < 1.2 * len(before)
    assert_same(decoded(after, again), again)


@pytest.mark.parametrize("quality", [40, 75, 100])
def test_neither_a_photograph_nor_a_flat_background_passes_for_saved_again(quality):
    pixels = photo("astronaut", 512, 512).copy()
    pixels[:, 200:] = 255
    assert all(earlier_steps(c) is None for c in components_of(saved(pixels, quality=quality)))


def test_a_stream_names_its_network():
    components, model = components_of(saved()), coder.default_model()
    builtin, own = (encode_coefficients(components, given, 3, 1) for given in (None, model))
    assert (own[0], own[1:]) == (0, builtin[1:])
    assert_same(decoded(own, components, model), components)
    with pytest.raises(MissingModelError):
        decoded(own, components)
    with pytest.raises(NewerFormatError, match="upgrade"):
        decoded(b"\xff" + own[1:], components)


def test_a_model_never_makes_the_highest_effort_worse(random):
    components = components_of(saved())
    with_model = encode_coefficients(components, random_model(random), 5, 1)
    assert with_model == encode_coefficients(components, None, 5, 1)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("jpeg_stop_slots", lambda array: array * 0),
        ("jpeg_tables", lambda array: array[1:]),
        ("jpeg_lead_mixer_numbers", lambda array: array + 9),
        ("jpeg_lead_mixers", lambda array: array[:, :32, :16]),
        ("jpeg_follower_filters", lambda array: array[:48]),
    ],
)
def test_a_model_of_wrong_shapes_is_refused(name, change):
    arrays = coder.default_model().arrays
    model = Model("jpeg", "exact", {**arrays, name: change(arrays[name])})
    with pytest.raises(DamagedModelError, match=name):
        encode_coefficients(components_of(saved()), model, 3, 1)


@pytest.mark.parametrize("length", [0, 1, 2, 20, 26, 102, -4])
def test_a_stream_that_is_cut_short_is_refused(length):
    components = components_of(saved())
    with pytest.raises(DamagedFileError):
        decoded(encode_coefficients(components, None, 3, 1)[:length], components)


def count_refusals(random, tries):
    """Decode damaged forms of one stream. Any other failure than a refusal escapes."""
    components = random_components(random, (30, 30) if random.random() < 0.1 else (6, 8))
    model = random_model(random) if random.random() < 0.5 else None
    data = encode_coefficients(components, model, int(random.integers(1, 6)), 1)
    assert_same(decoded(data, components, model), components)
    accepted = 0
    for _ in range(tries):
        words = random.integers(6, max(len(data) // 4, 7)) if random.random() < 0.3 else len(data)
        damaged = np.frombuffer(data[: 2 + 4 * words], np.uint8).copy()
        places = random.integers(1, len(damaged), random.choice([1, 3, 5000]))
        damaged[places] = random.choice([0, 255, random.integers(256)])
        damaged[1] = random.choice([damaged[1], random.integers(16)])
        with suppress(DamagedFileError):
            decoded(damaged.tobytes(), components, model)
            accepted += 1
    return tries - accepted


def test_a_stream_of_zeros_is_refused_within_its_spare_words():
    """Each of its symbols takes a word. With bounds checks, this shows that there are enough."""
    components = components_of(saved(photo("grass", 512, 512), "CMYK"))
    with pytest.raises(DamagedFileError):
        decoded(bytes([2, 15]) + bytes(24), components)


def test_damaged_data_is_mostly_refused_and_does_no_harm(random):
    assert sum(count_refusals(random, 10) for _ in range(10)) > 70


if __name__ == "__main__":
    end, seed = time.monotonic() + float(sys.argv[1]), 0
    while time.monotonic() < end:
        count_refusals(np.random.default_rng(seed := seed + 1), 20)
    print(f"{20 * seed} damaged streams did no harm")
