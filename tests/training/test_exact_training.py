import numpy as np
import pytest
from jpeg_files import saved
from PIL import Image

import imgcomp
from imgcomp.cli import main
from imgcomp.coders.jpeg.coefficients import default_model
from imgcomp.formats.model import Model

GLYPHS = np.random.default_rng(0).integers(0, 4, (12, 8, 8)) * 85
PATTERN = np.random.default_rng(1).integers(0, 40, (24, 1)) + np.arange(24) % 5 * 9


def screenshot(seed):
    text = GLYPHS[np.random.default_rng(seed).integers(0, 12, (3, 8))]
    page = np.pad(text.swapaxes(1, 2).reshape(24, 64), 40, constant_values=255)
    return np.uint8(np.dstack([page, page, page // 2]))


def measurement(seed):
    """Aligned: all share a pattern that no filter could guess."""
    return np.uint16(500 + 9 * PATTERN + np.random.default_rng(seed).normal(0, 2, (24, 24)))


def woven(seed):
    threads = np.random.default_rng(seed).integers(0, 128, (2, 96, 3), np.uint8)
    return saved(threads[0][:, None] + threads[1], quality=80)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    for seed in range(100, 240):
        Image.fromarray(measurement(seed)).save(folder / f"cells{seed}.png")
    for seed in range(10):
        Image.fromarray(screenshot(seed)).save(folder / f"screen{seed}.png")
        (folder / f"cloth{seed}.jpg").write_bytes(woven(seed))
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return imgcomp.train(folder, lossless=True)


def test_one_model_serves_a_mixed_folder(model):
    assert model.notes["images"] == 160 and min(model.notes["gains"].values()) > 0.03
    for pixels in (screenshot(99), measurement(99)):
        data = imgcomp.encode(pixels, model)
        assert len(data) < 0.97 * len(imgcomp.encode(pixels))
        assert np.array_equal(imgcomp.decode(data, model), pixels)
    data = imgcomp.encode_file(woven(99), model)
    assert len(data) < len(imgcomp.encode_file(woven(99)))
    assert imgcomp.decode_file(data, model) == woven(99)


def test_the_report_gives_gains_speed_repayment_and_what_the_model_gives_away(model):
    *kinds, repayment, privacy = model.notes["summary"]
    for sentence, (kind, gain) in zip(kinds, model.notes["gains"].items(), strict=True):
        assert f"{kind} are {gain:.1%} smaller" in sentence and "to decode" in sentence
    assert "repaid after" in repayment and "pieces of the training pictures" in privacy


@pytest.mark.parametrize("part", ["jpeg", "samples", "graphics"])
def test_a_file_names_the_model_only_if_it_uses_a_part(model, part):
    arrays = {name: array for name, array in model.arrays.items() if not name.startswith(part)}
    others = Model(model.method, model.kind, arrays)
    if part == "jpeg":
        assert imgcomp.decode_file(imgcomp.encode_file(woven(99), others)) == woven(99)
    else:
        pixels = measurement(99) if part == "samples" else screenshot(99)
        assert np.array_equal(imgcomp.decode(imgcomp.encode(pixels, others)), pixels)


def test_a_model_for_a_bound_gains_under_it():
    model = imgcomp.train([measurement(seed) for seed in range(40)], max_error=2)
    data = imgcomp.encode(pixels := measurement(99), model, max_error=2)
    assert len(data) < 0.97 * len(imgcomp.encode(pixels, max_error=2))
    assert np.abs(imgcomp.decode(data, model).astype(int) - pixels).max() <= 2
    assert np.array_equal(imgcomp.decode(imgcomp.encode(pixels, model), model), pixels)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.complex64, bool])
def test_too_little_input_gives_the_built_in_model(dtype):
    model = imgcomp.train(np.arange(12).reshape(3, 4).astype(dtype), lossless=True)
    assert model.id == default_model().id and "built-in" in model.notes["summary"][-1]


@pytest.mark.parametrize(
    "options", [{"lossless": True, "max_error": 1}, {"max_error": 1, "method": "pca"}]
)
def test_options_that_disagree_are_refused(options):
    with pytest.raises(imgcomp.OptionError):
        imgcomp.train(measurement(0), **options)


def test_an_array_of_a_later_release_is_refused(model):
    later = Model(model.method, model.kind, {**model.arrays, "samples_more": np.zeros(1, "i2")})
    with pytest.raises(imgcomp.NewerFormatError):
        imgcomp.encode(measurement(0), later)


def test_inspect_shows_what_an_exact_model_holds(model, tmp_path, capsys):
    model.save(tmp_path / "m.imgm")
    with pytest.raises(SystemExit, match="0"):
        main(["inspect", str(tmp_path / "m.imgm"), "-o", str(tmp_path / "m.png")])
    told = " ".join("".join(capsys.readouterr()).split())
    assert all(words in told for words in ("JPEG files: a network", "24×24", "pieces of the"))
    assert Image.open(tmp_path / "m.png").width == 1650
