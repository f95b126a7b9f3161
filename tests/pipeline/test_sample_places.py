"""Uncompressed files come back byte for byte, from their pages and a few bytes more."""

import weakref

import numpy as np
import pytest
from uncompressed_files import FILES, noise, pillow, tiff, written

from imgcomp.formats import placed_pages
from imgcomp.formats.blobs import LazyBytes
from imgcomp.formats.page import windows
from imgcomp.formats.segments import Place, are_valid
from imgcomp.images import open_image
from imgcomp.images.sample_places import find_places
from imgcomp.pipeline.segments import decode_segments, encode_segments, raw_samples

LIMIT = {"max_pixels": 1 << 24}


def round_trip(data):
    with open_image(bytes(data)) as image:
        assert image.is_uncompressed
        places = find_places(data, image)
        assert places
        section = encode_segments(data, places, **LIMIT).section
        assert b"".join(decode_segments(section, image.pages(), **LIMIT)) == bytes(data)
    return section


@pytest.mark.parametrize("stretch", [61, 1 << 22])
@pytest.mark.parametrize("name", FILES)
def test_the_samples_are_left_out_and_put_back(name, stretch, monkeypatch):
    monkeypatch.setattr(raw_samples, "STRETCH_BYTES", stretch)
    assert len(round_trip(FILES[name])) < len(FILES[name]) / (4 if stretch > 61 else 2)


@pytest.mark.parametrize(
    ("name", "most"), [("bgr", 75), ("ppm", 40), ("npy", 100), ("trailer", 180)]
)
def test_a_small_file_costs_few_bytes(name, most):
    assert len(round_trip(FILES[name])) <= most


def test_many_pages_and_tiles_cost_few_bytes_each():
    assert len(round_trip(written(np.save, noise(3000, 4, 4, 1)))) < 300
    assert len(round_trip(tiff(noise(1000, 8, 8), photometric="minisblack"))) < 10 * 1000
    assert len(round_trip(tiff(noise(512, 512), tile=(16, 16)))) < 3 * 1024


@pytest.mark.parametrize("name", FILES)
def test_any_window_is_read_from_the_places(name, monkeypatch):
    monkeypatch.setattr(placed_pages, "_READ_BYTES", 300)
    monkeypatch.setattr(placed_pages, "_WIDEST_GAP", 20)
    data, chance = FILES[name], np.random.default_rng(0)
    lazy = LazyBytes(lambda offset, count: data[offset : offset + count], len(data))
    with open_image(data) as image:
        for of_page, page in zip(find_places(lazy, image), image.pages(), strict=True):
            found = placed_pages.PlacedPage(lazy, of_page, page.shape, page.dtype)
            for _ in range(5):
                cut = tuple(slice(*sorted(chance.integers(0, n + 1, 2))) for n in page.shape)
                assert np.array_equal(found[cut], page[cut])


def test_pages_are_let_go_once_they_are_written(monkeypatch):
    monkeypatch.setattr(raw_samples, "STRETCH_BYTES", 500)
    data, alive = FILES["pages"], []

    def watched(pages):
        for page in map(np.copy, pages):
            assert sum(reference() is not None for reference in alive) <= 1
            alive.append(weakref.ref(page))
            yield page

    with open_image(data) as image:
        assert b"".join(decode_segments(round_trip(data), watched(image.pages()), **LIMIT)) == data
    assert len(alive) == 5


@pytest.mark.parametrize(
    ("data", "uncompressed"),
    [
        (tiff(noise(40, 31), compression="zlib"), False),
        (pillow(noise(40, 31), "PNG"), False),
        (b"P2 2 1 255 7 8\n", True),
        (b"P4 3 1\n\xff", True),  # the bits that pad the row are set
    ],
)
def test_other_files_have_no_places(data, uncompressed):
    with open_image(data) as image:
        assert image.is_uncompressed == uncompressed
        assert find_places(data, image) is None


def test_places_must_lie_in_the_file():
    place = Place(0, (0, 0, 0), (4, 5, 1), (5, 1, 1))
    assert are_valid([[place]], 20)
    assert not are_valid([[place]], 19)
    for change in {"strides": (-5, 1, 1)}, {"strides": (4, 1, 1)}, {"depth": 24}:
        assert not are_valid([[place._replace(**change)]], 1000)


@pytest.mark.parametrize("name", FILES)
def test_pages_in_any_order_go_through_a_spool(name, monkeypatch):
    monkeypatch.setattr(raw_samples, "_follow_file", lambda places: False)
    monkeypatch.setattr(raw_samples, "STRETCH_BYTES", 999)
    monkeypatch.setattr(placed_pages, "windows", lambda page: windows(page, 30, 17))
    round_trip(FILES[name])


def test_interleaved_pages_share_a_pass_over_the_file(monkeypatch):
    monkeypatch.setattr(placed_pages, "_INTERLEAVED_BYTES", 20 * 30 * 25)
    monkeypatch.setattr(placed_pages, "_READ_BYTES", 4000)
    stack, reads = noise(20, 30, 50), []
    data = LazyBytes(lambda at, count: reads.append(count) or stack.tobytes()[at:][:count], 30_000)
    places = [[Place(page, (0, 0, 0), (20, 30, 1), (1500, 50, 1))] for page in range(50)]
    pages = list(placed_pages.placed_pages(data, places, (20, 30, 1), stack.dtype))
    assert np.array_equal(np.dstack(pages), stack) and sum(reads) <= 2 * len(data)
