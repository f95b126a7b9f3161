import json
import os
import resource
import signal
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import imgcomp
from imgcomp.batch.jobs import encoding
from imgcomp.formats.pack.reader import PackReader

ENCODE = "encode in -o set.imgp -m m.imgm"
DETAILS_BYTES = 150  # the modes and times of the folder's 13 entries, at most
COMMAND = [sys.executable, "-m", "imgcomp", *ENCODE.split()]


@pytest.fixture
def folder(photo, model):
    for index in range(6):
        photo(f"in/sub/{index}.png", index)
    photo("in/small.jpg", quality=10)
    photo("in/\udcff é\n.bmp")
    np.save("in/deep.npy", np.arange(600, dtype=np.uint16).reshape(2, 10, 10, 3))
    Path("in/labels.json").write_text(json.dumps(list(range(500))))
    Path("in/other.imgp").write_bytes(b"not a pack")
    Path("in/a.png.imgc").write_bytes(b"")
    Path("in/empty").mkdir()


def flip(path, offset):
    data = bytearray(Path(path).read_bytes())
    data[offset] ^= 4
    Path(path).write_bytes(data)


def inside(name):
    reader = PackReader("set.imgp")
    return reader.offsets[reader.number_of(name)] + 40


def statuses(outcome):
    return {name: report["status"] for name, report in outcome.reports.items()}


def test_a_pack_decodes_to_what_a_folder_does_and_is_no_larger(run, folder, tree):
    run(ENCODE)
    run("encode in -o loose -m m.imgm")
    run("verify set.imgp --source in")
    Path("m.imgm").unlink()
    run("decode set.imgp")
    run("decode loose -o back")
    assert tree("set") == tree("back") and Path("set/empty").is_dir()
    names = zlib.compress(b"\n".join(map(os.fsencode, tree("in"))))
    assert (
        Path("set.imgp").stat().st_size
        <= sum(map(len, tree("loose").values())) + len(names) + DETAILS_BYTES
    )
    assert "original" in run("decode set.imgp --force", status=1).err


def test_the_library_reads_what_decode_writes(run, folder):
    run(ENCODE)
    run("decode set.imgp -o back")
    pack = imgcomp.open_pack("set.imgp")
    assert len(pack) == len(pack.names) == 9 and pack.names[:2] == ["deep.npy", "small.jpg"]
    assert np.array_equal(pack[0], np.load("in/deep.npy"))
    for name, pixels in zip(pack.names[1:], list(pack)[1:], strict=True):
        assert np.array_equal(pixels, Image.open(f"back/{name}"))
        assert np.array_equal(pixels, pack[name]) and name in pack
    assert pack.other_names == ["a.png.imgc", "labels.json", "other.imgp"]
    for name in (*pack.other_names, "small.jpg"):
        assert pack.read_bytes(name) == Path("in", name).read_bytes()
    for key in (9, -10, "nothing", "empty", "labels.json", 1.5, None):
        with pytest.raises(imgcomp.Error):
            pack[key]


def test_info_and_single_files(run, folder, model):
    run(ENCODE)
    [report] = run("info set.imgp --json").reports.values()
    assert (report["images"], report["other_files"], report["model"]) == (9, 3, model.id)
    assert run("info set.imgp --list --json").reports["set.imgp/sub/3.png"]["width"] == 128
    assert b"labels.json" in run("info set.imgp --list").out
    run("decode set.imgp/sub/3.png -o three.tif")
    assert np.array_equal(Image.open("three.tif"), imgcomp.open_pack("set.imgp")["sub/3.png"])
    assert "no such file" in run("decode set.imgp/sub/9.png -o x.png", status=1).err


def test_a_pack_is_an_input_like_a_folder(run, folder, tree):
    run("encode in -o set.imgp --lossless")
    run("encode set.imgp -o again.imgp --lossless")
    run("decode set.imgp again.imgp -o x", status=2)
    run("decode set.imgp")
    run("decode again.imgp")
    assert tree("set") == tree("again")
    run("train set.imgp --method pca -o a.imgm")
    run("train in --method pca -o b.imgm")
    assert imgcomp.load_model("a.imgm").id == imgcomp.load_model("b.imgm").id
    assert imgcomp.train("set.imgp", method="pca").id == imgcomp.load_model("b.imgm").id
    run("encode set.imgp -o set.imgp --force", status=2)


def test_packs_in_a_folder_are_opened(run, folder, tree):
    run("encode in/sub -o shards/one.imgp")
    run("decode shards -o back")
    assert set(tree("back")) == {f"one/{index}.png" for index in range(6)}


def test_a_pack_inside_its_own_input(run, folder):
    for _ in range(2):
        run("encode in -o in/set.imgp -m m.imgm --force")
    assert "set.imgp" not in imgcomp.open_pack("in/set.imgp").other_names
    run("verify in/set.imgp")


def test_a_pack_is_as_private_as_its_sources(run, folder):
    Path("in/labels.json").chmod(0o600)
    run(ENCODE)
    assert Path("set.imgp").stat().st_mode & 0o777 == 0o600


def test_large_files_stream_through(run, folder, monkeypatch):
    monkeypatch.setattr(encoding, "MOST_DEFLATED", 100)
    Path("in/film.bin").write_bytes(data := np.random.default_rng(0).bytes(9 << 20))
    run(ENCODE)
    assert imgcomp.open_pack("set.imgp").read_bytes("film.bin") == data
    flip("set.imgp", inside("film.bin"))
    run("decode set.imgp", status=1)
    assert not Path("set/film.bin").exists() and Path("set/labels.json").exists()


@pytest.mark.parametrize("loses_index", [False, True])
def test_damage_costs_one_image_which_can_be_put_back(run, folder, loses_index):
    run(ENCODE)
    sound = Path("set.imgp").read_bytes()
    flip("set.imgp", inside("sub/2.png"))
    if loses_index:
        flip("set.imgp", -10)
    found = statuses(run("decode set.imgp --json", status=1))
    assert [name for name in found if found[name] == "error"] == ["set.imgp/sub/2.png"]
    assert len(found) == 12
    run("repair set.imgp -o new.imgp", status=1)
    assert "1 skipped" in run("verify new.imgp").err
    run("verify new.imgp --source in", status=1)
    run("encode in -o new.imgp -m m.imgm --resume")
    assert Path("new.imgp").read_bytes() == sound


@pytest.mark.parametrize("offset", [1, 5, 7, 30, 2000, -1, -12])
def test_damage_outside_the_records_costs_nothing(run, folder, offset):
    run(ENCODE)
    sound = Path("set.imgp").read_bytes()
    flip("set.imgp", offset)
    assert "repair" in run("verify set.imgp", status=1).err
    assert "12 files" in run("decode set.imgp").err
    run("repair set.imgp -o new.imgp")
    assert Path("new.imgp").read_bytes() == sound


def test_a_ruined_model_can_be_given_again(run, folder, models):
    run(ENCODE)
    flip("set.imgp", 1000)
    flip("set.imgp", 2003)
    assert "model" in run("decode set.imgp -o a", status=1).err
    run("decode set.imgp -o b -m m.imgm")
    run("repair set.imgp -o new.imgp", status=1)
    flip("set.imgp", 10)  # the model's id
    models[1].save("wrong.imgm")
    assert "not the pack's" in run("repair set.imgp -o new.imgp -m wrong.imgm", status=1).err
    run("repair set.imgp -o new.imgp -m m.imgm")
    run("verify new.imgp --source in")


def test_an_existing_pack_is_kept_unless_all_of_it_stays(run, folder, photo):
    run(ENCODE)
    before = Path("set.imgp").stat()
    run(ENCODE, status=1)
    run(f"{ENCODE} --resume -q 30", status=1)
    run(f"{ENCODE} --resume --exclude labels.json", status=1)
    assert set(statuses(run(f"{ENCODE} --resume --json")).values()) == {"skipped"}
    photo("in/sub/1.png", 20)
    Path("in/labels.json").write_text("new")
    found = statuses(run(f"{ENCODE} --resume --json", status=1))
    assert [name for name in found if found[name] == "error"] == ["in/labels.json", "in/sub/1.png"]
    after = Path("set.imgp").stat()
    assert (before.st_ino, before.st_mtime_ns) == (after.st_ino, after.st_mtime_ns)
    photo("in/added.png")
    found = statuses(run(f"{ENCODE} --resume --force --json"))
    assert [name for name in found if found[name] == "ok"] == ["in/added.png", "in/sub/1.png"]
    run("verify set.imgp --source in")


@pytest.mark.parametrize("share", [0, 0.001, 0.6, 0.8, 0.999, 1])
@pytest.mark.parametrize("changes", [False, True])
def test_resume_gives_the_bytes_of_a_whole_run(run, folder, photo, share, changes):
    Path("in/bad.png").write_bytes(b"\x89PNG")
    run(ENCODE, status=1)
    data = Path("set.imgp").read_bytes()
    Path("set.imgp").unlink()
    Path("set.imgp.partial").write_bytes(data[: int(len(data) * share)])
    if changes:
        photo("in/bad.png")
    assert "--resume" in run(ENCODE, status=1).err
    found = statuses(run(f"{ENCODE} --resume --json", status=int(not changes)))
    assert (found["in/sub/0.png"] == "skipped") == (share > 0.5)
    run("encode in -o whole.imgp -m m.imgm -j 1", status=int(not changes))
    assert Path("set.imgp").read_bytes() == Path("whole.imgp").read_bytes()
    assert not Path("set.imgp.partial").exists()


def test_resume_after_a_kill_and_a_full_disk(run, photo, model):
    pixels = photo("in/0.png")
    for index in range(1, 300):
        Image.fromarray(np.roll(pixels, index)).save(f"in/{index}.png", compress_level=0)
    full = subprocess.run(
        COMMAND,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5)),
    )
    assert full.returncode == 1 and full.stderr.count(b"\n") == 1 and b"--resume" in full.stderr
    with subprocess.Popen([*COMMAND, "--resume", "--json"], stdout=subprocess.PIPE) as process:
        next(line for line in process.stdout if b'"ok"' in line)
        assert "another run" in run(f"{ENCODE} --resume", status=1).err
        process.send_signal(signal.SIGKILL)
    assert not Path("set.imgp").exists()
    assert set(statuses(run(f"{ENCODE} --resume --json")).values()) == {"skipped", "ok"}
    run("verify set.imgp --source in")


def test_resume_never_replaces_what_it_cannot_bring_back(run, folder):
    words = "encode in -o set.imgp -q 70 --resume"
    run(words)
    sound = Path("set.imgp").read_bytes()
    Path("in/labels.json").unlink()
    Path("in/labels.json").mkdir()
    run(words, status=1)
    assert Path("set.imgp").read_bytes() == sound
    flip("set.imgp", inside("sub/2.png"))
    flip("set.imgp", -1)
    assert "repair" in run(words, status=1).err and not Path("set.imgp.partial").exists()


def test_embedded_models_and_usage(run, folder):
    run("encode in/sub -o set.imgp --method pca --components 4")
    assert imgcomp.open_pack("set.imgp")[0].shape == (96, 128, 3)
    run("encode in -o b.imgp --embed-model -m m.imgm", status=2)
    run("decode set.imgp -o b.imgp", status=2)
    run("decode set.imgp -o -", status=2)
    run("encode set.imgp", status=2)
    assert "Estimate" in run("encode in -o b.imgp --dry-run").err and not Path("b.imgp").exists()
    assert "not an imgcomp pack" in run("verify in/other.imgp", status=1).err
