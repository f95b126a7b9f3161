"""A pack keeps equal files once."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import imgcomp
from imgcomp.formats.pack.duplicates import Originals, follow_links, link_head
from imgcomp.formats.pack.reader import PackReader


@pytest.fixture
def files(photo, random, tree):
    """Two photographs and a file of noise; the first and the last have copies."""
    photo("in/a.bmp")
    photo("in/b.bmp", 1)
    Path("in/c.bin").write_bytes(random.bytes(5000))
    for source, copy in ("a.bmp", "d.bmp"), ("c.bin", "e.bin"), ("a.bmp", "f.bmp"):
        shutil.copy(f"in/{source}", f"in/{copy}")
    Path("in/d.bmp").chmod(0o600)
    os.utime("in/d.bmp", ns=(5, 5))
    return tree("in")


def size(path):
    return Path(path).stat().st_size


def owners(path):
    return list(PackReader(path).owners)


def test_a_duplicate_costs_a_few_bytes_and_keeps_its_name_time_and_mode(run, files, tree):
    outcome = run("encode in -o set.imgp --json")
    assert "3 duplicates" in outcome.err
    marked = [name for name, report in outcome.reports.items() if report.get("duplicate")]
    assert marked == ["in/d.bmp", "in/e.bin", "in/f.bmp"]
    run("encode in -o few.imgp --exclude [d-f].*")
    assert size("set.imgp") < size("few.imgp") + 120
    run("verify set.imgp --source in")
    run("decode set.imgp -o out")
    status = Path("out/d.bmp").stat()
    assert tree("out") == files and (status.st_mode & 0o777, status.st_mtime_ns) == (0o600, 5)
    assert run("info set.imgp --json").reports["set.imgp"]["duplicates"] == 3


def test_equal_fingerprints_do_not_make_duplicates(run, files, tree, monkeypatch):
    monkeypatch.setattr("imgcomp.formats.fingerprint.digest_of", lambda chunks: bytes(32))
    run("encode in -o set.imgp")
    run("decode set.imgp -o out")
    assert tree("out") == files


def test_duplicates_outlive_their_original(run, files, tree, photo):
    run("encode in -o set.imgp")
    run("encode set.imgp -o less.imgp --exclude a.bmp --exclude c.bin")
    assert owners("less.imgp") == [0, 1, 2, 1]
    photo("in/a.bmp", 2)
    run("encode in/a.bmp -o set.imgp --append --force")
    assert owners("set.imgp") == [0, 1, 2, 3, 2, 3]
    run("decode set.imgp -o out")
    assert tree("out") == tree("in")


def test_appending_merging_and_the_library_find_duplicates(run, files):
    run("encode in/a.bmp -o a.imgp")
    run("encode in/d.bmp -o d.imgp")
    assert "1 duplicate" in run("encode a.imgp d.imgp -o both.imgp").err
    assert "1 duplicate" in run("encode in/f.bmp -o a.imgp --append").err
    with imgcomp.create_pack("a.imgp", append=True) as pack:
        pack.add("g.bmp", files["a.bmp"])
    assert owners("a.imgp") == [0, 0, 0]
    assert imgcomp.open_pack("a.imgp").read_bytes("g.bmp") == files["a.bmp"]


def test_a_resumed_pack_has_the_same_bytes(run, files):
    run("encode in -o whole.imgp")
    whole, end = Path("whole.imgp").read_bytes(), PackReader("whole.imgp").end_of_records
    for cut in end - 3, end - 12, end - 100:
        Path(f"{cut}.imgp.partial").write_bytes(whole[:cut])
        run(f"encode in -o {cut}.imgp --resume")
        assert Path(f"{cut}.imgp").read_bytes() == whole


def test_streamed_files_are_kept_once(run, random, tree, monkeypatch):
    monkeypatch.setattr("imgcomp.formats.blobs.IN_MEMORY_BYTES", 1000)
    monkeypatch.setattr("imgcomp.batch.jobs.encoding.MOST_DEFLATED", 2000)
    Path("in").mkdir()
    for name, data in zip("abc", [first := random.bytes(5000), first[::-1], first], strict=True):
        Path("in", name).write_bytes(data)
    run("encode in -o set.imgp")
    run("repair set.imgp -o copy.imgp")
    run("decode copy.imgp -o out")
    assert owners("set.imgp") == owners("copy.imgp") == [0, 1, 0] and tree("out") == tree("in")


def damage(offset):
    data = bytearray(Path("set.imgp").read_bytes())
    data[offset] ^= 1
    Path("set.imgp").write_bytes(data)


def test_damage_to_a_link_is_found_and_costs_nothing(run, files):
    run("encode in -o set.imgp")
    sound = Path("set.imgp").read_bytes()
    damage(PackReader("set.imgp").end_of_records - 1)
    assert "f.bmp: the pack is damaged, but not this file" in run("verify set.imgp", status=1).err
    run("repair set.imgp -o sound.imgp")
    assert Path("sound.imgp").read_bytes() == sound


@pytest.mark.parametrize("keeps_index", [True, False])
def test_damage_to_an_original_costs_only_its_copies(run, files, tree, keeps_index):
    run("encode in -o set.imgp")
    damage(PackReader("set.imgp").offsets[2] + 40)
    if not keeps_index:
        damage(-2)
    run("repair set.imgp -o sound.imgp", status=1)
    run("decode sound.imgp -o out")
    assert tree("out") == {name: data for name, data in files.items() if name.endswith("bmp")}
    run("encode in -o sound.imgp --resume")
    assert owners("sound.imgp") == [0, 1, 2, 0, 2, 0]


def test_crafted_links_are_lost():
    file, folder = 8 * 9 + 2, 1
    heads = [file, folder, link_head(1), link_head(3), link_head(1), link_head(6), link_head(2**60)]
    _, heads, offsets = follow_links(np.array(heads, np.uint64), np.arange(10, 17))
    assert heads.tolist() == [file, folder, 0, file, 0, 0, 0]
    assert offsets.tolist() == [10, 11, 0, 10, 0, 0, 0]


def test_the_table_of_originals_agrees_with_a_dict(random):
    table, plain = Originals(500), {}
    for number, value in enumerate(random.integers(0, 400, 500).tolist()):
        digest = (value % 7).to_bytes(8) + value.to_bytes(12)  # most share a slot
        assert table.find(digest) == plain.get(digest)
        if plain.setdefault(digest, number) == number:
            table.add(digest, number)
