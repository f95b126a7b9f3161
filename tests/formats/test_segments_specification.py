"""Frozen containers keep giving their files' bytes, and format-segments.md suffices for that."""

import hashlib
from functools import cache
from pathlib import Path

import golden
import numpy as np
import pytest
from jpeg_files import jpeg, plain_stream
from reference import container, segments
from scientific_files import specimen

import imgcomp
from imgcomp.coders.jpeg.bitstream import from_outline
from imgcomp.coders.jpeg.coefficients import decode_coefficients, default_model
from imgcomp.coders.jpeg.components import Component
from imgcomp.formats.model import builtin_path
from imgcomp.images import open_image
from imgcomp.pipeline.segments import encode_segments

FROZEN = golden.Folder("segments")
# What the plain decoder must meet in each file.
COVERS = {
    "text": {"zstd block"},
    "tiles": {"depth 16", "big-endian 1", "deflate block"},
    "bmp": {"depth 8"},
    "bilevel": {"depth 1", "inverted 1"},
    "fortran": {"depth 16", "big-endian 0", "2 pages"},
    "slide": {"mosaic across", "mosaic down", "inherits True", "gap before a tile"},
    "fits": {"flips sign 1", "array >"},
    "signed": {"spare 4"},
    "gzip": {"gzip", "2 pages"},
    "fragments": {"mosaic down", "inherits False", "gap within a tile"},
}
STREAM_COVERS = {
    "motion": {"sequential", "usual padding"},
    "restarts": {"restart", "fill bytes", "odd padding", "quirk 3", "rebuilt table"},
    "progressive": {"progressive", "quirk 1", "quirk 4", "rebuilt table"},
}


@cache
def jpeg_model():
    return container.read_model(builtin_path(default_model().id).read_bytes())


def test_every_golden_file_is_listed():
    assert {*FROZEN.files} == {*COVERS, *STREAM_COVERS}


@pytest.mark.parametrize("name", COVERS)
def test_both_decoders_give_the_source_of_a_golden_file(name):
    data = FROZEN[name]
    source = imgcomp.decode_file(data, format="nii" if name == "gzip" else None)
    assert golden.short_hash(source) == FROZEN.hash_of(name)
    assert container.decode(data, [jpeg_model()], met := set()) == source
    assert met >= COVERS[name]


@pytest.mark.parametrize("name", STREAM_COVERS)
def test_both_writers_give_the_stream_of_a_golden_outline(name):
    with np.load(FROZEN.files[name]) as frozen:
        stream = from_outline(frozen["outline"].tobytes(), 1 << 20, 1 << 20)
        stream.coefficients[...] = frozen["coefficients"]
    source = segments.write_stream(plain_stream(stream, met := set()), met)
    assert golden.short_hash(source) == FROZEN.hash_of(name)
    assert b"".join(stream.write(1)) == source
    assert met >= STREAM_COVERS[name]


def test_the_plain_decoder_reads_a_fresh_section_with_streams():
    def read_coefficients(data, plain, model_id):
        components = [
            Component(c.coefficients.astype("i2"), c.quantisation.astype("u2"), c.sampling)
            for c in plain
        ]
        decode_coefficients(data, components, None, 1)
        for theirs, ours in zip(plain, components, strict=True):
            theirs.coefficients[...] = ours.coefficients

    source = jpeg("4:2:0") + b"between" + jpeg("progressive")
    section = encode_segments(source, max_pixels=1 << 20).section
    assert segments.decode(section, [], read_coefficients, met := set()) == source
    assert met >= {"sequential", "progressive", "given table"}


def test_the_plain_decoder_reads_a_fresh_bit_stream():
    source, pages = specimen("one bit.dcm")
    section = encode_segments(source, open_image(source).places, max_pixels=1 << 20).section
    assert segments.decode(section, pages[..., None], None, met := set()) == source
    assert "bit stream 1" in met


def test_the_dictionary_is_the_one_specified():
    page = Path(__file__).parents[2] / "docs/format-segments.md"
    assert hashlib.sha256(segments.DICTIONARY.read_bytes()).hexdigest() in page.read_text("utf-8")
