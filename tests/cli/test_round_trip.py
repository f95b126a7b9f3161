"""Folders that could lose a file on the way there and back."""

import os
from pathlib import Path

import pytest
from PIL import Image

pytestmark = pytest.mark.usefixtures("model")


@pytest.fixture
def round_trip(run, tree):
    def round_trip():
        run("encode in -o out -m m.imgm")
        run("verify out --source in")
        run("decode out -o back")
        return tree("back")

    return round_trip


def test_other_files_come_back_byte_for_byte(photo, round_trip, tree, model):
    Path("in/deep/empty").mkdir(parents=True)
    names = ["labels.json", ".hidden", "x.imgc", "x.imgc.imgc", "X.IMGC", ".imgc", "...imgc"]
    for name in [*names, "x", "deep/m.imgm", f"{model.id}.imgm", "set.imgp", "n" * 255]:
        Path("in", name).write_text(f"BM{name}")
    photo("in/raw.dng", format="tiff")
    assert round_trip() == tree("in")
    assert Path("back/deep/empty").is_dir()


def test_an_encoded_folder_can_be_encoded_again(run, photo, round_trip, tree):
    photo("first/a.png")
    run("encode first -o in -m m.imgm")
    assert round_trip() == tree("in")


def test_awkward_names_come_back(photo, round_trip, tree):
    names = ["-a.png", "é b.PNG", "line\nbreak.png", os.fsdecode(b"\xff.png"), "bare", "png.jpg"]
    for name in [*names, "n" * 246 + ".png", "n" * 251 + ".png"]:
        photo(f"in/{name}", format="png")
    assert round_trip().keys() == tree("in").keys()
    assert all(Path(f"out/{name}.imgc").exists() for name in names)


def test_a_jpeg_does_not_decode_onto_another_file(photo, round_trip):
    photo("in/a.jpg", quality=100)
    photo("in/a.jpg.png", 1)
    photo("in/b.jpg", quality=100)
    back = round_trip()
    assert back.keys() == {"a.jpg", "a.jpg.png", "b.jpg.png"}
    assert Image.open("back/b.jpg.png").format == "PNG"


def test_links_are_followed_but_not_round_a_loop(photo, round_trip):
    photo("in/v2/a.png")
    Path("in/latest").symlink_to("v2")
    Path("in/b.png").symlink_to("v2/a.png")
    Path("in/v2/loop").symlink_to("..")
    Path("in/up").symlink_to("..")
    os.mkfifo("in/pipe")
    assert round_trip().keys() == {"v2/a.png", "latest/a.png", "b.png"}


def test_an_output_folder_inside_the_input_is_not_read(run, photo, tree, model):
    photo("in/a.png")
    for _ in range(2):
        run("encode in -o in/out -m m.imgm --resume")
    assert tree("in").keys() == {"a.png", "out/a.png.imgc", f"out/{model.id}.imgm"}
    assert "would go with in" in run("verify in/out --source in", status=1).err


@pytest.mark.parametrize("output", ["", "-o in"])
def test_encoding_in_place_leaves_other_files_alone(run, photo, tree, model, output):
    photo("in/sub/a.png")
    Path("in/labels.txt").write_text("cat")
    for _ in range(2):
        run(f"encode in -m m.imgm --force {output}")
    assert tree("in").keys() == {"sub/a.png", "sub/a.png.imgc", "labels.txt", f"{model.id}.imgm"}
    run("verify in --source in")


def test_two_inputs_for_one_output_are_refused_before_any_work(run, photo):
    for name in ("x/a.png", "x/b.png", "y/b.png"):
        photo(name)
    assert "x/b.png and y/b.png" in run("encode x y -o out -m m.imgm", status=2).err
    assert not Path("out").exists()
