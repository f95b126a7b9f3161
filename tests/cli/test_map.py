import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from imgcomp.analysis.mapping import grouping


@pytest.fixture
def mix(sample):
    sources = {
        "grass": (sample("grass"), 12),
        "cat": (sample("chelsea")[100:], 8),
        "deep": (np.kron(sample("grass")[:16], np.full((8, 8), 16, np.uint16)), 6),
    }
    for name, (pixels, count) in sources.items():
        Path("in", name).mkdir(parents=True)
        for index in range(count):
            Image.fromarray(pixels[:96, 20 * index :][:, :128]).save(f"in/{name}/{index}.png")


def groups_by_folder(outcome):
    found = {}
    for name, report in outcome.reports.items():
        found.setdefault(Path(name).parent.name, set()).add(report["group"])
    return found


def test_kinds_of_image_become_groups_from_the_largest_down(run, mix, model):
    expected = {"grass": {0}, "cat": {1}, "deep": {2}}
    assert groups_by_folder(run("map in -o a.png --json")) == expected
    assert groups_by_folder(run("map in -o b.pdf -m m.imgm --json")) == expected
    assert Path("b.pdf").read_bytes().startswith(b"%PDF")
    assert run("map in -o - -j 2").out == Path("a.png").read_bytes()


def test_a_large_collection_is_drawn_by_its_landmarks(run, mix, monkeypatch):
    monkeypatch.setattr(grouping, "MOST_LANDMARKS", 12)
    monkeypatch.setattr(grouping, "_REMOTE_LANDMARKS", 4)
    outcome = run("map in -o a.svg --json")
    assert groups_by_folder(outcome) == {"grass": {0}, "cat": {1}, "deep": {2}}
    assert "12 of 26 images" in Path("a.svg").read_text()


@pytest.mark.parametrize("count", [1, 2, 5])
def test_copies_of_one_image_are_one_group(run, photo, count):
    for index in range(count):
        photo(f"in/$\\bad{{${index} 猫.png")
    assert groups_by_folder(run("map in -o a.png --json")) == {"in": {0}}
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


def test_failures_lose_nothing(run, photo):
    photo("in/a.png")
    Path("in/bad.png").write_text("no image")
    reports = run("map in -o a.png --json", status=1).reports
    assert [report["group"] for report in reports.values()] == [0, None]
    assert "exists" in run("map in/a.png -o a.png", status=1).err
    assert "is an input" in run("map in -o in/a.png -f", status=1).err
    assert "no readable image" in run("map in/bad.png -o b.png", status=1).err
    assert not Path("b.png").exists()
    run("map in -o a.txt", status=2)
    run("map in -o b.png --radius 0", status=2)


def test_the_missing_extra_is_named(run, photo, monkeypatch):
    photo("a.png")
    for name in ("grouping", "survey", "atlas"):
        monkeypatch.delitem(sys.modules, f"imgcomp.analysis.mapping.{name}", raising=False)
    monkeypatch.setitem(sys.modules, "sklearn.cluster", None)
    assert "imgcomp[analysis]" in run("map a.png -o b.png", status=1).err


def test_a_rare_kind_and_a_stray_show_among_very_many(random, monkeypatch):
    monkeypatch.setattr(grouping, "MOST_LANDMARKS", 400)
    traits = random.normal(0, 0.2, (50_000, 14)).astype(np.float32)
    traits[:20, 0] += 6
    traits[20, 1] += 6
    groups, places, _ = grouping.arrange(traits, 1.3, 0, 1)
    assert groups[:21].tolist() == [1] * 20 + [-1] and (groups[21:] == 0).all()
    assert places.shape == (50_000, 2) and 0 <= places.min() < places.max() <= 1


def test_it_says_when_it_finds_no_structure(run, mix):
    assert "no structure" not in run("map in -o a.png").err
    assert (
        "no structure: to a codec these images are of one kind" in run("map in/grass -o b.png").err
    )
    assert "A larger --radius" in run("map in -o c.png --radius 0.001").err
