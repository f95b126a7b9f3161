import pickle
import zlib

import numpy as np
import pytest

import imgcomp
from imgcomp.formats.builtin import DEFAULT_ID
from imgcomp.formats.container import Section, read_container, write_container
from imgcomp.formats.fields import BitReader, BitWriter, ByteReader, varint
from imgcomp.formats.grid import Grid
from imgcomp.formats.layout import Layout
from imgcomp.formats.model import Model, read_model
from imgcomp.formats.tiles import Head, TileWriter

SECTIONS = {Section.PIXELS: b"pixels", Section.SOURCE: b"s" * 300}


def sealed(body):
    return body + zlib.crc32(body).to_bytes(4, "little")


def damaged(data):
    yield from (data[:length] for length in range(len(data)))
    for bit in range(8 * len(data)):
        yield (int.from_bytes(data) ^ 1 << bit).to_bytes(len(data))


@pytest.fixture
def small_model(random):
    arrays = {"b": random.integers(-999, 999, (3, 4), dtype=np.int16), "a": np.array(7, np.int32)}
    return Model("pca", "basis", arrays, {"seed": 1})


def test_fields_come_back():
    writer = BitWriter()
    for value, width in ((5, 3), (-2, 7), (0, 0), (70000, 17)):
        writer.put(value, width)
    reader = BitReader(ByteReader(writer.to_bytes() + varint(2**40 + 5)))
    assert [reader.get(3), reader.get_signed(7), reader.get(0), reader.get(17)] == [5, -2, 0, 70000]
    assert reader.source.varint() == 2**40 + 5


def test_a_container_gives_its_sections_back_and_refuses_all_damage():
    data = write_container(SECTIONS)
    assert read_container(data) == SECTIONS
    for broken in damaged(data):
        with pytest.raises(imgcomp.DamagedFileError):
            read_container(broken)


@pytest.mark.parametrize("pages", [1, 2])
def test_a_built_in_model_of_a_later_release_asks_for_an_upgrade(pages, tmp_path):
    layout, later = Layout((pages, 9, 9, 1), np.dtype(np.uint8)), bytes(range(4))
    (writer := TileWriter(grid := Grid.of_pages(layout))).extend([b"\1"] * pages)
    pixels = writer.section(Head(grid, DEFAULT_ID, None)).replace(bytes.fromhex(DEFAULT_ID), later)
    (path := tmp_path / "a.imgc").write_bytes(data := write_container({Section.PIXELS: pixels}))
    for source in data, path:
        with pytest.raises(imgcomp.NewerFormatError, match=later.hex()):
            imgcomp.decode_file(source)


def test_unknown_sections_are_skipped_only_if_marked_so():
    body = write_container(SECTIONS)[:-4]
    assert read_container(sealed(body[:3] + b"\x7f\x02hi" + body[3:])) == SECTIONS
    for newer in (body[:3] + b"\x3f\x02hi" + body[3:], body[:2] + b"\x02" + body[3:]):
        with pytest.raises(imgcomp.NewerFormatError):
            read_container(sealed(newer))


def test_a_model_survives_saving_and_pickling(small_model, tmp_path):
    small_model.save(tmp_path / "m.imgm")
    for copy in (imgcomp.load_model(tmp_path / "m.imgm"), pickle.loads(pickle.dumps(small_model))):
        assert (copy.id, copy.method, copy.notes) == (small_model.id, "pca", {"seed": 1})
        assert np.array_equal(copy.arrays["b"], small_model.arrays["b"])


def test_the_id_follows_the_contents_alone(small_model):
    a, b = small_model.arrays["a"], small_model.arrays["b"]
    assert Model("pca", "basis", {"a": a, "b": np.asfortranarray(b)}).id == small_model.id
    assert Model("pca", "basis", {"a": a, "b": b + 1}).id != small_model.id


def test_a_damaged_model_is_refused(small_model):
    for broken in damaged(small_model.to_bytes()):
        with pytest.raises(imgcomp.DamagedModelError):
            read_model(broken)


@pytest.mark.parametrize(
    ("named", "error"),
    [
        (b"\0\1\2\3", imgcomp.NewerFormatError),
        (b"", imgcomp.DamagedModelError),
        (bytes.fromhex("94ab130800"), imgcomp.DamagedModelError),
    ],
)
def test_a_model_file_that_names_no_known_built_in_model_is_refused(named, error):
    body = b"\x8dIMGM\2\2{}" + named
    with pytest.raises(error):
        read_model(body + zlib.crc32(body).to_bytes(4, "little"))


def test_a_missing_model_file_says_so(tmp_path):
    with pytest.raises(imgcomp.MissingModelError, match="No such file"):
        imgcomp.load_model(tmp_path / "none.imgm")
