"""Lazy bytes behave as bytes do, and spools leave nothing behind."""

import os
import random
import zlib
from pathlib import Path

import pytest

from imgcomp.errors import InputError
from imgcomp.formats import blobs
from imgcomp.formats.blobs import LazyBytes, checksum_of, file_blob, joined, open_blob
from imgcomp.formats.fields import ByteReader, join_blobs
from imgcomp.formats.spool import spooled, spooling_beside

DESCRIPTORS = Path("/proc/self/fd")


@pytest.fixture(autouse=True)
def little_memory(monkeypatch):
    monkeypatch.setattr(blobs, "IN_MEMORY_BYTES", 100)
    monkeypatch.setattr(blobs, "CHUNK_BYTES", 37)


def test_any_slice_of_joined_pieces_is_that_of_their_bytes():
    chance = random.Random(0)
    pieces = [chance.randbytes(chance.choice([0, 1, 5, 300])) for _ in range(40)]
    whole = b"".join(pieces)
    blob = joined(chance.choice([bytes, memoryview, lambda p: spooled([p])])(p) for p in pieces)
    assert isinstance(blob, LazyBytes) and checksum_of(blob) == zlib.crc32(whole)
    for _ in range(300):
        start, end, skip = (chance.randint(-len(whole) - 9, len(whole) + 9) for _ in range(3))
        assert bytes(blob[start:end][skip:]) == whole[start:end][skip:]
        assert blob[start % len(whole)] == whole[start % len(whole)]
        with open_blob(blob) as file:
            file.seek(abs(start))
            assert file.read(abs(skip)) + file.read() == whole[abs(start) :]


def test_parts_come_back():
    parts = [b"a" * 200, b"", spooled([b"b" * 70] * 3)]
    assert list(map(bytes, ByteReader(join_blobs(parts)).part_blobs(3))) == list(map(bytes, parts))


def test_a_file_that_changes_is_noticed(tmp_path):
    (path := tmp_path / "file").write_bytes(bytes(500))
    blob = file_blob(path)
    assert bytes(blob[:9]) == bytes(9)
    os.utime(path, (1, 1))
    with pytest.raises(InputError, match="changed while"):
        bytes(blob[:9])


@pytest.mark.skipif(not DESCRIPTORS.is_dir(), reason="needs Linux")
def test_a_spool_lies_beside_the_output_without_a_name(tmp_path):
    def spools():
        links = DESCRIPTORS.iterdir()
        return [link for link in links if os.path.realpath(link).startswith(f"{tmp_path}/")]

    with spooling_beside(f"{tmp_path}/still/to/make.imgc"):
        blob = spooled([b"x" * 60] * 3)
    (link,) = spools()
    assert link.stat().st_mode & 0o077 == 0 and not any(tmp_path.iterdir())
    assert bytes(blob) == b"x" * 180
    del blob
    assert not spools()
