import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image


@pytest.fixture(autouse=True)
def encoded(run, photo, model):
    photo("in/sub/a.png")
    photo("in/b.bmp", 1)
    run("encode in -o out -m m.imgm")


def test_the_kept_model_is_found_in_a_parent_even_after_retraining(run, models):
    models[1].save("m.imgm")
    run("decode out/sub/a.png.imgc -o a.png -m m.imgm")
    assert Image.open("a.png").size == (128, 96)


def test_missing_wrong_and_damaged_models_each_have_their_message(run, models):
    kept = Path(f"out/{models[0].id}.imgm")
    kept.write_bytes(kept.read_bytes()[:-1])
    assert "damaged" in run("decode out -o back", status=1).err
    kept.unlink()
    assert "missing" in run("decode out -o back", status=1).err
    models[1].save("other.imgm")
    assert "wrong model" in run("decode out -o back -m other.imgm", status=1).err
    run("decode out -o back -m m.imgm")


def test_a_damaged_container_costs_no_other(run, tree):
    path = Path("out/b.bmp.imgc")
    path.write_bytes(path.read_bytes()[:-5])
    assert "damaged" in run("decode out -o back", status=1).err
    assert tree("back").keys() == {"sub/a.png"}


def test_without_an_output_nothing_is_replaced(run):
    Path("out/b.bmp").write_text("the original")
    run("decode out --force", status=1)
    assert Path("out/b.bmp").read_text() == "the original"
    assert Path("out/sub/a.png").exists()


@pytest.mark.parametrize(
    ("words", "name", "format"),
    [
        ("", "out/b.bmp", "BMP"),
        ("-o c.tif", "c.tif", "TIFF"),
        ("-o c", "c", "BMP"),
        ("--format png", "out/b.bmp.png", "PNG"),
        ("--format .BMP -o back/", "back/b.bmp", "BMP"),
    ],
)
def test_names_and_formats(run, words, name, format):
    run(f"decode out/b.bmp.imgc {words}")
    assert Image.open(name).format == format


def test_a_renamed_container_gains_its_extension(run):
    shutil.copy("out/b.bmp.imgc", "out/c.imgc")
    run("decode out/c.imgc")
    assert Image.open("out/c.bmp").format == "BMP"


def test_formats_that_cannot_serve(run):
    run("decode out --format xyz", status=2)
    run("decode out/b.bmp.imgc --format png -o c.tif", status=2)
    run("decode out/b.bmp.imgc -o c.xyz", status=1)
    np.save("bands.npy", np.zeros((4, 4, 7), np.uint16))
    run("encode bands.npy")
    run("decode bands.npy.imgc -o c.png", status=1)
    assert not list(Path().glob("c.*")) and not list(Path().glob(".*"))


def test_a_stored_file_can_be_converted(run, photo):
    photo("a.jpg", quality=20)
    run("encode a.jpg --lossless")
    run("decode a.jpg.imgc --format png")
    assert np.array_equal(Image.open("a.jpg.png"), Image.open("a.jpg"))


def test_two_containers_for_one_name_are_refused(run, photo):
    photo("a.jpg", quality=100)
    run("encode a.jpg -o out/ -m m.imgm")
    shutil.copy("out/sub/a.png.imgc", "out/a.jpg.png.imgc")
    assert "back/a.jpg.png" in run("decode out -o back --force", status=2).err
    assert not Path("back").exists()


def test_resume_compares_with_what_it_would_write(run):
    run("decode out -o back --format tif")
    Path("back/b.bmp.tif").write_text("edited")
    reports = run("decode out -o back --format tif --resume --json", status=1).reports
    assert [report["status"] for report in reports.values()] == ["error", "skipped"]
    assert Path("back/b.bmp.tif").read_text() == "edited"


@pytest.mark.parametrize("target", ["", "-q 40", "--max-error 2"])
@pytest.mark.parametrize("holder", ["set", "set.imgp"])
def test_thumbnails_decode_in_a_batch_as_each_does_alone(run, astronaut, tree, target, holder):
    Path("small").mkdir()
    names = [f"{index}{suffix}" for suffix in (".png", ".jpg", ".webp") for index in range(6)]
    for index, name in enumerate(names):
        picture = Image.fromarray(astronaut[8 * index :][:28, 200:228])
        picture = picture.convert("L") if index % 3 == 2 else picture
        # Some have other metadata, and some a name that hides their format.
        picture.save(f"small/{name}", "png", dpi=(72 + index % 2, 72))
    run(f"encode small -o {holder} {target}")
    together = run(f"decode {holder} -o together --json -j 1").reports
    assert len(together) == len(names)
    for name, report in together.items():
        (alone,) = run(f"decode {name} -o alone/ --json").reports.values()
        assert alone | {"output": ""} == report | {"output": ""}
    assert tree("together") == tree("alone")
