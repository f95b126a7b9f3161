"""Pixels that came from a JPEG file."""

import io

import numpy as np
import pytest
from PIL import Image

import imgcomp
from imgcomp.coders.jpeg.zigzag import ZIGZAG
from imgcomp.coders.jpeg_pixels.frame import SUBSAMPLINGS
from imgcomp.coders.jpeg_pixels.recovery import least_size, recover
from imgcomp.formats.container import Section, read_container, write_container


def saved(pixels, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", optimize=True, **options)
    return Image.open(file), len(file.getvalue())


@pytest.fixture
def photo(sample):
    return sample("chelsea")[40:243, 100:357]


@pytest.mark.parametrize("subsampling", range(3))
def test_the_steps_and_the_subsampling_are_found(photo, subsampling, psnr):
    image, _ = saved(photo, quality=70, subsampling=subsampling)
    frame = recover(pixels := np.asarray(image))
    assert frame.components[0].sampling == SUBSAMPLINGS[subsampling]
    for component, table in zip(frame.components, image.quantization.values(), strict=False):
        assert list(component.quantisation[:5]) == list(np.array(table)[ZIGZAG[:5]])
    frame.to_pixels(decoded := np.empty_like(pixels))
    assert psnr(pixels, decoded) > 52


def test_pixels_that_were_never_a_jpeg_cost_no_search(photo, random):
    white = np.full((99, 99, 1), 255, np.uint8)
    for pixels in (photo, random.integers(0, 256, (99, 99, 3), np.uint8), white):
        assert least_size(pixels) == np.inf


@pytest.mark.parametrize("target", [{"quality": 85}, {"psnr": 44}, {"bpp": 2}])
def test_a_high_target_costs_less_than_the_jpeg_did(photo, target, psnr):
    image, size = saved(photo, quality=70)
    data = imgcomp.encode(pixels := np.asarray(image), **target)
    assert len(data) < 0.85 * size and psnr(pixels, imgcomp.decode(data)) > 50


def test_targets_that_the_jpeg_misses_are_still_met(photo, psnr):
    image, size = saved(photo, quality=70)
    pixels = np.asarray(image)
    assert 0.4 * size < len(imgcomp.encode(pixels, ratio=pixels.size / size * 2)) <= size / 2
    assert 30 <= psnr(pixels, imgcomp.decode(imgcomp.encode(pixels, psnr=30))) < 30.5


def test_what_was_drawn_on_a_jpeg_is_not_spoilt(photo, random):
    pixels = np.array(saved(photo, quality=30)[0])
    pixels[64:72, 64:72] = random.integers(100, 140, (8, 8, 3))
    decoded = imgcomp.decode(imgcomp.encode(pixels, quality=90))
    assert np.std(decoded[64:72, 64:72] - pixels[64:72, 64:72].astype(int)) < 4


def test_a_mutated_frame_decodes_or_is_refused(photo, random):
    data = imgcomp.encode(np.asarray(saved(photo[:99, :104], quality=50)[0]), quality=80)
    body, outcomes = bytes(read_container(data)[Section.PIXELS]), []
    for _ in range(200):
        changed = bytearray(
            body[: random.choice([len(body), random.integers(20, 300)], p=[0.9, 0.1])]
        )
        changed[random.integers(min(len(changed), random.choice([12, 150, 9999])))] = (
            random.integers(256)
        )
        try:
            imgcomp.decode(write_container({Section.PIXELS: bytes(changed)}), max_pixels=200_000)
            outcomes.append(True)
        except imgcomp.Error:
            outcomes.append(False)
    assert 0 < np.mean(outcomes) < 0.5
