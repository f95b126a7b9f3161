"""JPEG files through the commands, with the built-in weights and with trained ones."""

import io
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
from PIL import Image

import imgcomp
import imgcomp.pillow


@pytest.fixture
def folder(astronaut, photo):
    photo("in/other.png")
    for index in range(12):
        pixels = np.roll(astronaut, 3 * index, axis=0)[:192, 128:384]
        Image.fromarray(pixels).save(f"in/{index}.jpg", quality=85, progressive=index == 3)


def jpeg_files(tree, folder):
    return {name: data for name, data in tree(folder).items() if name.endswith(".jpg")}


@pytest.mark.parametrize("effort", [1, 3, 5])
def test_they_shrink_and_give_the_same_bytes_and_pixels(run, folder, tree, effort):
    reports = run(f"encode in -o set.imgp --effort {effort} --json --exclude *.png").reports
    for report in reports.values():
        assert (report["status"], report["fidelity"], report["reason"]) == ("ok", "bytes", None)
        assert report["bytes"] < 0.85 * report["source_bytes"]
    run("decode set.imgp -o back")
    assert tree("back") == jpeg_files(tree, "in")
    assert np.array_equal(imgcomp.open_pack("set.imgp")["3.jpg"], Image.open("in/3.jpg"))
    assert imgcomp.open_pack("set.imgp").image_file("3.jpg") == Path("in/3.jpg").read_bytes()
    assert run("info set.imgp --list --json").reports["set.imgp/3.jpg"]["width"] == 256


def test_loss_must_save_a_quarter_of_the_exact_form(run, folder):
    exact = run("encode in/0.jpg -o exact.imgc --json").reports["in/0.jpg"]
    outcomes = set()
    for quality in range(20, 95, 5):
        found = run(f"encode in/0.jpg -o a.imgc -f -q {quality} --json").reports["in/0.jpg"]
        assert found["bytes"] <= 0.75 * exact["bytes"] or found["bytes"] == exact["bytes"]
        outcomes.add(found["fidelity"])
    assert outcomes == {"lossy", "bytes"}


def test_a_stream_that_cannot_be_coded_is_stored_with_the_reason(run, folder):
    data = Path("in/0.jpg").read_bytes()
    Path("a.jpg").write_bytes(data.replace(b"\xff\xc0\0\x11", b"\xff\xc9\0\x11", 1))  # arithmetic
    report = run("encode a.jpg --json").reports["a.jpg"]
    assert report["status"] == "stored" and report["reason"]
    assert imgcomp.decode_file("a.jpg.imgc") == Path("a.jpg").read_bytes()


@pytest.mark.parametrize("output", ["out", "out.imgp"])
def test_a_trained_model_is_exact_and_travels_with_the_files(run, folder, tree, output):
    assert "JPEG files are" in run("train in -o m.imgm --lossless --epochs 1").err
    model = imgcomp.load_model("m.imgm")
    assert not model.is_lossy
    reports = run(f"encode in -o {output} -m m.imgm --json").reports
    assert {report["max_error"] for report in reports.values()} == {0}
    assert (reports["in/0.jpg"]["model"], reports["in/other.png"]["model"]) == (model.id, None)
    run(f"verify {output} --source in")
    run(f"decode {output} -o back")
    assert jpeg_files(tree, "back") == jpeg_files(tree, "in")
    assert run("encode in/other.png -m m.imgm -q 50 --json").reports["in/other.png"]["psnr"] > 30
    alone = run("encode in/0.jpg -m m.imgm -o -").out
    assert imgcomp.decode_file(alone) == Path("in/0.jpg").read_bytes()
    data = imgcomp.encode_file("in/0.jpg", model)
    assert np.array_equal(iio.imread(data, model=model), Image.open("in/0.jpg"))
    image = Image.open(io.BytesIO(alone))
    assert np.array_equal(image, Image.open("in/0.jpg"))


def test_a_file_that_is_cut_between_scans_is_damaged(run, folder):
    data = Path("in/3.jpg").read_bytes()
    Path("a.jpg").write_bytes(data[: data.rindex(b"\xff\xc4")])
    assert "damaged" in run("encode a.jpg", status=1).err
