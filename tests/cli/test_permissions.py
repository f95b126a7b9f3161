"""Nothing becomes more readable than its source."""

import os
import stat
from pathlib import Path

import pytest

from imgcomp.atomic import atomic_output, partial_output
from imgcomp.permissions import Access, Destination, Gate

TIME = 1_234_567_890_123_456_789
ROUTES = pytest.mark.parametrize("middle", ["mid", "mid.imgp"])


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def modes(root):
    return {path.relative_to(root): mode(path) for path in [Path(root), *Path(root).rglob("*")]}


def is_shut(path):
    """Whether the file, or a folder between it and the working directory, keeps all others out."""
    folders = Path(path).parents[:-1]
    return not mode(path) & 0o066 or any(not mode(folder) & 0o011 for folder in folders)


@ROUTES
@pytest.mark.parametrize("root", [0o700, 0o750, 0o755])
def test_files_and_folders_keep_their_modes_and_times(run, photo, model, middle, root):
    photo("in/a-secret/deep/a.png")
    photo("in/open/b.png")
    Path("in/open/tool").write_text("#!/bin/sh")
    Path("in/open/empty").mkdir(0o700)
    wanted = {"": root, "a-secret": 0o700, "open/b.png": 0o664, "open/tool": 0o700}
    for name, bits in wanted.items():
        Path("in", name).chmod(bits)
    os.utime("in/open/b.png", ns=(0, TIME))
    run(f"encode in -o {middle} -m m.imgm")
    run(f"decode {middle} -o out")
    assert modes("out") == modes("in")
    assert mode(middle) == (root if middle == "mid" else 0o600)
    assert Path("out/open/b.png").stat().st_mtime_ns == TIME


@ROUTES
@pytest.mark.parametrize("words", ["home/in", "home/in/sub/a.png", "links"])
@pytest.mark.parametrize("exists", [False, True])
def test_a_closed_folder_above_the_source_counts(run, photo, middle, words, exists):
    photo("home/in/sub/a.png")
    Path("home/in/b.txt").touch()
    Path("home").chmod(0o700)
    Path("links").mkdir()
    Path("links/a.png").symlink_to("../home/in/sub/a.png")
    Path("links/folder").symlink_to("../home/in")
    if exists:
        for name in ("mid/sub", "out/sub"):
            Path(name).mkdir(parents=True)
    run(f"encode {words} -o {middle}{'/' * (middle == 'mid')}")
    run(f"decode {middle} -o out")
    found = [Path(middle), *Path("mid").rglob("*"), *Path("out").rglob("*")]
    files = [path for path in found if path.is_file()]
    assert len(files) >= 2 and all(map(is_shut, files))


def test_a_closed_folder_that_both_share_changes_nothing(run, photo):
    photo("home/in/a.png")
    Path("home").chmod(0o700)
    run("encode home/in -o home/set.imgp")
    run("decode home/set.imgp")
    assert mode("home/set.imgp") == 0o644 and modes("home/set") == modes("home/in")


def test_a_pack_that_was_closed_by_hand_decodes_to_a_closed_folder(run, photo):
    photo("in/a.png")
    run("encode in -o set.imgp")
    run("verify set.imgp")
    Path("set.imgp").chmod(0o600)
    run("decode set.imgp")
    run("decode set.imgp/a.png -o one.png")
    run("encode set.imgp -o merged.imgp")
    run("encode in -o set.imgp --append")
    assert mode("set") == 0o700
    assert mode("one.png") == mode("merged.imgp") == mode("set.imgp") == 0o600


@pytest.mark.parametrize(
    "words",
    [
        "train in --method pca -o out.imgm",
        "map in -m m.imgm -o out.png",
        "inspect m.imgm --image in/0.png -o out.png",
        "outliers in -m m.imgm --heat-maps out",
        "restore in -m som.imgm -o out",
        "eval in -m m.imgm --csv out.csv",
    ],
)
def test_what_is_made_from_private_images_is_private(run, photo, model, words):
    for index in range(4):
        photo(f"in/{index}.png", index)
    Path("in").chmod(0o700)
    if "som" in words:
        run("train in --method som --codebook-size 4 --epochs 1 -o som.imgm")
    run(words)
    files = [path for path in (*Path().glob("out*"), *Path().glob("out/*")) if path.is_file()]
    assert files and all(map(is_shut, files))


def test_a_private_model_stays_private_where_it_is_shipped(run, photo, model):
    photo("in/a.png")
    Path("m.imgm").chmod(0o600)
    run("encode in -o mid -m m.imgm")
    run("encode in -o set.imgp -m m.imgm")
    assert mode(f"mid/{model.id}.imgm") == mode("set.imgp") == 0o600


def test_group_bits_do_not_pass_to_another_group():
    here, elsewhere = Destination(1, frozenset()), Destination(2, frozenset())
    assert [Access(0o660, 1).mode_in(place) for place in (here, elsewhere)] == [0o660, 0o600]
    assert Access(0o664, 1).mode_in(elsewhere) == 0o644
    behind = Access(0o644, 1, frozenset([Gate(7, 0o750, 1)]))
    assert [behind.mode_in(place) for place in (here, elsewhere)] == [0o640, 0o600]
    assert behind.mode_in(Destination(1, frozenset([Gate(8, 0o750, 2)]))) == 0o640


@pytest.mark.parametrize("bits", [0o600, 0o664])
def test_replacing_a_file_keeps_its_mode_from_the_start(model, bits):
    Path("m.imgm").chmod(bits)
    with atomic_output(Path("m.imgm")) as file:
        assert mode(file.name) == bits
    model.save("m.imgm")
    assert mode("m.imgm") == bits
    with partial_output(Path("m.imgm"), 0o666, under_umask=False) as file:
        assert mode(file.name) == bits
