"""Heads, indexes and tiles with right checksums but wrong contents, and damage of every kind."""

import warnings
import zlib
from contextlib import suppress

import golden
import numpy as np
import pytest
from reference import tiles as plain

import imgcomp
from imgcomp.api.container import Container, Decoding
from imgcomp.api.repairing import repaired_container
from imgcomp.formats.container import Section, container_blob, write_container
from imgcomp.formats.fields import ByteReader
from imgcomp.formats.grid import Grid
from imgcomp.formats.layout import Layout
from imgcomp.formats.tiles import Head, TileWriter
from imgcomp.pipeline import tile_reader
from imgcomp.pipeline.seams import Smoothing

NAMES = [name for name in golden.MANIFEST if name.startswith("tiles_")]
pytestmark = pytest.mark.filterwarnings("ignore:the file is incomplete")


def changed(data, random):
    data = bytearray(data)
    for _ in range(random.integers(1, 3)):
        place = int(len(data) * random.random() ** 2)
        data[place : place + random.choice([0, 1, 1, 1])] = random.bytes(
            random.choice([0, 1, 1, 5])
        )
    return bytes(data)


def crafted(name, random):
    tiles = Container.from_bytes(golden.contents(name)).tiles
    contents, writer = list(tiles), TileWriter(tiles.head.grid, is_indexed=True)
    if is_in_tile := random.random() < 0.4:
        contents[0] = changed(contents[0], random)
    writer.extend(contents)
    section = writer.section(tiles.head)
    start = len(section) - 8 - int.from_bytes(section[-8:-4], "little")
    index = section[start:-8] if is_in_tile else changed(section[start:-8], random)
    index += len(index).to_bytes(4, "little")
    section = section[:start] + index + zlib.crc32(index).to_bytes(4, "little")
    return write_container({Section.PIXELS: section})


@pytest.mark.parametrize("name", NAMES)
def test_crafted_tiles_decode_or_are_refused(name, random):
    model, opened = golden.model_of(name), 0
    for _ in range(300):
        data = crafted(name, random)
        with suppress(imgcomp.Error):
            repaired_container(data[: -random.integers(1, 30)], model)
        with suppress(imgcomp.Error), warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            image = imgcomp.open_array(data, model, threads=1, max_pixels=20_000)
            assert np.array_equal(image[1::3], np.asarray(image)[1::3], equal_nan=True)
            opened += 1
    assert 0 < opened < 200


def test_a_crafted_head_that_claims_endless_tiles_is_refused_at_once():
    head = Head(Grid(Layout((2**40, 2**20, 2**20, 1), np.dtype("u1")), 1, 8, 8))
    for section in b"\xfe" + head.to_bytes() + bytes(99), head.front() + bytes(99):
        with pytest.raises(imgcomp.DamagedFileError):
            imgcomp.open_array(data := write_container({Section.PIXELS: section}))
        with pytest.raises(imgcomp.DamagedFileError):
            repaired_container(data[:-9], None)


def test_damage_anywhere_gives_right_samples_or_none(random):
    data, model = golden.contents("tiles_lossy"), golden.model_of("tiles_lossy")
    whole, tiles = imgcomp.decode(data, model), list(Container.from_bytes(data).tiles)
    for place in range(len(data)):
        damaged = bytearray(data)
        damaged[place] ^= 1 << random.integers(8)
        with suppress(imgcomp.DamagedFileError):
            assert np.array_equal(imgcomp.open_array(damaged, model, threads=1)[:9], whole[:9])
        saved = repaired_container(bytes(damaged), None)
        assert len(saved.tiles.missing) <= 1
        assert all(found in (None, tile) for found, tile in zip(saved.tiles, tiles, strict=True))
        assert saved.losses or container_blob(saved.sections) == data


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "u4", "i4", "f4"])
def test_the_documents_give_the_smoothing_of_mutated_samples(monkeypatch, random, dtype):
    """Tiles hold raw samples here, so that every extreme can lie at a seam."""
    dtype = np.dtype(dtype)
    layout = Layout((2, 18, 25, 2), dtype)
    ends = (
        [np.nan, np.inf, -0.0, 3e38]
        if dtype.kind == "f"
        else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    )
    gain = {"f": 0.37}.get(dtype.kind, 1 if dtype.itemsize < 4 else 999_999)
    stack = (random.integers(1, 12, layout.shape) * gain).astype(dtype)
    stack[random.random(layout.shape) < 0.04] = random.choice(ends)
    stack[1, :, 12:] = (ends[-1] - stack[1, :, 12:].astype(float)).clip(None, ends[-1])
    grid, fields, tiles = Grid(layout, 1, 8, 8), {}, []
    for box in map(grid.box, range(grid.tile_count)):
        nodata = dtype.type(5 * gain).item() if random.random() < 0.5 else None
        said = Smoothing(random.integers(0, 30, 2) * gain, nodata).to_bytes(dtype)
        reader = ByteReader(said)
        fields[tuple(cut.start for cut in box)] = [reader.varint() for _ in range(3)]
        tiles.append(said + stack[box].tobytes())

    def copy(data, coder, exact, out, threads):
        out[:] = np.frombuffer(data, dtype).reshape(out.shape)

    monkeypatch.setattr(tile_reader, "decode_run", copy)
    (writer := TileWriter(grid)).extend(tiles)
    found = Container({Section.PIXELS: writer.section(Head(grid, None, None))}).array(Decoding())
    with np.errstate(over="ignore"):
        expected = plain.smoothed(stack, (1, 8, 8), fields, set())
    assert found.tobytes() == expected.tobytes() != stack.tobytes()
