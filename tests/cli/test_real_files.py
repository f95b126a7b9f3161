"""Files that turn up in real folders, with default flags."""

import os
import subprocess
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from images.image_files import noise, pillow_file, png_file, tiff_file
from PIL import Image

from imgcomp.formats.builtin import builtin_model
from imgcomp.formats.container import Section, write_container
from imgcomp.images import open_image


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "i4", "u4", "i8", "c8"])
def test_tiff_of_other_sample_types_comes_back_byte_for_byte(run, dtype):
    tifffile.imwrite("a.tif", (noise(20, 30) / 3).astype(dtype))
    assert run("encode a.tif --json").reports["a.tif"]["fidelity"] == "bytes"
    run("decode a.tif.imgc -o b.tif")
    assert Path("b.tif").read_bytes() == Path("a.tif").read_bytes()


@pytest.mark.parametrize("name", ["a.tif", "12.jpg"])
def test_jpeg_data_that_ends_early_is_an_error(run, name):
    if name == "a.tif":
        data = tiff_file(noise(64, 64, 3), compression="jpeg")
    else:
        data = imagecodecs.jpeg8_encode(noise(64, 64, dtype=np.uint16, top=4095), bitspersample=12)
    Path(name).write_bytes(data)
    run("encode -o whole.imgc", name)
    middle = len(data) // 2
    Path(name).write_bytes(data[:middle] + b"\xff\xd9" + bytes(len(data) - middle - 2))
    assert "damaged" in run("encode", name, status=1).err


def test_jpeg_tables_shared_by_tiff_strips_are_no_damage(run, photo):
    photo("a.tif", compression="jpeg", strip_size=8000)
    assert open_image(Path("a.tif").read_bytes()).unkeepable is None
    run("encode a.tif")


def test_irregular_jpeg_data_in_a_tiff_comes_back(run):
    data = tiff_file(noise(64, 64, 3), compression="jpeg")
    middle = len(data) // 2
    Path("a.tif").write_bytes(data[:middle] + b"\x28\xa2\x8a" * 300 + data[middle + 900 :])
    run("encode a.tif")
    run("decode a.tif.imgc -o b.tif")
    assert Path("b.tif").read_bytes() == Path("a.tif").read_bytes()


def test_a_stored_jpeg_is_described_without_decoding_it(run):
    data = bytearray(pillow_file(noise(8, 8), "JPEG", progressive=True))
    at = data.index(b"\xff\xc2") + 5
    data[at : at + 4] = (9000).to_bytes(2) * 2
    Path("a.imgc").write_bytes(write_container({Section.STORED: data}))
    assert run("info a.imgc --json").reports["a.imgc"]["width"] == 9000


def test_macos_attribute_files_are_carried(run, photo):
    photo("in/a.png")
    Path("in/._a.png").write_bytes(b"\0\5\x16\7" + bytes(80))
    assert run("encode in -o out --json").reports["in/._a.png"]["status"] == "copied"
    run("verify out --source in")


def test_a_faint_picture_keeps_its_detail_unless_a_target_is_given(run, astronaut, model):
    tifffile.imwrite("a.tif", astronaut[40:136, 160:288] // 9)
    assert run("encode a.tif -m m.imgm --json").reports["a.tif"]["max_error"] == 0
    assert run("encode a.tif -q 70 -f --json").reports["a.tif"]["max_error"] > 0


def test_libraries_print_nothing():
    Path("in").mkdir()
    Path("in/long.png").write_bytes(png_file(8, 8, 8, 0, [bytes(8)] * 12))
    tifffile.imwrite("in/odd.tif", noise(4, 4).astype("f4"), extratags=[(274, "H", 1, 99)])
    command = [sys.executable, "-m", "imgcomp", "encode", "in", "-o", "out", "--quiet"]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""


@pytest.mark.parametrize("flags", ["-m m.imgm", "--embed-model", "-m m.imgm --embed-model"])
def test_the_built_in_model_never_travels(run, photo, tree, flags):
    photo("a.png")
    builtin_model().save("m.imgm")
    plain = run("encode a.png -o - -q 70").out
    assert "of model" not in run(f"encode a.png -o out/ -q 70 {flags}").err
    assert [len(data) for data in tree("out").values()] == [len(plain)]
    assert len(run(f"encode a.png -o - -q 70 {flags}").out) == len(plain)
    assert b"(built-in)" in run("info out").out


def test_an_array_that_leaves_out_the_orientation_says_so(run, photo):
    exif = Image.Exif()
    exif[274] = 6
    photo("in/turned.png", exif=exif)
    photo("in/plain.png")
    run("encode in -o out")
    told = run("decode out -o arrays --format npy").err
    assert "turned.png.imgc: the array" in told and "plain" not in told


def test_verified_copies_are_forced_to_disk(run, photo, monkeypatch):
    photo("in/a.png")
    run("encode in -o out")
    calls = []
    monkeypatch.setattr(os, "sync", lambda: calls.append("sync"))
    run("verify out --source in")
    assert calls == ["sync"]


def test_files_left_in_place_do_not_pass_for_copies(run, photo):
    photo("in/a.png")
    Path("in/labels").mkdir()
    Path("in/labels/a.txt").write_text("cat")
    run("encode in -o out --exclude labels")
    Path("out/labels").symlink_to("../in/labels")
    assert "a.txt" in run("verify out --source in", status=1).err
    run("encode in")
    assert "other files have no copy" in run("verify in --source in").err
