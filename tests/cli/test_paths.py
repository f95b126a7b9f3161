"""Every output lands where it should, or its input gets an error."""

import os
import subprocess
from pathlib import Path

import pytest

LEFTOVER = ".imgcomp-01234567-0123456789ab.partial"


def listed(folder="."):
    return {path.name for path in Path(folder).iterdir()}


@pytest.mark.parametrize("name", ["...imgp", "..imgp", ".imgp", "..\\.imgp"])
def test_a_packs_name_cannot_lead_out_of_the_output(run, photo, name):
    photo("in/a.png")
    run("encode in -o set.imgp")
    Path("packs/inner").mkdir(parents=True)
    Path("set.imgp").rename(f"packs/inner/{name}")
    run("decode packs/inner -o top/out", status=1)
    if "\\" not in name:
        run("decode packs/inner", status=1)
        run("decode", f"packs/inner/{name}", status=1)
        run("decode", f"packs/inner/{name}/a.png", status=1)
    assert [*Path().rglob("a.png")] == [Path("in/a.png")]
    run("decode -o named", f"packs/inner/{name}")
    assert Path("named/a.png").exists()


def test_names_that_windows_would_misread_stay_out_of_packs(run, tree):
    harmless, harmful = (
        ["a\\b", "12:30", "a:b", "..a", "x\\"],
        ["..\\x", "\\x", "C:\\x", "a\\..\\b"],
    )
    Path("in").mkdir()
    for name in harmless + harmful:
        Path("in", name).write_text(name)
    assert run("encode in -o set.imgp", status=1).err.count("would lead out") == len(harmful)
    run("decode set.imgp")
    assert tree("set") == {name: name.encode() for name in harmless}


def test_a_member_is_not_written_through_a_link(run, photo):
    photo("in/sub/a.png")
    photo("in/b.png")
    run("encode in -o set.imgp")
    for name in ("out", "elsewhere"):
        Path(name).mkdir()
    Path("out/sub").symlink_to("../elsewhere")
    Path("alias").symlink_to("out")
    assert "a link" in run("decode set.imgp -o alias", status=1).err
    assert not [*Path("elsewhere").iterdir()] and Path("out/b.png").exists()


@pytest.mark.parametrize("middle", ["mid", "mid.imgp"])
@pytest.mark.parametrize("is_empty", [False, True])
def test_a_file_gives_way_to_a_folder_of_its_decoded_name(run, photo, tree, middle, is_empty):
    photo("in/a.jpg", quality=100)
    Path("in/a.jpg.png").mkdir()
    Path("in/b.imgc").mkdir()
    if not is_empty:
        Path("in/a.jpg.png/note").touch()
    run(f"encode in -o {middle} -q 20")
    run(f"decode {middle} -o out")
    assert tree("out") == tree("in") and listed("out") == listed("in")


def test_a_file_and_a_folder_of_one_name_are_refused_before_any_work(run, photo):
    photo("one/a.png")
    Path("two/a.png").mkdir(parents=True)
    assert "a folder" in run("encode one two -o set.imgp", status=2).err
    run("encode one -o mid")
    Path("mid/a.png").mkdir()
    assert "a folder" in run("decode mid -o out", status=2).err
    assert not any(map(os.path.exists, ["set.imgp", "out"]))


@pytest.mark.parametrize("middle", ["mid", "mid.imgp"])
def test_a_source_named_like_a_leftover_comes_back(run, tree, middle):
    Path("in").mkdir()
    Path("in", LEFTOVER).write_text("the user's")
    run(f"encode in -o {middle}")
    if middle == "mid":
        Path("mid", LEFTOVER.replace("ab", "cd")).write_text("a killed run's")
    run(f"decode {middle} -o out")
    assert tree("out") == tree("in")


@pytest.mark.parametrize("middle", ["mid", "mid.imgp"])
def test_a_very_deep_tree(run, middle):
    path = "d/" * 1100 + "note"
    try:
        subprocess.run(["mkdir", "-p", f"in/{path[:-4]}"], check=True)
        Path("in", path).write_text("deep")
        run(f"encode in -o {middle}")
        run(f"decode {middle} -o out")
        assert Path("out", path).read_text() == "deep"
        assert "longer" in run(f"decode {middle} -o {'x/' * 1000}", status=1).err
    finally:
        subprocess.run(["rm", "-rf", "in", "mid", "out"], check=True)  # too deep for shutil


@pytest.mark.parametrize("output", ["memory://b/x", "memory://b/x.tar", "o.tar", "o.ZIP", "o.tgz"])
@pytest.mark.parametrize(
    "words",
    [
        "encode in -o",
        "train in -o",
        "restore in -m m.imgm -o",
        "repair in -o",
        "map in -o",
        "outliers in --heat-maps",
        "eval in --csv",
    ],
)
def test_urls_and_archives_are_no_outputs(run, photo, words, output):
    photo("in/a.png")
    error = run(words, output, status=2).err
    assert ("URL" in error or "archive" in error) and listed() == {"in"}


def test_a_carried_archive_decodes_under_its_name(run):
    Path("in").mkdir()
    Path("in/a.zip").write_text("PK")
    run("encode in -o set.imgp")
    run("decode set.imgp/a.zip -o b.zip")
    assert Path("b.zip").read_text() == "PK"
