"""What the commands keep, and how they count it."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import imgcomp
from imgcomp.cli import COMMANDS

OUTPUTS = ["out", "out.imgp"]


@pytest.fixture
def folder(photo):
    photo("in/a.png")
    photo("in/b.jpg", 1, quality=100)
    photo("in/c.tif", 2)
    Path("in/notes.txt").write_text("cat")


def fidelities(outcome):
    return [report["fidelity"] for report in outcome.reports.values()]


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize(
    ("flags", "kinds", "renamed"),
    [
        ("", ["samples", "bytes", "bytes", "bytes"], 0),
        ("--identical", ["bytes"] * 4, 0),
        ("-q 70", ["lossy", "lossy", "lossy", "bytes"], 1),
    ],
)
def test_every_command_counts_alike(run, folder, tree, output, flags, kinds, renamed):
    counts = [kinds.count(kind) for kind in ("bytes", "samples", "lossy")]
    line = "{} with the same bytes, {} with the same samples, {} lossy; ".format(*counts)
    for words in (
        f"encode in -o {output} {flags}",
        f"verify {output} --source in",
        f"decode {output} -o back",
    ):
        outcome = run(f"{words} --json")
        assert fidelities(outcome) == kinds and f"{line}{renamed} renamed" in outcome.err
    same = [tree("back").get(name) == data for name, data in sorted(tree("in").items())]
    assert same == [kind == "bytes" for kind in kinds]


def test_the_library_writes_what_the_command_does(run, folder):
    run("encode in -o out -q 60")
    run("decode out -o back")
    for name, decoded in {"a.png": "a.png", "b.jpg": "b.jpg.png"}.items():
        data = imgcomp.encode_file(f"in/{name}", quality=60)
        assert data == Path(f"out/{name}.imgc").read_bytes()
        assert imgcomp.decode_file(data) == Path("back", decoded).read_bytes()


def test_resume_does_not_take_a_lossy_file_for_an_exact_one(run, folder):
    run("encode in -o out -q 70")
    run("encode in -o out --resume", status=1)


@pytest.mark.parametrize("output", OUTPUTS)
def test_damaged_and_foreign_pictures_are_carried(run, folder, tree, output):
    Image.linear_gradient("L").save("in/other.jpg", "JPEG2000")
    run("encode in -o", output)
    Path("in/cut.png").write_bytes(Path("in/a.png").read_bytes()[:900])
    assert "copied as it is" in run("encode in --force -o", output, status=1).err
    run(f"verify {output} --source in")
    run(f"decode {output} -o back")
    assert all(tree("back")[name] == tree("in")[name] for name in ("other.jpg", "cut.png"))


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("flags", ["", "-q 90", "--max-error 1"])
def test_strip_leaves_nothing_private_in_any_file(run, photo, tree, output, flags):
    exif = Image.Exif()
    exif[315] = "Somebody"
    photo("in/a.jpg", quality=30, exif=exif)
    for name, format in {"b.mpo": "MPO", "blob": "JPEG", "c.tif": "TIFF", "d.png": "PNG"}.items():
        photo(f"in/{name}", format=format, exif=exif)
    Path("in/e.xmp").write_text('<x:xmpmeta xmlns:x="adobe:ns:meta/">Somebody</x:xmpmeta>')
    Path("in/cut.jpg").write_bytes(Path("in/a.jpg").read_bytes()[:-900])
    assert "e.xmp" in run(f"encode in -o {output} --strip {flags}", status=1).err
    run(f"verify {output} --source in --strip --exclude e.xmp --exclude cut.jpg")
    run(f"decode {output} -o back")
    assert {"a.jpg", "b.mpo", "blob", "c.tif", "d.png"} <= tree("back").keys()
    assert not any(b"Somebody" in data for data in tree("back").values())
    assert np.array_equal(Image.open("back/a.jpg"), Image.open("in/a.jpg"))


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("flags", ["", "-q 20", "--strip", "--lossless"])
def test_lossy_members_of_a_pack_are_copied(run, folder, model, tree, output, flags):
    run("encode in -o first.imgp -m m.imgm")
    reports = run(f"encode first.imgp -o {output} {flags} --json").reports
    assert [report["psnr"] for report in reports.values()] == [None] * 4
    run(f"verify {output} --source in {'--strip' * (flags == '--strip')}")
    run("decode first.imgp -o first")
    run(f"decode {output} -o second")
    for name in ("a.png", "b.jpg.png", "c.tif"):
        first, second = (Image.open(io.BytesIO(tree(at)[name])) for at in ("first", "second"))
        assert np.array_equal(first, second)


@pytest.mark.parametrize("output", OUTPUTS)
def test_exact_members_take_loss_once_and_lossy_ones_only_by_force(run, folder, output):
    run("encode in -o exact.imgp")
    direct = run("encode in -o direct.imgp -q 60 --json").reports
    second = run(f"encode exact.imgp -o {output} -q 60 --json").reports
    assert [report["psnr"] for report in second.values()] == [r["psnr"] for r in direct.values()]
    run(f"verify {output} --source in")
    forced = run("encode direct.imgp -o forced.imgp -q 20 --force --json").reports
    assert "lossy already" in forced["direct.imgp/b.jpg"]["reason"]
    assert forced["direct.imgp/b.jpg"]["bytes"] < direct["in/b.jpg"]["bytes"]
    run("verify forced.imgp --source in", status=1)


def test_packs_merge_with_their_models(run, photo, models):
    for index, model in enumerate(models):
        photo(f"in{index}/{index}.png", index)
        model.save("m.imgm")
        run(f"encode in{index} -o {index}.imgp -m m.imgm")
    run("encode 0.imgp 1.imgp -o both.imgp")
    both = imgcomp.open_pack("both.imgp")
    assert all(np.array_equal(both[at], imgcomp.open_pack(f"{at}.imgp")[0]) for at in range(2))


@pytest.mark.parametrize("command", COMMANDS)
def test_help_ends_with_two_examples(run, command):
    lines = run(f"{command} --help").out.decode().rstrip().splitlines()
    examples = lines[[line.strip() for line in lines].index("Examples:") + 1 :]
    assert [line.split()[:2] for line in examples] == [["imgcomp", command]] * 2


def test_a_folder_with_a_container_s_name_costs_no_file(run, folder, tree):
    for name in ("a.png.imgc", "notes.txt.imgc"):
        Path("in", name).mkdir()
        Path("in", name, "inner.txt").write_text(name)
    run("encode in -o out")
    run("verify out --source in")
    run("decode out -o back")
    assert tree("back") == tree("in")


def test_labels_in_an_array_whose_channels_come_first_stay_exact(astronaut):
    planes = astronaut[100:228, 160:288].transpose(2, 0, 1).repeat(4, axis=0)
    planes[1] //= 32
    np.save("a.npy", planes)
    decoded = imgcomp.decode(imgcomp.encode_file("a.npy", max_error=9))
    assert np.flatnonzero((decoded == planes).all(axis=(1, 2))).tolist() == [1]


@pytest.mark.parametrize("missing", ["misspelt", "misspelt.tar", "in misspelt"])
def test_force_keeps_a_pack_if_an_input_cannot_be_read(run, folder, missing):
    run("encode in -o set.imgp")
    before = Path("set.imgp").read_bytes()
    assert "set.imgp was not replaced" in run(f"encode {missing} -o set.imgp --force", status=1).err
    assert Path("set.imgp").read_bytes() == before and not list(Path().glob("*.partial"))
