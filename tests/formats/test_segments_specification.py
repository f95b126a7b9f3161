"""Frozen containers keep giving their files' bytes, and format-segments.md suffices for that."""

import hashlib
from pathlib import Path

import golden
import pytest
from reference import container, segments

import imgcomp

FILES = {path.stem.split("-")[0]: path for path in (golden.FOLDER / "segments").glob("*.imgc")}
# What the plain decoder must meet in each file.
COVERS = {
    "text": {"zstd block"},
    "tiles": {"depth 16", "big-endian 1", "deflate block"},
    "bmp": {"depth 8"},
    "bilevel": {"depth 1", "inverted 1"},
    "fortran": {"depth 16", "big-endian 0", "2 pages"},
}


@pytest.mark.parametrize("name", sorted({*COVERS, *FILES}))
def test_both_decoders_give_the_source_of_a_golden_file(name):
    data = FILES[name].read_bytes()
    source = imgcomp.decode_file(data)
    assert FILES[name].stem == f"{name}-{hashlib.sha256(source).hexdigest()[:16]}"
    assert container.decode(data, [], met := set()) == source
    assert met >= COVERS[name]


def test_the_dictionary_is_the_one_specified():
    page = Path(__file__).parents[2] / "docs/format-segments.md"
    assert hashlib.sha256(segments.DICTIONARY.read_bytes()).hexdigest() in page.read_text("utf-8")
