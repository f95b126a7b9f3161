from pathlib import Path

import pytest

from imgcomp.formats.container import Section, read_container, write_container


@pytest.fixture(autouse=True)
def encoded(run, photo, model):
    photo("in/a.png")
    photo("in/small.jpg", quality=10, optimize=True)
    Path("in/labels.txt").write_text("cat")
    return run("encode in -o out -m m.imgm --json").reports


def test_it_measures_the_reported_quality_and_writes_nothing(run, encoded, tree):
    before = tree(".")
    reports = run("verify out --source in --json").reports
    assert reports["out/a.png.imgc"]["psnr"] == encoded["in/a.png"]["psnr"]
    assert tree(".") == before


@pytest.mark.parametrize("pattern", ["a.png.imgc", "small.jpg.imgc", "*.imgm"])
def test_a_flipped_bit_fails(run, pattern):
    path = next(Path("out").glob(pattern))
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 4
    path.write_bytes(data)
    assert run("verify out --json", status=1).reports[str(path)]["status"] == "error"


@pytest.mark.parametrize("name", ["a.png", "small.jpg", "labels.txt", "new.png", "new.txt"])
def test_a_changed_or_new_source_fails(run, photo, name):
    photo(f"in/{name}", 3, format="png")
    [line] = run("verify out --source in --quiet", status=1).err.splitlines()
    assert name in line


def test_a_link_to_the_source_is_no_copy(run):
    Path("out/labels.txt").unlink()
    Path("out/labels.txt").symlink_to("../in/labels.txt")
    assert "labels.txt" in run("verify out --source in", status=1).err


def test_excluded_sources_are_not_required(run):
    Path("in/new.tmp").touch()
    assert "none is missing" in run("verify out --source in --exclude *.tmp").err


def test_nothing_to_verify_is_no_success(run):
    assert "nothing" in run("verify in", status=1).err
    assert "typo" in run("verify out --source typo", status=1).err


def test_an_exact_container_with_other_pixels_is_no_copy(run, photo):
    photo("in/a.png")
    photo("other/a.png", 5)
    run("encode in -o out --lossless --force")
    run("encode other -o wrong --lossless")
    right, wrong = (
        read_container(Path(f"{name}/a.png.imgc").read_bytes()) for name in ("out", "wrong")
    )
    Path("out/a.png.imgc").write_bytes(
        write_container(right | {Section.PIXELS: wrong[Section.PIXELS]})
    )
    assert "promises 0" in run("verify out --source in", status=1).err
