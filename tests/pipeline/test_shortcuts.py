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
