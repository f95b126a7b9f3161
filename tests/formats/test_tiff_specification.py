"""Frozen containers keep giving their TIFF files, and format-tiff.md suffices for that."""

import zlib
from itertools import product

import golden
import numpy as np
import pytest
from reference import container, segments, tiff
from tiff_files import (
    SPECIMENS,
    content_hash,
    grey,
    strips_first,
    with_vendor_block,
    written,
)

import imgcomp
from imgcomp.api.container import Container, Decoding
from imgcomp.formats.tiff import Filter, Reduction
from imgcomp.images.tiff_directory import SHORT
from imgcomp.pipeline import overviews

FROZEN = golden.Folder("tiff")
# What the plain decoder must meet in each file.
COVERS = {
    "cog": {"margin 4", "empty chunk", "1 bits", "filter 2", "filter 1", "record 0", "record 2"},
    "ome": {"offsets of 8", "pointer 330", "predictor 2", "filter 0", "whole 1"},
    "floats": {"predictor 3", "filter 4", "whole 0", "predicted f"},
    "triangle": {"filter 3"},
    "series": {"record 1", "inverted", "12 bits", "compression 1"},
    "exif": {"pointer 34665", "movable"},
    "vendor": {"pinned"},
}


@pytest.fixture
def deflate_level(monkeypatch):
    """Give both decoders one compressor, so that their files can be compared byte for byte."""
    compress = zlib.compress

    def use(level):
        monkeypatch.setattr("imagecodecs.deflate_encode", lambda data, **_: compress(data, level))
        monkeypatch.setitem(tiff.COMPRESSORS, 8, lambda data: compress(data, level))

    return use


def plainly_decoded(data, met):
    """With the package's decoder of pixels, which other tests cover and which is far quicker."""

    def pages_of(inner):
        opened = Container.from_bytes(inner)
        return list(opened.pages(Decoding())) if opened.layout else []

    sections = container.read_sections(data)
    hollow = segments.decode(sections[container.SEGMENTS], [], None, met)
    return tiff.decode(sections[container.TIFF], hollow, pages_of(data), pages_of, met)


def test_every_golden_file_is_listed():
    assert {*FROZEN.files} == {*COVERS} == {*SPECIMENS}


@pytest.mark.parametrize("name", COVERS)
def test_both_decoders_give_the_file_of_a_golden_container(name, deflate_level):
    data = FROZEN[name]
    assert content_hash(imgcomp.decode_file(data)) == FROZEN.hash_of(name)
    deflate_level(6)
    assert plainly_decoded(data, met := set()) == imgcomp.decode_file(data)
    assert met >= COVERS[name]


def test_the_plain_decoder_needs_no_help(deflate_level, random):
    def noisy(pixels):
        return pixels + random.integers(200, size=pixels.shape, dtype="u2")

    deflate_level(6)
    levels = noisy(grey("u2", 40, 40) * 200), noisy(grey("u2", 30, 30) * 200)
    data = imgcomp.encode_file(written(levels[0], (levels[1], {"subfiletype": 1})))
    assert container.decode(data, [], met := set()) == imgcomp.decode_file(data)
    assert met >= {"record 0", "record 1"}


@pytest.mark.parametrize(
    ("source", "covers"),
    [
        (with_vendor_block(), {"left over"}),
        (
            strips_first(np.tile(grey("u1", 1, 301), (299, 1)), lambda *_: {}, table_type=SHORT),
            {"widened"},
        ),
    ],
    ids=["pinned", "short tables"],
)
def test_both_decoders_make_room_for_a_worse_compressor(source, covers, deflate_level):
    data = imgcomp.encode_file(source)
    deflate_level(0)
    copy = imgcomp.decode_file(data)
    assert plainly_decoded(data, met := set()) == copy
    assert met >= covers and content_hash(copy) == content_hash(source)


@pytest.mark.parametrize("dtype", ["u1", "i2", "u8", "f2", "f4", "f8"])
def test_predictions_are_those_specified(dtype, random, monkeypatch):
    monkeypatch.setattr(overviews, "_SAMPLES_AT_ONCE", 200)
    source = random.integers(256, size=(23, 17, 2 * np.dtype(dtype).itemsize), dtype="u1").view(
        dtype
    )
    for shape, fields in product(
        [(12, 9, 2), (11, 8, 2), (5, 4, 2)], product(Filter, (0, 1), (0, 1))
    ):
        if (reduction := Reduction(*fields)).fits(shape, source.shape):
            nothing = np.zeros(shape, f"i{source.itemsize}")
            ours, theirs = (
                overviews.restored(nothing, source, reduction),
                tiff.predict(source, shape, *fields),
            )
            assert ours[:].tobytes() == theirs.tobytes()
            assert ours[2:, 1:3].tobytes() == theirs[2:, 1:3].tobytes()
