import json
from pathlib import Path

import numpy as np
import pytest

import imgcomp
from imgcomp.analysis.inspection.block_portraits import neighbour_distances
from imgcomp.analysis.inspection.mosaics import mosaic_of
from imgcomp.analysis.inspection.portrait import portrait_of
from imgcomp.formats.builtin import builtin_model
from imgcomp.formats.model import Model
from imgcomp.primitives.picture import new_picture


@pytest.mark.parametrize(
    ("method", "options", "texts"),
    [
        ("pca", {}, ["Basis masks (64)", "Variance spectrum", "bits a block", "64 components"]),
        ("gha", {"components": 8}, ["Training curve", "8 components"]),
        ("kmeans", {"codebook_size": "auto"}, ["Stage 1 codewords", "elbow", "1 stage"]),
        ("som", {}, ["Lattice", "Distance map", "Hit counts"]),
        ("autoencoder", {"variant": "variational"}, ["filters", "sampled", "5 latents"]),
        ("mixture", {}, ["built-in", "each class", "32 components"]),
    ],
)
def test_each_method_is_drawn_with_what_encode_gives(
    run, trained, photo, psnr, method, options, texts
):
    pixels, model = photo("a.png"), trained(method, **options)
    if model:
        model.save("m.imgm")
    outcome = run(f"inspect {'m.imgm' if model else ''} --image a.png -q 50 -o a.svg --json")
    report, data = json.loads(outcome.out), imgcomp.encode(pixels, model, quality=50)
    assert report["ratio"] == pixels.size / len(data)
    assert report["psnr"] == pytest.approx(psnr(pixels, imgcomp.decode(data, model)))
    drawn = Path("a.svg").read_text()
    for text in [*texts, "Original", f"{report['ratio']:.1f}:1, {report['psnr']:.1f} dB"]:
        assert text in drawn


def test_the_bits_shown_are_those_in_the_file(run, trained, sample):
    trained("gha", components=8).save("m.imgm")
    np.save("a.npy", sample("camera"))
    run("inspect m.imgm --image a.npy --fixed-rate --ratio 11 -o a.svg")
    assert "46 bits a block" in Path("a.svg").read_text()  # 64 × 8 / 11 is 46.5


def test_reconstructions_are_projections_on_the_basis(trained, sample):
    model, picture = trained("pca"), new_picture(sample("camera")[200:264, 200:264, None])
    mean, basis = picture.colour.means[0], model.arrays["basis"][:5] / 4096
    blocks = picture.pixels.reshape(8, 8, 8, 8).swapaxes(1, 2).reshape(64, 64) - float(mean)
    expected = (blocks @ basis.T @ basis + mean).reshape(8, 8, 8, 8).swapaxes(1, 2)
    (found,) = portrait_of(model).reconstructions(picture, [5])
    assert abs(found.ravel() - expected.ravel().clip(0, 255)).max() < 1


def test_whole_images_are_rebuilt_about_their_mean(random, psnr):
    shape = random.integers(50, 200, (16, 16, 1))
    images = [(shape + random.integers(-3, 4, shape.shape)).astype(np.uint8) for _ in range(40)]
    model = imgcomp.train(images, method="pca", block_size=16)
    assert (
        psnr(images[0], next(portrait_of(model).reconstructions(new_picture(images[0]), [1]))) > 35
    )


def test_the_mixture_needs_fewer_components_than_one_basis(trained, sample, psnr):
    picture = new_picture(sample("chelsea")[100:164, 100:164])
    mixture, basis = (
        [
            psnr(picture.pixels, pixels)
            for pixels in portrait_of(model).reconstructions(picture, [1, 8, 32])
        ]
        for model in (builtin_model(), trained("pca"))
    )
    assert mixture == sorted(mixture) and mixture[1] > basis[1]


def test_masks_are_white_black_and_grey():
    mosaic = mosaic_of(np.array([[2, -2, 0, 1]]), 1)
    quarter = len(mosaic) // 4
    assert mosaic[quarter :: 2 * quarter, quarter :: 2 * quarter].tolist() == [[255, 0], [128, 191]]


def test_the_distance_map_averages_over_the_neighbours():
    assert neighbour_distances(np.array([[[0.0], [2.0], [8.0]]])).tolist() == [2, 4, 6]


@pytest.mark.parametrize("value", ["$x^", [1e400], [-1, 0], {"values": [0]}])
@pytest.mark.parametrize("method", ["pca", "som"])
def test_notes_may_hold_anything(run, trained, method, value):
    model = trained(method)
    keys = [*model.notes, "curve", "elbow", "variant", "mean_image"]
    Model(model.method, model.kind, model.arrays, dict.fromkeys(keys, value)).save("m.imgm")
    run("inspect m.imgm -o a.png")
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("shape", "dtype"), [((1, 1), "u1"), ((3, 900, 2), "i2"), ((2, 20, 20, 5), "u2")]
)
def test_every_kind_of_image_is_shown(run, model, random, shape, dtype):
    np.save("a.npy", random.integers(0, 250, shape).astype(dtype))
    for options in "m.imgm --fixed-rate -o a.png", "-o b.png":
        report = json.loads(run(f"inspect --image a.npy --json {options}").out)
        assert report["psnr"] is None or report["psnr"] > 30


def test_mistakes_are_refused_and_lose_nothing(run, model, photo):
    photo("a.png")
    assert "is an input" in run("inspect m.imgm --image a.png -o a.png -f", status=1).err
    assert "exists" in run("inspect m.imgm -o a.png", status=1).err
    assert "not an imgcomp model" in run("inspect a.png -o b.png", status=1).err
    assert "gone.png" in run("inspect m.imgm --image gone.png -o b.png", status=1).err
    for words in "m.imgm --ratio 3", "--image a.png --fixed-rate", "m.imgm --image .":
        run(f"inspect {words} -o b.png", status=2)
    assert not Path("b.png").exists()
