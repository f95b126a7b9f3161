"""The single kernel for small pictures must give what the general decoder does."""

import numpy as np
import pytest

import imgcomp
from imgcomp.formats.container import Section, read_container, write_container
from imgcomp.pipeline import shortcuts


@pytest.mark.parametrize("seed", range(40))
def test_both_decoders_agree(seed, sample, monkeypatch):
    random = np.random.default_rng(seed)
    height, width = random.choice([1, 7, 8, 9, 28, 64, 95, 96], 2)
    pixels = sample(random.choice(["astronaut", "camera"]))[150:, 180:][:height, :width]
    options = {"quality": int(random.integers(101)), "effort": int(random.integers(1, 4))}
    data = imgcomp.encode(pixels, **options)
    learned, known = imgcomp.decode(data), imgcomp.decode(data)
    monkeypatch.setattr(shortcuts, "is_small", lambda layout: False)
    expected = imgcomp.decode(bytearray(data))
    assert np.array_equal(learned, expected) and np.array_equal(known, expected)
    assert learned.shape == pixels.shape and learned.flags.writeable


def test_a_known_header_is_used_and_excuses_nothing(sample, monkeypatch):
    data = imgcomp.encode(sample("camera")[100:128, 200:228], quality=70)
    expected = imgcomp.decode(data)
    monkeypatch.setattr(shortcuts, "small_page_decoder", None)
    assert np.array_equal(imgcomp.decode(data), expected)
    with pytest.raises(imgcomp.LimitError):
        imgcomp.decode(data, max_pixels=100)
    longer = bytes(read_container(data)[Section.PIXELS]) + b"more"
    with pytest.raises(imgcomp.DamagedFileError):
        imgcomp.decode(write_container({Section.PIXELS: longer}))


@pytest.mark.parametrize("seed", range(30))
def test_exact_thumbnails_are_coded_as_all_others(seed, sample, monkeypatch):
    random = np.random.default_rng(seed)
    height, width = random.choice([1, 5, 16, 17, 28, 63, 64], 2)
    pixels = sample(random.choice(["astronaut", "camera"]))[150:, 180:][:height, :width]
    options = {"max_error": int(random.choice([0, 0, 2])), "effort": int(random.integers(1, 4))}
    data = imgcomp.encode(pixels, **options)
    found = [imgcomp.decode(data), imgcomp.decode(data), imgcomp.decode(bytearray(data))]
    monkeypatch.setattr("imgcomp.coders.samples.tiles.is_thumbnail", lambda *form: False)
    assert imgcomp.encode(pixels, **options) == data
    assert all(np.array_equal(own, imgcomp.decode(bytearray(data))) for own in found)


def test_mutated_thumbnails_decode_alike_by_a_known_header(sample, random):
    def outcome(data):
        try:
            return imgcomp.decode(data).tolist()
        except imgcomp.Error:
            return None

    for pixels in sample("camera")[100:128, 200:228], sample("astronaut")[:64, :64]:
        section = bytes(read_container(imgcomp.encode(pixels))[Section.PIXELS])
        for _ in range(150):
            changed = bytearray(section + random.bytes(int(random.choice([0, 0, 20_000]))))
            changed[random.integers(2, random.choice([8, len(section)]))] = random.integers(256)
            data = write_container({Section.PIXELS: bytes(changed)})
            assert outcome(data) == outcome(data) == outcome(bytearray(data))


def test_a_known_header_does_not_stand_in_for_a_model(sample, trained):
    data = imgcomp.encode(sample("camera")[100:128, 200:228], trained("pca"))
    imgcomp.decode(data, trained("pca"))
    with pytest.raises(imgcomp.MissingModelError):
        imgcomp.decode(data)
