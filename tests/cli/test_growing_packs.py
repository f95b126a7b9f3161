"""`--append`, `--force` and merging."""

import os
import shutil
from pathlib import Path

import golden
import numpy as np
import pytest
import tifffile

import imgcomp
from imgcomp.batch.outputs import packing
from imgcomp.formats.builtin import FIRST_MIXTURE, MIXTURES
from imgcomp.formats.pack.reader import PackReader


@pytest.fixture
def first(run, photo, model):
    """A pack whose sources are gone. Returns its images."""
    for index in range(3):
        photo(f"old/{index}.png", index)
    Path("old/notes.txt").write_text("first")
    os.utime("old/1.png", (0, 1000))
    run("encode old -o set.imgp -m m.imgm")
    Path("old").rename("away")
    photo("new/3.png", 3)
    return images("set.imgp")


def images(path):
    pack = imgcomp.open_pack(path)
    return {name: pack[name].tobytes() for name in pack.names}


def statuses(outcome):
    return {Path(name).name: report["status"] for name, report in outcome.reports.items()}


@pytest.mark.parametrize("options", ["--lossless", "-q 30", "-m other.imgm"])
def test_append_takes_any_options_and_needs_no_earlier_source(run, first, models, options):
    models[1].save("other.imgm")
    run(f"encode new -o set.imgp --append {options}")
    run(f"encode new -o alone.imgp {options}")
    assert [*images("set.imgp").items()] == [*(first | images("alone.imgp")).items()]
    run("decode set.imgp -o out")
    assert (
        Path("out/notes.txt").read_text() == "first" and Path("out/1.png").stat().st_mtime == 1000
    )


def test_append_skips_the_same_source_and_replaces_another_only_by_force(run, first, photo):
    before = Path("set.imgp").read_bytes()
    Path("away/0.png").unlink()
    assert {*statuses(run("encode away -o set.imgp --append --json")).values()} == {"skipped"}
    pixels = photo("away/1.png", 9)
    Path("away/notes.txt").write_text("second")
    found = statuses(run("encode away -o set.imgp --append --json", status=1))
    assert found == {"1.png": "error", "2.png": "skipped", "notes.txt": "error"}
    assert Path("set.imgp").read_bytes() == before
    run("encode away -o set.imgp --append --force --lossless")
    pack = imgcomp.open_pack("set.imgp")
    assert pack.names == [*first] and pack[0].tobytes() == first["0.png"]
    assert np.array_equal(pack[1], pixels) and pack.read_bytes("notes.txt") == b"second"
    assert {path.name for path in Path().iterdir()} == {"set.imgp", "m.imgm", "away", "new"}


def test_resume_does_not_take_what_other_options_made(run, first):
    run("encode new -o set.imgp --append --lossless")
    shutil.copy2("new/3.png", "away")
    found = statuses(run("encode away -o set.imgp --resume --lossless --json", status=1))
    assert (found["0.png"], found["3.png"]) == ("error", "skipped")
    run("encode away -o set.imgp --resume --lossless --force")
    run("encode away -o whole.imgp --lossless")
    assert Path("set.imgp").read_bytes() == Path("whole.imgp").read_bytes()


@pytest.mark.parametrize("share", [0.1, 0.6, 0.99])
def test_an_append_can_be_resumed(run, first, photo, share):
    photo("new/4.png", 4)
    shutil.copy("set.imgp", "whole.imgp")
    run("encode new -o whole.imgp --append --lossless")
    whole = Path("whole.imgp").read_bytes()
    Path("set.imgp.partial").write_bytes(whole[: int(len(whole) * share)])
    found = statuses(run("encode new -o set.imgp --append --lossless --resume --json"))
    assert Path("set.imgp").read_bytes() == whole
    assert share < 0.9 or found["3.png"] == "skipped"


def test_append_keeps_every_file_decodable(run, photo, tree):
    photo("old/a.jpg", quality=100)
    photo("old/b.jpg.png")
    for name in ("old/folder/x", "old/file", "new/a.jpg.png/x", "new/folder", "new/file/x"):
        Path(name).parent.mkdir(exist_ok=True, parents=True)
        Path(name).touch()
    photo("new/b.jpg", quality=100)
    run("encode old -o set.imgp -q 20")
    assert "3 failed" in run("encode new -o set.imgp -q 20 --append", status=1).err
    run("decode set.imgp")
    assert {*tree("set")} == {"a.jpg.png", "b.jpg.png", "b.jpg", "folder/x", "file"}


def test_append_needs_a_sound_pack(run, first):
    run("encode new -o folder --append", status=2)
    run("encode new -o fresh.imgp --append")
    data = bytearray(Path("set.imgp").read_bytes())
    data[PackReader("set.imgp").offsets[1] + 40] ^= 1
    for content, advice in ((data, "repair"), (b"text", "not an imgcomp pack")):
        Path("set.imgp").write_bytes(content)
        assert advice in run("encode new -o set.imgp --append --force", status=1).err
        assert Path("set.imgp").read_bytes() == content


def test_a_pack_of_version_1_grows_and_is_repaired(run, photo):
    shutil.copy(golden.FOLDER / "collection.imgp", "set.imgp")
    before = images("set.imgp")
    run("repair set.imgp -o sound.imgp")
    pixels = photo("new/3.png")
    run("encode new -o set.imgp --append --lossless")
    assert images("sound.imgp") == before
    assert images("set.imgp") == before | {"3.png": pixels.tobytes()}


def test_files_that_would_go_are_named_and_those_that_went_are_reported(run, first):
    error = run("encode new -o set.imgp --resume", status=1).err
    assert "0.png, 1.png, 2.png, notes.txt" in error and "--append" in error
    assert "--force" not in error and images("set.imgp") == first
    shutil.copy("away/0.png", "new")
    error = run("encode new -o set.imgp --force --quiet").err
    assert [line.split(": ")[1] for line in error.splitlines()] == [
        f"set.imgp/{name}" for name in ("1.png", "2.png", "notes.txt")
    ]


def test_a_model_that_no_file_uses_is_not_shipped(run, first):
    run("encode new -o exact.imgp -m m.imgm --lossless-for *")
    assert not PackReader("exact.imgp").catalogue.models
    run("verify exact.imgp --source new")
    assert {path.name for path in Path().iterdir()} == {
        "set.imgp",
        "exact.imgp",
        "m.imgm",
        "away",
        "new",
    }


def test_merged_packs_keep_their_images_times_and_only_the_models_in_use(run, first, models):
    models[1].save("other.imgm")
    run("encode new -o second.imgp -m other.imgm")
    run("encode set.imgp second.imgp -o both.imgp")
    assert images("both.imgp") == first | images("second.imgp")
    assert PackReader("both.imgp").catalogue.models.keys() == {model.id for model in models}
    run("decode both.imgp")
    assert Path("both/1.png").stat().st_mtime == 1000
    run("encode both.imgp -o less.imgp --exclude 3.png")
    assert images("less.imgp") == first
    assert PackReader("less.imgp").catalogue.models.keys() == {models[0].id}
    assert list(PackReader("less.imgp").heads) == list(PackReader("set.imgp").heads)
    found = statuses(run("encode away -o less.imgp --resume --json", status=1))
    assert "skipped" not in found.values()  # they are lossy, though an exact run copied them


def test_a_damaged_image_is_an_error_and_is_carried(run):
    Path("in").mkdir()
    Path("in/cut.png").write_bytes(data := b"\x89PNG\r\n\x1a\n")
    run("encode in -o set.imgp", status=1)
    assert imgcomp.open_pack("set.imgp").read_bytes("cut.png") == data


def test_stripping_a_pack_gives_what_stripping_its_sources_does(run, photo, tree):
    grey = photo("in/a.jpg", comment="secret")[..., 0]
    photo("in/b.bmp")
    photo("in/0.0", format="png")
    Path("in/notes.txt").write_text("text")
    tifffile.imwrite("in/stack.tif", np.stack([grey] * 5), imagej=True, truncate=True)
    for name, subifds in ("levels", 0), ("sublevels", 1):
        with tifffile.TiffWriter(f"in/{name}.tif") as file:
            file.write(grey, description="secret", subifds=subifds, metadata=None)
            file.write(grey[::2, ::2], subfiletype=1, metadata=None)
    run("encode in -o whole.imgp")
    run("encode whole.imgp -o later.imgp --strip")
    run("verify later.imgp --source in --strip")
    run("encode in -o first.imgp --strip")
    run("decode later.imgp first.imgp")
    assert tree("later") == tree("first") and b"secret" not in b"".join(tree("later").values())


def test_an_existing_pack_is_refused_with_advice_that_loses_nothing(run, first):
    assert "--append adds to it" in run("encode new -o set.imgp", status=1).err


@pytest.mark.parametrize("output", ["out", "out.imgp"])
def test_naming_the_default_quality_resumes_work_that_left_it_unsaid(run, photo, model, output):
    photo("in/a.png")
    run(f"encode in -o {output} -m m.imgm")
    photo("in/b.png", 1)
    run(f"encode in -o {output} -m m.imgm --resume -q 71", status=1)
    outcome = run(f"encode in -o {output} -m m.imgm --resume -q 70 --force --json")
    assert statuses(outcome) == {"a.png": "skipped", "b.png": "ok"}


@pytest.mark.parametrize(
    ("target", "recipe"),
    [("-q 70", "9e37b730"), ("--psnr 38", "3c6952d9"), ("--lossless", "d288989f")],
)
def test_a_pack_with_the_first_release_s_recipe_resumes(run, photo, monkeypatch, target, recipe):
    """The recipes are from packs that it wrote; the first with no target."""
    photo("in/a.png")
    with monkeypatch.context() as first_release:
        first_release.setitem(MIXTURES, "medium", FIRST_MIXTURE)
        first_release.setattr(packing, "_id_of", lambda _: bytes.fromhex(recipe + FIRST_MIXTURE))
        run(f"encode in -o set.imgp {target}")
    photo("in/b.png", 1)
    outcome = run(f"encode in -o set.imgp {target} --resume --json")
    assert statuses(outcome) == {"a.png": "skipped", "b.png": "ok"}
    run("verify set.imgp --source in")


def test_a_name_that_loss_would_make_too_long_stays_exact(run, photo, tree):
    photo(f"in/{'n' * 250}.jpg", quality=100)
    run("encode in -o set.imgp -q 30")
    run("decode set.imgp")
    assert tree("set") == tree("in")


def test_the_summary_tells_of_images_that_were_spared_a_second_loss(run, first):
    assert "Copied 3 images that had loss already" in run("encode set.imgp -o b.imgp -q 20").err
    assert "Copied" not in run("encode set.imgp -o c.imgp -q 20 --force").err
