"""Packs that Python writes are packs like any other."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import imgcomp
from imgcomp.formats.pack.reader import PackReader

PIXELS = np.arange(600, dtype=np.uint8).reshape(10, 20, 3)


def test_every_command_reads_it(run, photo):
    pixels = photo("a.jpg")
    deep, jpeg = np.arange(600, dtype=np.int16).reshape(2, 10, 10, 3), Path("a.jpg").read_bytes()
    contents = {"a.png": pixels, "b/c.tif": pixels, "d.npy": deep, "e": pixels, "f.jpg": jpeg}
    with imgcomp.create_pack("new/set.imgp") as pack:
        for name, content in {**contents, "notes.txt": b"text", "empty": b""}.items():
            pack.add(name, content)
        assert not [*Path("new").iterdir()]
    opened = imgcomp.open_pack("new/set.imgp")
    assert opened.names == [*contents] and opened.other_names == ["notes.txt", "empty"]
    assert np.array_equal(opened["d.npy"], deep) and np.array_equal(opened["e"], pixels)
    run("verify new/set.imgp")
    run("decode new/set.imgp -o out")
    for back in (Image.open("out/a.png"), Image.open("out/e.png"), tifffile.imread("out/b/c.tif")):
        assert np.array_equal(back, pixels)
    assert np.array_equal(np.load("out/d.npy"), deep) and Path("out/f.jpg").read_bytes() == jpeg


def test_loss_and_a_model_only_where_asked(photo, model):
    pixels = photo("a.png")
    with imgcomp.create_pack("set.imgp", model, lossless_for="masks") as pack:
        pack.add("masks/a.png", pixels)
    assert not PackReader("set.imgp").catalogue.models
    with imgcomp.create_pack("set.imgp", model, append=True, quality=40) as pack:
        pack.add("b.png", pixels)
    exact, lossy = imgcomp.open_pack("set.imgp")
    assert np.array_equal(exact, pixels)
    assert np.array_equal(lossy, imgcomp.decode(imgcomp.encode(pixels, model, quality=40), model))


@pytest.mark.parametrize(
    "name",
    ["a", "a.png", "a/b", "d", "", "../x", "/x", "C:\\x", "x\0", "x" * 256, "\ud800", 3, "d/e"],
)
def test_a_bad_name_is_refused_and_costs_nothing_else(name):
    with imgcomp.create_pack("set.imgp") as pack:
        pack.add("a", PIXELS)
        pack.add("d/e.png", PIXELS)
        with pytest.raises(imgcomp.OptionError):
            pack.add(name, PIXELS)
        with pytest.raises(imgcomp.ImageError):
            pack.add("cut.png", b"\x89PNG\r\n\x1a\n")
    assert imgcomp.open_pack("set.imgp").names == ["a", "d/e.png"]


def test_what_is_there_is_kept_unless_asked():
    for options in ({}, {"force": True}, {"append": True}):
        before = {path: path.read_bytes() for path in Path().iterdir()}
        with pytest.raises(KeyError), imgcomp.create_pack("set.imgp", **options) as pack:
            pack.add("lost.png", PIXELS)
            raise KeyError
        assert {path: path.read_bytes() for path in Path().iterdir()} == before
        with imgcomp.create_pack("set.imgp", **options) as pack:
            pack.add(f"{[*options]}.png", PIXELS)
    assert imgcomp.open_pack("set.imgp").names == ["['force'].png", "['append'].png"]
    with pytest.raises(imgcomp.OutputError):
        pack.add("late.png", PIXELS)
    with pytest.raises(imgcomp.OutputError):
        imgcomp.create_pack("set.imgp")
    first, second = (imgcomp.create_pack("set.imgp", append=True) for _ in range(2))
    first.add("first.png", PIXELS)
    first.close()
    with pytest.raises(imgcomp.OutputError):
        second.close()
    assert "first.png" in imgcomp.open_pack("set.imgp")


def test_threads_may_add_and_memory_does_not_grow():
    data = np.random.default_rng(0).bytes(1 << 18)
    with imgcomp.create_pack("warm.imgp") as pack:
        pack.add("a.bin", data)
    tracemalloc.start()
    with imgcomp.create_pack("set.imgp") as pack, ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda number: pack.add(f"{number}.bin", data[number:]), range(80)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    opened = imgcomp.open_pack("set.imgp")
    assert all(opened.read_bytes(f"{number}.bin") == data[number:] for number in range(80))
    assert peak < 20 * len(data)


def test_an_array_of_labels_stays_exact_under_loss(photo):
    pixels = photo("a.png")
    mask = pixels[..., 0] // 32
    with imgcomp.create_pack("set.imgp", quality=30) as pack:
        pack.add("a.png", pixels)
        pack.add("mask.png", mask)
    opened = imgcomp.open_pack("set.imgp")
    assert np.array_equal(opened["mask.png"], mask) and not np.array_equal(opened["a.png"], pixels)


def test_a_name_must_have_room_for_its_extension():
    with imgcomp.create_pack("set.imgp") as pack, pytest.raises(imgcomp.OptionError, match="255"):
        pack.add("n" * 253, PIXELS)


def test_a_file_that_repair_left_out_can_be_added_again(run, tree):
    files = {"a.txt": b"the first file", "b.txt": b"a twin", "c.txt": b"a twin"}
    with imgcomp.create_pack("damaged.imgp") as pack:
        for name, data in files.items():
            pack.add(name, data)
    Path("damaged.imgp").write_bytes(Path("damaged.imgp").read_bytes().replace(b"first", b"worst"))
    run("repair damaged.imgp -o set.imgp", status=1)
    with imgcomp.create_pack("set.imgp", append=True) as pack:
        pack.add("a.txt", files["a.txt"])
    run("decode set.imgp")
    assert tree("set") == files


def test_a_palette_is_not_dropped_in_silence(photo):
    image = Image.fromarray(photo("a.png")).quantize(8)
    with (
        imgcomp.create_pack("set.imgp") as pack,
        pytest.raises(imgcomp.OptionError, match="palette"),
    ):
        pack.add("a.png", image)
