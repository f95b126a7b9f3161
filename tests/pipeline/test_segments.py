import io

import numpy as np
import pytest
from jpeg_files import KINDS, jpeg, picture, saved
from PIL import Image

from imgcomp.coders.jpeg.coefficients import default_model
from imgcomp.errors import LimitError, MissingModelError, WrongModelError
from imgcomp.formats import compression
from imgcomp.formats.fields import ByteReader
from imgcomp.formats.model import Model
from imgcomp.formats.segments import take_head
from imgcomp.pipeline.segments import decode_segments, encode_segments
from imgcomp.pipeline.segments import jpeg as streams

LIMIT = {"max_pixels": 1 << 24}


def round_trip(data, **options):
    """The section, how many JPEG streams it codes, and the reason for a fallback."""
    section, reason = encode_segments(data, **LIMIT | options)
    assert b"".join(decode_segments(section, **LIMIT, threads=2)) == data
    reader = ByteReader(section)
    return section, reader.varint() if take_head(reader).has_parts else 0, reason


@pytest.mark.parametrize("size", [0, 1, 999, 1000, 1001, 50_000])
def test_other_files_come_back_and_never_grow_by_much(size, random, monkeypatch):
    monkeypatch.setattr(compression, "BLOCK_BYTES", 1002)
    assert len(round_trip(random.bytes(size))[0]) <= 1.003 * size + 14


@pytest.mark.parametrize("effort", [1, 3, 5])
def test_text_shrinks(effort):
    text = "".join(f"{n},{n * n}\n" for n in range(10_000)).encode()
    assert len(round_trip(text, effort=effort)[0]) < 0.5 * len(text)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "one pixel"])
def test_each_kind_of_jpeg_is_coded(kind):
    assert round_trip(jpeg(kind))[1:] == (1, None)


@pytest.mark.parametrize("options", [{}, {"optimize": True}, {"progressive": True}])
def test_usual_headers_cost_few_bytes(options):
    reader = ByteReader(round_trip(saved(quality=85, **options))[0])
    take_head(reader)
    assert len(reader.parts(reader.varint() + 1)[-1]) <= 24


def test_every_stream_of_a_file_is_coded(random):
    thumbnail = b"Exif\0\0II*\0\x08\0\0\0\0\0\0\0\0\0" + saved(picture(40, 60), quality=90)
    second = Image.fromarray(picture(70, 50))
    pair = saved(format="MPO", save_all=True, append_images=[second], exif=thumbnail)
    data = pair + jpeg("no end marker") + b"ftypmp42" + random.bytes(9000) + jpeg("progressive")
    assert round_trip(data)[1:] == (pair.count(b"\xff\xda\0\x0c") + 2, None)
    assert pair.count(b"\xff\xda\0\x0c") >= 3


def test_a_damaged_thumbnail_does_not_hide_the_picture():
    for cut in range(30, 900, 29):
        data = saved(picture(150, 200), exif=b"Exif\0\0" + saved()[:cut])
        assert round_trip(data)[1:] == (1, None)


def test_a_picture_that_repeats_itself_gets_general_compression(random):
    tiles = np.tile(random.integers(0, 256, (16, 16, 3), np.uint8), (30, 30, 1))
    section, count, reason = round_trip(data := saved(tiles))
    assert count == 0 and "general compression" in reason
    assert len(section) < len(data) / 20


def test_a_jpeg_that_cannot_be_coded_has_a_reason():
    assert round_trip(saved()[:-200])[1:] == (0, "its coded data ends early")
    assert "limit" in round_trip(saved(), max_pixels=1000)[2]
    assert round_trip(b"an archive" + saved()[:-200])[2] is None


def test_the_proof_catches_a_code_that_would_be_written_otherwise():
    """Two codes of one table stand for the same symbol."""
    data = jpeg("grey").replace(bytes(range(12)), bytes([*range(11), 3]))
    assert Image.open(io.BytesIO(data)).tobytes() == Image.open(io.BytesIO(jpeg("grey"))).tobytes()
    assert round_trip(data)[1:] == (0, "its codes are irregular, and would not come back the same")


def test_a_block_that_would_not_come_back_is_kept_as_it_is(monkeypatch):
    zstd, text = compression.zstd, b"label,cat\n" * 9000
    monkeypatch.setattr(compression, "zstd", lambda block, *level: zstd(bytes(block)[::-1]))
    assert len(round_trip(text)[0]) > len(text)


@pytest.mark.parametrize("effort", [1, 3, 5])
def test_the_proof_starts_from_the_coded_coefficients(monkeypatch, effort):
    encode = streams.encode_coefficients

    def faulty(components, *options):
        return encode([c._replace(coefficients=-c.coefficients) for c in components], *options)

    assert round_trip(saved(), effort=effort)[1] == 1
    monkeypatch.setattr(streams, "encode_coefficients", faulty)
    assert round_trip(saved(), effort=effort)[1] == 0


def test_a_model_is_named_only_where_decoding_needs_it():
    builtin = default_model()
    own = Model(builtin.method, builtin.kind, {**builtin.arrays, "extra_mark": np.zeros(1, "u1")})
    assert round_trip(saved(), model=builtin) == round_trip(saved())
    assert round_trip(b"no picture", model=own) == round_trip(b"no picture")
    section = encode_segments(saved(), model=own, **LIMIT).section
    assert take_head(ByteReader(section)).model_id == own.id
    assert b"".join(decode_segments(section, model=own, **LIMIT)) == saved()
    for model, error in (None, MissingModelError), (builtin, WrongModelError):
        with pytest.raises(error):
            list(decode_segments(section, model=model, **LIMIT))


def test_the_section_does_not_depend_on_threads():
    data = saved(picture(300, 400), progressive=True)
    assert round_trip(data, threads=1) == round_trip(data, threads=3)


def test_decoding_keeps_the_limit_on_pixels():
    with pytest.raises(LimitError):
        list(decode_segments(round_trip(saved())[0], max_pixels=1000))
