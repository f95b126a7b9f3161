from pathlib import Path

import numpy as np
import pytest

import imgcomp
from imgcomp.formats.model import load_model


def test_training_is_repeatable_and_info_describes_the_model(run, photo):
    photo("in/a.png")
    Path("in/labels.txt").write_text("cat")
    words = "train in --method kmeans --codebook-size 8 --seed 3"
    report = run(f"{words} -o one.imgm -j 1 --json").reports["in"]
    assert run(f"{words} -o - -j 2").out[:5] == Path("one.imgm").read_bytes()[:5]
    run(f"{words} -o two.imgm -j 2")
    assert report["model"] == load_model("one.imgm").id == load_model("two.imgm").id
    assert b"kmeans" in run("info one.imgm").out


def test_a_bad_image_is_left_out(run, photo):
    photo("in/a.png")
    Path("in/b.png").write_text("no")
    assert "in/b.png" in run("train in --method pca -o m.imgm", status=1).err
    assert load_model("m.imgm").method == "pca"


def test_an_array_of_labels_in_a_folder_is_no_bad_image(run, photo):
    photo("in/a.png")
    np.save("in/labels.npy", np.arange(9))
    np.save("in/names.npy", np.array([["cat", "dog"]]))
    assert "from 1 image " in run("train in --method pca -o m.imgm").err
    assert imgcomp.train(["in"], method="pca").id == load_model("m.imgm").id
    assert "not an image" in run("train in/a.png in/labels.npy --method pca -o -", status=1).err


def test_no_image_makes_no_model(run, tree):
    Path("in").mkdir()
    assert "no readable image" in run("train in --method pca -o m.imgm", status=1).err
    assert tree(".") == {}


def test_existing_files_are_kept(run, photo, model, tree):
    photo("a.png")
    before = tree(".")
    run("train a.png --method pca -o m.imgm", status=1)
    run("train a.png --method pca -o a.png --force", status=1)
    run("train a.png --method pca --codebook-size 4 -o new.imgm", status=2)
    assert tree(".") == before


@pytest.mark.parametrize("held_bytes", [0, 30_000, 1 << 20])
def test_reading_ahead_changes_neither_the_model_nor_the_errors(
    run, photo, monkeypatch, held_bytes
):
    monkeypatch.setattr("imgcomp.api.training_examples._MOST_HELD_BYTES", held_bytes)
    for index in range(7):
        photo(f"in/{index}.png", index)
    Path("in/3.png").write_bytes(Path("in/3.png").read_bytes()[:9000])
    for jobs in 1, 3:
        assert "in/3.png" in run(f"train in --method pca -o {jobs}.imgm -j {jobs}", status=1).err
    assert load_model("1.imgm").id == load_model("3.imgm").id
