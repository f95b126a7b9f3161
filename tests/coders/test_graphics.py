"""The coder of graphics, and the choice of it. Given seconds, this fuzzes as a script."""

import contextlib
import io
import sys
import time

import numpy as np
import pytest
from graphic_pictures import mask, photograph, scan, screenshot, screenshot_with_photograph
from PIL import Image

import imgcomp
from imgcomp.coders.exact import ExactCoder
from imgcomp.coders.exact.methods import Method
from imgcomp.coders.graphics.picture import decode_graphics, encode_graphics
from imgcomp.coders.graphics.state import BUCKET, Profile
from imgcomp.coders.graphics.survey import BLOCK, MANY_COLOURS, find_photos, survey
from imgcomp.coders.graphics.weights import ENTRIES, VALUES, builtin_weights, network_arrays
from imgcomp.coders.samples import encode_samples
from imgcomp.errors import DamagedFileError, DamagedModelError, NewerFormatError

TYPES = ["?", "u1", "i1", "u2", "i2", "u4", "i4"]


def round_trip(samples, bound=0, holes=None, **settings):
    before, data = samples.copy(), ExactCoder(**settings).encode(samples, bound, 2, holes)
    ExactCoder(settings.get("model")).decode(data, out := np.empty_like(samples), bound, 2, holes)
    errors = np.abs(out.astype(np.int64) - samples)
    assert (errors if holes is None else errors[~holes]).max(initial=0) <= bound
    np.testing.assert_array_equal(samples, before)
    return data


def random_graphics(random, colours):
    """Blocks of any type, in any shape, with specks."""
    shape = [random.choice(sides) for sides in ([1, 1, 3], [1, 2, 9, 23], [1, 7, 8, 33])]
    dtype, zoom = np.dtype(random.choice(TYPES)), random.integers(1, 12)
    palette = random.integers(-(2**31), 2**31, (colours, random.choice([1, 1, 2, 3, 4, 5])))
    numbers = random.integers(colours, size=shape).repeat(zoom, 1).repeat(zoom, 2)
    numbers = numbers[:, : shape[1], : shape[2]] * (random.random(shape) > 0.02)
    return (palette % 2 if dtype.kind == "b" else palette).astype(dtype)[numbers]


@pytest.mark.parametrize("profile", Profile)
def test_any_type_and_shape_comes_back_under_every_profile(profile):
    random = np.random.default_rng(profile)
    for _ in range(150):
        samples = random_graphics(
            random, 2 if profile == Profile.BILEVEL else random.choice([3, 400])
        )
        holes = random.random(samples.shape) < random.choice([0.1, 0.9, 1])
        holes = holes if random.random() < 0.4 else None
        coded = encode_graphics(samples, holes, profile, 15, random.integers(4), None, 1 << 20, 1)
        decode_graphics(coded.data, out := np.empty_like(samples), holes, None, 1)
        kept = ... if holes is None else ~holes
        np.testing.assert_array_equal(out[kept], samples[kept])


def test_the_chosen_way_brings_back_any_layout_in_memory():
    random = np.random.default_rng(0)
    for _ in range(100):
        samples = random_graphics(random, random.choice([1, 2, 3, 400]))
        samples = random.choice([np.asfortranarray, np.flip, np.asarray])(samples)
        samples.flags.writeable = bool(random.integers(2))
        round_trip(samples, effort=int(random.integers(1, 4)))


def test_a_long_row_is_cut_into_tiles():
    samples = (np.arange(20_000) // 700 % 5).astype(np.uint8).reshape(1, 1, -1, 1)
    assert round_trip(samples)[0] == Method.GRAPHICS


def test_the_survey_counts_what_numpy_does():
    random = np.random.default_rng(1)
    for _ in range(100):
        samples = random_graphics(random, random.choice([1, 2, 3, 400]))[..., :1]
        seen = survey(samples)
        assert seen.colours == min(len(np.unique(samples)), MANY_COLOURS)
        assert (
            seen.changes
            == seen.blocks.changes.sum()
            == np.count_nonzero(samples[:, :, 1:] != samples[:, :, :-1])
        )


@pytest.mark.parametrize(
    ("page", "effort", "method", "most_bytes"),
    [
        (np.zeros((900, 900, 3), np.uint8), 3, Method.GRAPHICS, 5),
        (mask(0, 200, 300), 1, Method.GRAPHICS, 210),
        (mask(0, 200, 300), 3, Method.GRAPHICS, 185),
        (scan(), 3, Method.GRAPHICS, 190),
        (screenshot(0, 200, 300), 3, Method.GRAPHICS, 2500),
        (screenshot(0, 200, 300), 1, Method.WEBP, 6900),
        (screenshot(0, 64, 64), 3, Method.WEBP, 620),  # an icon that would be slow to read
        (screenshot(0, 64, 64), 4, Method.GRAPHICS, 480),
        (photograph(), 3, Method.SAMPLES, 32000),
        (np.pad(photograph(), ((40, 40), (40, 40), (0, 0))), 3, Method.SAMPLES, 34000),
    ],
)
def test_each_kind_of_picture_gets_its_coder_and_keeps_its_size(page, effort, method, most_bytes):
    data = round_trip(page[None], effort=effort)
    assert (data[0], len(data) <= most_bytes) == (method, True)


@pytest.mark.parametrize("bound", [0, 3])
def test_a_screenshot_with_a_photograph_gets_both_coders(bound):
    samples = screenshot_with_photograph()[None]
    photos = find_photos(survey(samples)).repeat(BLOCK, 0).repeat(BLOCK, 1)
    assert photos[32:144, 64:176].all() and not photos[:, :48].any()
    holes = np.random.default_rng(0).random(samples.shape) < 0.01
    assert round_trip(samples, bound, holes)[0] == Method.MIXED
    data = round_trip(samples, bound)
    assert data[0] == Method.MIXED
    assert len(data) < 0.95 * len(encode_samples(samples, None, bound, 3, 1))


@pytest.mark.parametrize("effort", [1, 3, 5])
@pytest.mark.parametrize("channels", [1, 3, 5])
def test_nearly_flat_samples_come_back_whichever_coder_wins(channels, effort, random):
    round_trip(random.integers(60, 69, (1, 3, 65, channels), np.uint32), 200, effort=effort)


def test_levels_that_lie_within_the_bound_become_one():
    assert len(round_trip(mask(0, 200, 300)[None], 3)) <= 5 < len(round_trip(mask()[None], 2))


def test_a_slanting_ramp_is_no_larger_than_its_webp():
    y, x = np.indices((300, 400))
    ramp = np.dstack([x // 4, y // 3, (x + y) // 6]).astype(np.uint8)[None]
    assert len(round_trip(ramp)) <= len(round_trip(ramp, effort=1))


def test_holes_cost_nothing():
    samples = mask(0, 200, 300)[None]
    holes = np.broadcast_to(np.arange(300)[:, None] >= 150, samples.shape)
    noisy = np.where(
        holes, np.random.default_rng(0).integers(6, size=samples.shape, dtype="u1"), samples
    )
    assert len(round_trip(noisy, 0, holes)) < 1.2 * len(round_trip(samples[:, :, :150]))


def test_a_page_costs_little_after_one_like_it():
    page = screenshot(0, 100, 200)
    assert len(round_trip(np.stack([page] * 4))) < 1.25 * len(round_trip(page[None]))


@pytest.mark.parametrize("bound", [0, 1, 40])
@pytest.mark.parametrize("levels", [2, 4, 16])
def test_noise_in_few_levels_goes_to_the_smaller_coder(levels, bound):
    grey = photograph(0, 200, 200)[None, :, :, :1] / 256 * (levels - 1)
    samples = (grey + np.random.default_rng(0).random(grey.shape)).astype(np.uint8)
    as_graphics = encode_graphics(samples, None, Profile.LABELS, 17, 1, None, 1 << 20, 1).data
    least = min(len(as_graphics), len(encode_samples(samples, None, bound, 3, 1)))
    assert len(round_trip(samples, bound)) <= 1.02 * least + 1


def test_pillows_bools_are_taken_as_bools():
    samples = np.asarray(Image.fromarray(scan()[:, :, 0]))
    assert imgcomp.encode(samples) == imgcomp.encode(scan()[:, :, 0])


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP"])
def test_an_animation_comes_back_byte_for_byte(format):
    first, *rest = (Image.fromarray(screenshot(seed)) for seed in range(3))
    first.save(file := io.BytesIO(), format, save_all=True, append_images=rest, lossless=True)
    assert imgcomp.decode_file(imgcomp.encode_file(file.getvalue())) == file.getvalue()


def crafted_model(random):
    arrays = {
        ENTRIES: random.integers(-(2**31), 2**31, (random.choice([0, 1, 5, 3000]), BUCKET), "i4"),
        VALUES: random.integers(-(2**31), 2**31, random.choice([0, 3, 65536]), "i4"),
    }
    for profile, weights in builtin_weights().items():
        for name, array in network_arrays(profile, weights).items():
            noise = np.frombuffer(random.bytes(array.nbytes), array.dtype).reshape(array.shape)
            arrays[name] = noise if random.random() < 0.5 else array
    return imgcomp.Model("graphics", "exact", arrays)


@pytest.mark.parametrize(
    "arrays",
    [
        {ENTRIES: np.zeros((4, 7), "i4"), VALUES: np.zeros(1, "i4")},
        {ENTRIES: np.zeros((4, 8), "i4"), VALUES: np.zeros(65537, "i4")},
        {ENTRIES: np.zeros((4, 8), "i4")},
        {"graphics_labels_tables": np.zeros((5, 22, 255, 32), "i1")},
        {"graphics_labels_tables": np.zeros((5, 22, 256, 32), "i1")},
    ],
)
def test_a_crafted_model_of_the_wrong_shape_is_refused(arrays):
    with pytest.raises(DamagedModelError, match="graphics_"):
        round_trip(mask()[None], model=imgcomp.Model("graphics", "exact", arrays))


def test_damage_is_named():
    data, out = round_trip(mask()[None]), np.empty_like(mask()[None])
    for changed, error, message in [
        (data + b"\0", DamagedFileError, "does not match"),
        (data[:1] + bytes([data[1] | 32]) + data[2:], DamagedFileError, "no model"),
        (data[:1] + b"\xc0" + data[2:], NewerFormatError, "upgrade"),
    ]:
        with pytest.raises(error, match=message):
            ExactCoder().decode(changed, out, 0, 1)


def fuzz(seed, rounds):
    """Mutated streams, read as any shape under any model, either decode or are refused."""
    random = np.random.default_rng(seed)
    model, refused = crafted_model(random), 0
    mixed = screenshot_with_photograph()[None]
    for index in range(rounds):
        samples = random_graphics(random, random.choice([2, 3, 400])) if index % 50 else mixed
        data = bytearray(round_trip(samples, effort=int(random.integers(1, 4)), model=model))
        for attempt in range(8):
            data[random.integers(len(data))] = random.integers(256)
            if attempt % 2:
                data = bytearray([Method.GRAPHICS, random.integers(192)]) + random.bytes(400)
            like = samples if attempt < 4 else random_graphics(random, 2)
            holes = random.random(like.shape) < 0.2 if attempt == 3 else None
            refused += 1
            with contextlib.suppress(DamagedFileError, NewerFormatError):
                ExactCoder(model).decode(bytes(data), np.empty_like(like), 0, 1, holes)
                refused -= 1
    return refused


def test_mutated_streams_and_crafted_models_are_safe():
    assert fuzz(0, 60) > 200


if __name__ == "__main__":
    deadline, seed = time.monotonic() + float(sys.argv[1]), 0
    while time.monotonic() < deadline:
        fuzz(seed := seed + 1, 100)
    print(f"{800 * seed} streams")
