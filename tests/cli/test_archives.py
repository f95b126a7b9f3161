"""Tar and zip archives as inputs, and as the output of `decode`."""

import gzip
import io
import os
import random
import stat
import tarfile
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from archive_files import image_file, read_tar, write_tar

import imgcomp
from imgcomp.errors import Error
from imgcomp.inputs.archives import unpacking
from imgcomp.inputs.walk import Selection, find_inputs

FOLDER = {"type": tarfile.DIRTYPE}
SHARD = [  # not in the order of their names
    ("z/9.jpg", image_file(0, "jpeg"), {"mode": 0o444, "mtime": 1_700_000_000.25}),
    ("z/9.cls", b"3", {"mode": 0o444, "mtime": 1_700_000_001}),
    ("closed", b"", FOLDER | {"mode": 0o750, "mtime": 5}),
    ("closed/1.json", b'{"a": 1}', {"mode": 0o644}),
    ("closed/1.bmp", image_file(1, "bmp"), {"mode": 0o755}),
    ("empty", b"", FOLDER | {"mode": 0o755}),
    ("é/" + "long" * 40 + ".ppm", image_file(2, "ppm"), {"mode": 0o640}),
    ("nothing.txt", b"", {"mode": 0o644}),
]
FILES = {name: data for name, data, fields in SHARD if "type" not in fields}


def listed(folder="."):
    return sorted(os.listdir(folder))  # noqa: PTH208


def errors(outcome):
    reports = outcome.reports.items()
    return {name: report["reason"] for name, report in reports if report["status"] == "error"}


@pytest.fixture
def passes(monkeypatch):
    """Counts the passes through compressed streams, whose blocks are made small."""
    monkeypatch.setattr(unpacking, "BLOCK_BYTES", 512)
    started, blocks = [], unpacking.Unpacked._blocks

    def counted(self):
        started.append(self)
        yield from blocks(self)

    monkeypatch.setattr(unpacking.Unpacked, "_blocks", counted)
    return started


@pytest.mark.parametrize("kind", ["tar", "tar.gz", "tar.bz2", "txz", "tar.zst", "ZIP"])
def test_a_shard_survives_the_trip(run, kind):
    write_tar("first.tar", SHARD)
    run("encode first.tar -o first.imgp")
    run("verify first.imgp --source first.tar")
    run(f"decode first.imgp -o shard.{kind}")
    run(f"verify first.imgp --source shard.{kind}")
    run(f"encode shard.{kind} -o second.imgp")
    run("decode second.imgp -o last.tar")
    expected = read_tar("first.tar")
    if kind == "ZIP":  # its times are whole seconds
        expected = [(name, mode, int(time), data) for name, mode, time, data in expected]
        assert zipfile.ZipFile("shard.ZIP").read("z/9.jpg") == FILES["z/9.jpg"]
    elif kind != "tar.zst":
        assert read_tar(f"shard.{kind}") == expected
    assert read_tar("last.tar") == expected
    assert len(listed()) == 5


def test_an_archive_goes_to_a_folder_of_containers_and_back(run, tree, model):
    write_tar("in.tgz", [*SHARD, ("a.png", image_file(3))], "w:gz")
    assert "give -o" in run("encode in.tgz", status=2).err
    run("encode in.tgz -o coded -m m.imgm --lossless-for *.bmp --lossless-for *.ppm")
    run("verify coded --source in.tgz")
    with tarfile.open("coded.tgz", "w:gz") as archive:
        archive.add("coded", ".")
    Path("m.imgm").unlink()
    run("verify coded.tgz --source in.tgz")
    assert run("info coded.tgz --json").reports["coded.tgz/a.png.imgc"]["model"] == model.id
    run("decode coded.tgz -o out")
    found = tree("out")
    assert found.pop("a.png") and found == FILES  # the JPEG stays beside its label
    assert Path("out/empty").is_dir() and Path("out/z/9.cls").stat().st_mtime == 1_700_000_001


def test_one_member_can_be_named(run):
    write_tar("in.tar", SHARD)
    run("encode in.tar/z/9.jpg -o one.imgc")
    assert imgcomp.decode_file("one.imgc") == FILES["z/9.jpg"]
    assert "no such file" in run("encode in.tar/z/8.jpg -o two.imgc", status=1).err


def test_an_archive_in_a_folder_or_a_list_stays_a_file(run, tree):
    Path("in.tar").mkdir()
    write_tar("in.tar/shard.tar", SHARD)
    Path("list").write_text("in.tar/shard.tar\n")
    run("encode in.tar -o a.imgp")
    run("decode a.imgp -o out")
    assert tree("out") == tree("in.tar")
    assert "not an image" in run("encode --files-from list -o b.imgp", status=1).err


def test_shards_merge_and_joined_ones_lose_nothing(run):
    for number in 0, 1:
        write_tar(f"{number}.tar", [("d", b"", FOLDER), (f"./d/{number}.png", image_file(number))])
    Path("both.tar").write_bytes(Path("0.tar").read_bytes() + Path("1.tar").read_bytes())
    for inputs in "0.tar 1.tar", "both.tar":
        run(f"encode {inputs} -o set.imgp --force")
        assert imgcomp.open_pack("set.imgp")._reader.names == ["d", "d/0.png", "d/1.png"]
    assert "would both be written" in run("encode 0.tar both.tar -o x.imgp", status=2).err


def test_sidecars_are_read_in_an_archive(run):
    pixels = np.random.default_rng(0).integers(0, 200, (32, 32)).astype(np.uint8)
    pgm, declared = b"P5 32 32 255 " + pixels.tobytes(), b"<NoDataValue>40</NoDataValue>"
    write_tar("in.tgz", [("a.pgm.aux.xml", declared), ("a.pgm", pgm)], "w:gz")
    run("encode in.tgz -o set.imgp --max-error 30")
    decoded = imgcomp.open_pack("set.imgp")[0]
    assert (decoded != pixels).any() and ((decoded == 40) == (pixels == 40)).all()


def test_training_reads_an_archive_as_it_reads_the_folder(run, photo):
    for index in range(3):
        photo(f"in/{index}.png", index)
    with tarfile.open("in.tar.gz", "w:gz") as archive:
        archive.add("in")
    assert imgcomp.train("in.tar.gz", method="pca").id == imgcomp.train("in", method="pca").id
    run("train in.tar.gz -o m.imgm --method pca")


@pytest.mark.parametrize("words", ["-j 2", "processes", "cluster"])
def test_a_compressed_tar_is_listed_and_then_read_once(run, passes, words, monkeypatch, request):
    members = [
        (f"{n}.{end}", data)
        for n in range(40)
        for end, data in (("png", image_file(n)), ("cls", b"1"))
    ]
    write_tar("in.tgz", members, "w:gz")
    if words == "processes":
        monkeypatch.setattr("imgcomp.batch.workers.runner.FILES_FOR_PROCESSES", 10)
    elif words == "cluster":
        words = f"--scheduler {request.getfixturevalue('cluster').scheduler_address}"
    words = words.replace("processes", "-j 2")
    run(f"encode in.tgz -o set.imgp {words}")
    assert len(passes) == 2
    run(f"decode set.imgp -o out.tar {words}")
    assert [name for name, *_ in read_tar("out.tar")] == [name for name, _ in members]
    run("verify set.imgp --source in.tgz")
    assert len(passes) == 4 and listed() == ["in.tgz", "out.tar", "set.imgp"]


def test_reading_in_any_order_takes_a_few_passes(passes):
    members = [(str(number), os.urandom(3000)) for number in range(60)]
    write_tar("in.tgz", members, "w:gz")
    items = list(find_inputs(Selection(["in.tgz"])))
    assert {item.name: item.read() for item in reversed(items)} == dict(members)
    assert len(passes) == 4


@pytest.mark.parametrize("kind", ["tar", "tgz", "zip"])
def test_large_members_stay_out_of_memory(run, kind, monkeypatch, tree):
    monkeypatch.setattr("imgcomp.formats.blobs.IN_MEMORY_BYTES", 2000)
    monkeypatch.setattr("imgcomp.batch.jobs.encoding.MOST_DEFLATED", 3000)
    files = {"a.ppm": image_file(0, "ppm", 64), "b.bin": os.urandom(9000)}
    write_tar("first.tar", files.items())
    run("encode first.tar -o first.imgp")
    run(f"decode first.imgp -o in.{kind}")
    assert not any(type(item.source) is bytes for item in find_inputs(Selection([f"in.{kind}"])))
    run(f"encode in.{kind} -o set.imgp")
    run("decode set.imgp -o out")
    assert tree("out") == files


@pytest.mark.parametrize("output", ["set.imgp", "deep/out"])
def test_unsafe_members_are_refused_and_the_others_kept(run, output):
    bad = {
        "../up.txt": ({}, "lead out"),
        "a/../../up.txt": ({}, "lead out"),
        f"{Path.cwd()}/root.txt": ({}, "lead out"),
        "..\\up.txt": ({}, "lead out"),
        "C:/drive.txt": ({}, "lead out"),
        "../folder": (FOLDER, "lead out"),
        "soft": ({"type": tarfile.SYMTYPE, "linkname": "good.txt"}, "link"),
        "hard": ({"type": tarfile.LNKTYPE, "linkname": "good.txt"}, "link"),
        "device": ({"type": tarfile.CHRTYPE}, "device"),
        "pipe": ({"type": tarfile.FIFOTYPE}, "pipe"),
        "twice": ({}, "several files of this name"),
    }
    members = [(name, b"", fields) for name, (fields, _) in bad.items()]
    write_tar("in.tar", [("good.txt", b"good"), *members, ("./twice", b"again")])
    found = errors(run(f"encode in.tar --json -o {output}", status=1))
    assert found.keys() == {f"in.tar/{name}" for name in bad}
    assert all(words in found[f"in.tar/{name}"] for name, (_, words) in bad.items())
    if output == "set.imgp":
        assert imgcomp.open_pack(output)._reader.names == ["good.txt"]
    else:
        assert (listed(), listed("deep"), listed(output)) == (
            ["deep", "in.tar"],
            ["out"],
            ["good.txt"],
        )


def test_a_link_in_the_output_folder_is_not_followed(run):
    write_tar("in.tar", [("d/a.txt", b"a"), ("d/e", b"", FOLDER)])
    for folder in "out", "elsewhere":
        Path(folder).mkdir()
    Path("out/d").symlink_to("../elsewhere")
    assert len(errors(run("encode in.tar -o out --json", status=1))) == 2
    assert listed("elsewhere") == []


def test_a_private_archive_gives_private_outputs(run):
    write_tar("in.tar", [("a.txt", b"a", {"mode": 0o644})])
    Path("in.tar").chmod(0o600)
    run("encode in.tar -o set.imgp")
    run("encode in.tar -o folder")
    run("decode set.imgp -o out.tar")
    modes = [Path(name).stat().st_mode & 0o077 for name in ("set.imgp", "folder", "out.tar")]
    assert modes == [0, 0, 0] and read_tar("out.tar")[0][1] == 0o644


def test_a_closed_folder_stays_closed_in_an_archive(run, photo):
    photo("in/closed/a.png")
    photo("in/open/b.png")
    Path("in/closed").chmod(0o700)
    run("encode in -o set.imgp")
    run("decode set.imgp -o out.tar")
    found = [(name, mode) for name, mode, *_ in read_tar("out.tar")]
    assert found == [("closed", 0o700), ("closed/a.png", 0o644), ("open/b.png", 0o644)]


def test_zips_as_other_systems_write_them(run, tree):
    with zipfile.ZipFile("in.zip", "w") as archive:
        windows = zipfile.ZipInfo("dir\\a.txt")
        windows.create_system = 0
        archive.writestr(windows, b"windows")
        archive.writestr("caf__.txt", b"mac")
        archive.writestr("bz.txt", b"bzip" * 99, zipfile.ZIP_BZIP2)
        archive.writestr("lz.txt", b"lzma" * 9999, zipfile.ZIP_LZMA)
        link = zipfile.ZipInfo("link")
        link.external_attr = (stat.S_IFLNK | 0o777) << 16
        archive.writestr(link, "lz.txt")
    Path("in.zip").write_bytes(Path("in.zip").read_bytes().replace(b"caf__", "café".encode()))
    assert list(errors(run("encode in.zip -o out --json", status=1))) == ["in.zip/link"]
    assert tree("out") == {
        **{"dir/a.txt": b"windows", "café.txt": b"mac"},
        **{"bz.txt": b"bzip" * 99, "lz.txt": b"lzma" * 9999},
    }


def test_an_encrypted_or_damaged_zip_says_so(run):
    with zipfile.ZipFile("in.zip", "w") as archive:
        archive.writestr("a.txt", b"some words")
        archive.writestr("b.txt", b"more")
    sound = Path("in.zip").read_bytes()
    Path("in.zip").write_bytes(sound.replace(b"some", b"same"))
    found = errors(run("encode in.zip -o out --json", status=1))
    assert list(found) == ["in.zip/a.txt"] and listed("out") == ["b.txt"]
    data = bytearray(sound)
    data[sound.index(b"PK\1\2") + 8] |= 1
    Path("locked.zip").write_bytes(data)
    assert "is encrypted" in run("encode locked.zip -o none", status=1).err


def test_an_archive_that_expands_too_far_is_refused_from_its_headers(run, passes):
    member = tarfile.TarInfo("zeros")
    member.size = 10**10
    Path("in.tgz").write_bytes(gzip.compress(member.tobuf() + bytes(10**6)))
    with zipfile.ZipFile("in.zip", "w") as archive:
        archive.writestr("zeros", b"")
        archive.filelist[0].file_size = 10**9
    for name in "in.tgz", "in.zip":
        assert "200 times its size" in run(f"encode {name} -o out", status=1).err
    assert passes[0]._following * 512 <= io.DEFAULT_BUFFER_SIZE


def test_a_stream_of_padding_counts_against_the_limit(run, monkeypatch):
    monkeypatch.setattr("imgcomp.inputs.archives.archive.FREE_BYTES", 10**6)
    Path("in.tgz").write_bytes(gzip.compress(bytes(10**7)))
    assert "200 times its size" in run("encode in.tgz -o out", status=1).err


@pytest.mark.parametrize(
    ("change", "words", "kept"),
    [
        (lambda data: data[:1024], "cut short", ["a"]),
        (lambda data: data[:1100], "cut short", ["a"]),
        (lambda data: data[:1800], "cut short", ["a"]),
        (lambda data: data[:1024] + b"?" + data[1025:], "damaged after 1,024 bytes", ["a"]),
        (lambda data: gzip.compress(data)[:-9], "cut short", None),
        (lambda data: gzip.compress(data)[:-8] + bytes(8), "damaged", None),
        (lambda data: b"words" * 500, "not a tar archive", None),
        (lambda data: b"", "not a tar archive", None),
    ],
)
def test_a_damaged_tar_is_an_error(run, change, words, kept):
    write_tar("in.tar", [("a", b"1"), ("b", b"2" * 600)])
    Path("in.tar").write_bytes(change(Path("in.tar").read_bytes()))
    assert words in errors(run("encode in.tar -o out --json", status=1))["in.tar"]
    assert (listed("out") if Path("out").exists() else None) == kept


def test_mutated_archives_give_errors_of_ours(run):
    write_tar("sound.tar", SHARD)
    run("encode sound.tar -o set.imgp")
    run("decode set.imgp -o sound.zip")
    run("decode set.imgp -o sound.tgz")
    chance, intact = random.Random(0), 0
    for number in range(450):
        kind = ("tar", "zip", "tgz")[number % 3]
        data = bytearray(
            Path(f"sound.{kind}").read_bytes().rstrip(b"\0") + bytes(1024 * (kind == "tar") + 4)
        )
        for _ in range(chance.randint(1, 4)):
            data[chance.randrange(len(data))] = chance.choice([0, 255, chance.randrange(256)])
        Path(name := f"{number}.{kind}").write_bytes(data)
        for item in find_inputs(Selection([name])):
            with suppress(Error):
                intact += item.is_file and item.read() in FILES.values()
    assert intact > 500


def test_an_archive_appears_whole_or_not_at_all(run):
    write_tar("in.tar", SHARD)
    run("encode in.tar -o set.imgp")
    Path("out.zip").write_text("mine")
    assert "exists" in run("decode set.imgp -o out.zip", status=1).err
    assert "an input" in run("decode in.tar -o in.tar --force", status=2).err
    data = bytearray(Path("set.imgp").read_bytes())
    data[imgcomp.open_pack("set.imgp")._reader.offsets[4] + 20] ^= 1
    Path("set.imgp").write_bytes(data)
    assert "was not written" in run("decode set.imgp -o out.zip --force", status=1).err
    assert Path("out.zip").read_text() == "mine" and listed() == ["in.tar", "out.zip", "set.imgp"]
    run("decode set.imgp -o out.zip --force --exclude 1.bmp")
    assert len(zipfile.ZipFile("out.zip").namelist()) == len(SHARD) - 1
