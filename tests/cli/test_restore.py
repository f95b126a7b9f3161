import pickle
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, PngImagePlugin

import imgcomp
from imgcomp.analysis.restore import float_planes
from imgcomp.analysis.restore.denoisers import Denoiser, new_denoiser
from imgcomp.analysis.restore.noise import measure_noise
from imgcomp.analysis.restore.windows import filtered, window_corners
from imgcomp.training.block.network import read_network


@pytest.fixture(scope="module")
def models(tmp_path_factory, astronaut):
    folder, images = tmp_path_factory.mktemp("models"), [astronaut[256:], astronaut[:256, 300:]]
    for name, options in {
        "network": {"method": "autoencoder", "variant": "denoising"},
        "som": {"method": "som", "codebook_size": 36},
        "plain": {"method": "autoencoder", "epochs": 1},
    }.items():
        imgcomp.train(images, **options).save(folder / name)
    return folder


@pytest.fixture
def restore(run, models):
    """Restore an array, and return the result and its report."""

    def restore(pixels, *flags, holes=None, model="network"):
        np.save("in.npy", pixels)
        if holes is not None:
            np.save("mask.npy", holes)
            flags += ("--mask", "mask.npy")
        outcome = run("restore in.npy -o out.npy -f --json -m", models / model, *flags)
        result = np.load("out.npy")
        assert (result.shape, result.dtype) == (pixels.shape, pixels.dtype)
        return result, outcome.reports["in.npy"]

    return restore


@pytest.fixture
def face(astronaut):
    return astronaut[60:188, 160:288].copy()


def with_noise(pixels, sigma, random):
    limits = np.iinfo(pixels.dtype)
    noisy = np.rint(pixels + random.normal(0, sigma, pixels.shape))
    return noisy.clip(limits.min, limits.max).astype(pixels.dtype)


def error(first, second):
    return np.sqrt(np.mean((first.astype(float) - second) ** 2))


def test_the_kernel_matches_the_network(models, random):
    model, blocks = imgcomp.load_model(models / "network"), random.normal(0, 300, (200, 64))
    found = pickle.loads(pickle.dumps(new_denoiser(model))).apply(blocks.astype(np.float32), 200)
    assert np.allclose(found, read_network(model).reconstruct(blocks, 200), atol=0.05)


@pytest.mark.parametrize("size", [4, 5, 8])
def test_windows_return_to_where_they_were_cut(size, random):
    plane = random.normal(0, 1, (21, 30)).astype(np.float32)
    flatten = Denoiser(size, lambda blocks, noise: 0 * blocks)
    for turn in range(8):
        expected = plane.copy()
        expected[3 : 3 + size, 7 : 7 + size] = plane[3 : 3 + size, 7 : 7 + size].mean()
        assert np.allclose(
            filtered(flatten, plane, 9, np.array([[3, 7, turn]])), expected, atol=1e-5
        )
        corners = window_corners(plane.shape, size, size // 2, turn)
        assert (filtered(flatten, plane, 9, corners) != plane).all()


@pytest.mark.parametrize("sigma", [8, 20, 40])
def test_noise_is_measured_despite_clipping_and_a_border(astronaut, sigma, random):
    pixels = np.pad(with_noise(astronaut, sigma, random), ((0, 200), (0, 0), (0, 0)))
    assert np.allclose(measure_noise(pixels, None, float_planes.Frame(0, 255, 1)), sigma, rtol=0.12)


@pytest.mark.parametrize("model", ["network", "som"])
@pytest.mark.parametrize("flags", [(), ("--noise", 20)])
@pytest.mark.parametrize("channels", [[1], [0, 1, 2]])
def test_noise_is_removed(restore, face, random, model, flags, channels):
    clean = face[:, :, channels]
    result, report = restore(with_noise(clean, 20, random), *flags, model=model)
    assert error(result, clean) < 9 and report["noise"] == pytest.approx(20, abs=1.5)


def test_grey_in_three_channels_is_restored_as_grey(restore, face, random):
    noisy = with_noise(face[:, :, :1], 20, random)
    assert (restore(noisy.repeat(3, 2), "--noise", 20)[0] == restore(noisy, "--noise", 20)[0]).all()


def test_clean_images_are_left_nearly_alone(restore, face):
    drawing = np.full((90, 90), 255, np.uint8)
    drawing[20:60:9, 20:70] = 0
    assert error(restore(face)[0], face) < 2 and np.array_equal(restore(drawing)[0], drawing)


@pytest.mark.parametrize("dtype", [np.uint16, np.int16])
@pytest.mark.parametrize("model", ["network", "som"])
def test_deep_stacks_of_many_channels(restore, face, random, dtype, model):
    bands = np.dstack([face, face[:, :, :2]]).astype(int) * 100
    clean = (np.stack([bands, bands[::-1]]) + np.iinfo(dtype).min + 9000).astype(dtype)
    result, report = restore(with_noise(clean, 2000, random), model=model)
    assert error(result, clean) < 950 and report["noise"] == pytest.approx(2000, rel=0.06)


@pytest.mark.parametrize("model", ["network", "som"])
def test_holes_are_filled_from_the_other_pixels_alone(restore, face, random, model):
    holes = random.random(face.shape[:2]) < 0.2
    holes[:, 40:43] = holes[70:90, 20:44] = holes[-12:, -12:] = True
    black, white = (np.where(holes[..., None], np.uint8(value), face) for value in (0, 255))
    result, report = restore(black, holes=holes, model=model)
    assert np.array_equal(result, restore(white, holes=holes, model=model)[0])
    assert np.array_equal(result[~holes], face[~holes]) and report["filled"] == holes.sum()
    assert error(result[holes], face[holes]) < 0.35 * face.std()


def test_a_huge_hole_takes_the_colour_around_it(restore):
    holes = np.pad(np.ones((150, 150), np.float32), 3)
    pixels = np.where(holes[..., None], 0, [200, 90, 30]).astype(np.uint8)
    assert error(restore(pixels, holes=holes)[0], np.array([200, 90, 30])) < 1


def test_holes_and_noise_together(restore, face, random):
    holes, noisy = np.zeros(face.shape[:2], bool), with_noise(face, 20, random)
    holes[::20] = True
    assert error(restore(noisy * ~holes[..., None], "--noise", "auto", holes=holes)[0], face) < 9


def test_tiles_and_threads_leave_no_trace(restore, face, random, monkeypatch):
    noisy = with_noise(face, 20, random)
    whole = restore(noisy)[0]
    monkeypatch.setattr(float_planes, "_SIDE", 64)
    tiled = restore(noisy, "-j", 1)[0]
    assert np.array_equal(tiled, restore(noisy, "-j", 3)[0]) and error(tiled, whole) < 0.5


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (3, 2, 3), (9, 7, 2)])
@pytest.mark.parametrize("flags", [(), ("--noise", 1e-30), ("--noise", 65535)])
def test_tiny_and_flat_images_stay_flat(restore, shape, flags):
    holes = np.arange(shape[0] * shape[1]).reshape(shape[:2]) % 2 == 1
    for mask in (None, holes):
        assert (restore(np.full(shape, 77, np.uint8), *flags, holes=mask)[0] == 77).all()


def test_a_folder_keeps_alpha_metadata_and_depth(run, models, face, random, photo):
    photo("in/deep/b.jpg")
    text, alpha = PngImagePlugin.PngInfo(), random.integers(0, 256, face.shape[:2], np.uint8)
    text.add_text("Title", "kept")
    Image.fromarray(np.dstack([with_noise(face, 20, random), alpha])).save("in/a.png", pnginfo=text)
    Image.fromarray(face).quantize(16).save("in/c.gif")
    tifffile.imwrite("in/d.tif", face[:, :, 0] * np.uint16(16), software="kept")
    Path("in/bad.png").write_text("no image")
    Path("in/notes.txt").write_text("no image")
    assert "1 failed" in run("restore in -o out -m", models / "network", status=1).err
    written = sorted(path.name for path in Path("out").rglob("*.*"))
    assert written == ["a.png", "b.jpg.png", "c.gif.png", "d.tif"]
    with Image.open("out/a.png") as image, tifffile.TiffFile("out/d.tif") as deep:
        assert image.info["Title"] == deep.pages[0].software == "kept"
        assert np.array_equal(image.getchannel("A"), alpha) and deep.asarray().max() > 3000
        assert error(np.asarray(image)[:, :, :3], face) < 9


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("a.png -o b.png -m plain", 1, "--variant denoising"),
        ("a.png -o b.png -m som --noise -1", 2, "--noise"),
        ("a.png -o b.png -m som --noise nan", 2, "--noise"),
        ("a.png -o b.xyz -m som", 1, "not a known image format"),
        ("a.png -o b.png -m som --mask none.png", 1, "--mask none.png: cannot read"),
        ("a.png -o b.png -m som --mask small.png", 1, "the mask is 3×2"),
        ("a.png -o b.png -m som --mask full.png", 1, "the whole image"),
        ("a.png -o full.png -m som", 1, "exists"),
        ("a.png -o a.png -m som -f", 1, "is an input"),
        ("a.png -o full.png -m som -f --mask full.png", 1, "is an input"),
        ("moving.gif -o b.png -m som", 1, "choose TIFF"),
        ("a.jpg a.jpg.png -o out -m som", 2, "would both be written"),
    ],
)
def test_refusals_change_nothing(run, models, photo, words, status, message):
    frames = [
        Image.fromarray(photo(name, 9 * n))
        for n, name in enumerate(("a.png", "a.jpg", "a.jpg.png"))
    ]
    frames[0].save("moving.gif", save_all=True, append_images=frames[1:])
    Image.new("L", (3, 2)).save("small.png")
    Image.new("1", frames[0].size, 1).save("full.png")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    arguments = [models / word if word in ("som", "plain") else word for word in words.split()]
    assert message in run("restore", *arguments, status=status).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
