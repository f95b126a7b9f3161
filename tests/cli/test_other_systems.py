"""What Windows and macOS need, as far as Linux can stand in for them."""

import errno
import fcntl
import io
import os
import sys
import tarfile
import unicodedata
from pathlib import Path

import pytest

import imgcomp
from imgcomp import system
from imgcomp.batch.jobs.pairing import depends_on
from imgcomp.formats.names import windows_fault

NOT_ON_WINDOWS = (
    *("a:b.txt", "C:x", "why?.txt", "a*", 'a"b', "a|b", "<a>", "a\\b", "a\nb"),
    *("a.", "a ", "sub./a", "sub/.../a", "sub/.. /a"),
    *("NUL", "sub/aux.tar.gz", "Con .txt", "com1/a", "LPT².txt", "conin$"),
)
COMPOSED, DECOMPOSED = "\xe9.txt", "e\u0301.txt"


def pack(*names):
    with imgcomp.create_pack("set.imgp") as new:
        for name in names:
            new.add(name, name.encode())


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(system, "IS_WINDOWS", True)


@pytest.fixture
def blind_disk(monkeypatch):
    """It refuses a folder whose name differs from another's only in case or normal form."""
    make = os.mkdir

    def mkdir(path, mode=0o777):
        folder, name = os.path.split(path)
        for other in Path(folder).iterdir():
            if len({unicodedata.normalize("NFC", one).lower() for one in (other.name, name)}) == 1:
                raise FileExistsError(errno.EEXIST, "File exists", path)
        make(path, mode)

    monkeypatch.setattr(os, "mkdir", mkdir)


def test_ordinary_names_suit_windows():
    names = ".a", "a.b/c d.png", "console.png", "com10", "nul_1", "a.con", "é[1]#%~$.png", " a"
    assert not any(map(windows_fault, names))


def test_names_that_windows_cannot_hold_fail_alone(run, windows, tree):
    pack("fine.txt", *NOT_ON_WINDOWS)
    told = run("decode set.imgp -o out", status=1).err
    assert told.count("Windows cannot hold") == len(NOT_ON_WINDOWS)
    assert tree("out") == {"fine.txt": b"fine.txt"}
    run("decode set.imgp -o all.tar")
    with tarfile.open("all.tar") as archive:
        assert archive.getnames() == ["fine.txt", *NOT_ON_WINDOWS]


def test_a_container_does_not_decode_to_a_name_that_windows_would_trim(run, windows, photo):
    photo("in/a.png")
    run("encode in -o coded")
    Path("coded/a.png.imgc").rename("coded/a.png..imgc")
    assert "ends in '.'" in run("decode coded -o out", status=1).err


@pytest.mark.parametrize("flags", ["", "--force", "--force --resume"])
def test_names_that_the_disk_confuses_fail_alone(run, blind_disk, tree, flags):
    pack("a.txt", "A.txt", "b.txt", "sub/" + COMPOSED, "sub/" + DECOMPOSED)
    told = run(f"decode set.imgp -o out {flags}", status=1).err
    assert "takes out/A.txt and out/a.txt for one name" in told and "2 failed" in told
    assert tree("out") == {name: name.encode() for name in ("a.txt", "b.txt", "sub/" + COMPOSED)}
    assert sorted(path.name for path in Path().iterdir()) == ["out", "set.imgp"]


def test_the_suffix_that_a_command_adds_counts_in_a_confusion(run, blind_disk, photo):
    photo("in/a.png")
    photo("in/A.png", 1)
    photo("in/b.jpg")
    photo("in/B.jpg.png")
    run("encode in -o set.imgp")
    assert "out/a.png.imgc and out/A.png.imgc" in run("encode in -o out", status=1).err
    told = run("decode set.imgp -o converted --format png", status=1).err
    assert "converted/b.jpg.png and converted/B.jpg.png" in told


def test_a_disk_that_tells_case_apart_gets_every_file(run, tree):
    pack(*(names := ("a.txt", "A.txt", "sub/a", "SUB/a", "Sub", COMPOSED, DECOMPOSED)))
    run("decode set.imgp -o out")
    assert tree("out") == {name: name.encode() for name in names}


def test_a_name_that_the_disk_refuses_is_called_that(run, monkeypatch):
    def refuse(source, target):
        raise OSError(errno.EINVAL, "Invalid argument", source)

    pack("why?.txt")
    monkeypatch.setattr(os, "replace", refuse)
    assert "does not allow such a name" in run("decode set.imgp -o out", status=1).err


def test_only_inputs_are_expanded_on_windows(run, windows, photo, tree):
    for name in ("[1]a.png", "[1]b.png", "1c.png"):
        photo(name)
    run("encode [1]*.png --exclude *b.png -o out")
    assert list(tree("out")) == ["[1]a.png.imgc"]
    assert "*.tif" in run("encode *.tif -o out/", status=1).err


def test_a_pipe_that_lacks_a_letter_gets_it_spelled_out(run, photo, monkeypatch):
    photo("細.png")
    run("encode 細.png")
    monkeypatch.setattr(sys, "stdout", pipe := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    run("info 細.png.imgc")
    assert pipe.detach().getvalue().startswith(b"\\u7d30.png.imgc")


def test_the_source_is_known_under_another_spelling():
    Path("photos/out").mkdir(parents=True)
    Path("PHOTOS").symlink_to("photos")  # as `realpath` leaves it on macOS
    assert depends_on("photos/out", str(Path("PHOTOS").absolute()))
    assert not depends_on("photos/..", str(Path("PHOTOS").absolute()))


@pytest.mark.parametrize("output", ["out", "out.imgp"])
def test_macos_flushes_each_copy_and_then_the_drive(run, photo, monkeypatch, output):
    photo("in/a.png")
    photo("in/b.png", 1)
    run(f"encode in -o {output}")
    calls = []
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", "drive", raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda descriptor, call: calls.append(call))
    monkeypatch.setattr(os, "sync", lambda: None)
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append(os.fstat(descriptor).st_ino))
    run(f"verify {output} --source in")
    copies = [path.stat().st_ino for path in Path().glob("out/*" if output == "out" else output)]
    assert sorted(calls[:-1]) == sorted(copies) and calls[-1] == "drive"
