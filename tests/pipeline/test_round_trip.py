"""What every method promises, through the public functions."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import imgcomp
from imgcomp.options import BLOCK_METHODS, METHODS


@pytest.fixture(params=METHODS)
def model(request, trained):
    return trained(request.param)


@pytest.fixture
def cat(sample):
    return sample("chelsea")[40:231, 100:361]


def through(pixels, model, **options):
    data = imgcomp.encode(pixels, model, **options)
    return data, imgcomp.decode(data, model)


def test_quality_buys_psnr_with_bytes(model, cat, psnr):
    results = [through(cat, model, quality=quality) for quality in (0, 25, 50)]
    sizes, scores = [len(data) for data, _ in results], [psnr(cat, back) for _, back in results]
    assert sizes == sorted(sizes) and scores == sorted(scores)
    assert 24 < scores[0] < 29 and 31 < scores[2] < 38 and sizes[2] < cat.size / 12


@pytest.mark.parametrize(
    "shape",
    [(1, 1), (1, 9), (17, 1), (7, 9, 1), (33, 15, 3), (9, 8, 5), (2, 10, 11, 3), (1, 5, 6, 1)],
)
def test_any_shape_comes_back(model, cat, psnr, shape):
    pages, height, width, channels = (1, *shape, 1)[:4] if len(shape) < 4 else shape
    bands = cat[: pages * height, :width][:, :, np.arange(channels) % 3]
    pixels = bands.reshape(shape)
    assert psnr(pixels, through(pixels, model, quality=90)[1]) > 30


@pytest.mark.parametrize(
    ("dtype", "gain", "offset"), [("u2", 16, 0), ("u2", 257, 0), ("i2", 9, -900)]
)
def test_deep_samples_do_as_well_as_shallow_ones(model, cat, psnr, dtype, gain, offset):
    deep = (cat.astype(int) * gain + offset).astype(dtype)
    shallow = psnr(cat, through(cat, model, bpp=1)[1])
    assert psnr(deep, through(deep, model, bpp=1)[1], 255 * gain) > shallow - 0.4


def test_deep_samples_stay_exact_without_a_target(model, cat):
    deep = cat.astype(">u2") * 9
    assert np.array_equal(imgcomp.decode(imgcomp.encode(deep, model)), deep)


def test_a_hot_pixel_is_kept_and_costs_the_rest_nothing(model, cat, psnr):
    clean = cat[:, :, 1].astype(np.uint16) * 4
    hot = clean.copy()
    hot[50, 60] = 65535
    back = through(hot, model, quality=40)[1]
    assert back[50, 60] == 65535
    assert psnr(hot, back) > psnr(clean, through(clean, model, quality=40)[1]) - 1.5


def test_a_dim_channel_keeps_its_detail_beside_a_bright_one(model, cat, psnr):
    pixels = cat.astype(np.uint16) * np.array([200, 1, 200], np.uint16)
    assert psnr(pixels[:, :, 1], through(pixels, model, quality=50)[1][:, :, 1]) > 31


@pytest.mark.parametrize("channels", [2, 4])
def test_alpha_is_exact(model, cat, channels):
    pixels = np.dstack([cat[:, :, : channels - 1], cat[::-1, :, 0]])
    assert np.array_equal(through(pixels, model, quality=20)[1][:, :, -1], pixels[:, :, -1])
    lossy = through(pixels, model, quality=20, alpha=False)[1]
    assert not np.array_equal(lossy[:, :, -1], pixels[:, :, -1])


@pytest.mark.parametrize("value", [0, 255, (13, 200, 77)])
def test_a_flat_image_is_exact(model, value):
    pixels = np.full((100, 130, 3), value, np.uint8)
    data, back = through(pixels, model, quality=0)
    assert np.array_equal(back, pixels) and len(data) < 60


def test_the_harshest_patterns_do_not_overflow(trained, random, psnr):
    noise = random.integers(2, size=(96, 96, 1), dtype=np.uint8).repeat(3, axis=2) * 255
    for pixels in (noise, noise.repeat(8, 0).repeat(4, 1)[:96, :96]):
        for model in (trained("pca"), trained("pca", block_size=32), None):
            assert psnr(pixels, through(pixels, model, quality=100)[1]) > 41


def test_psnr_is_a_floor(model, cat, psnr):
    assert 31 <= psnr(cat, through(cat, model, psnr=31)[1]) < 31.2


@pytest.mark.parametrize("target", [{"bpp": 0.5}, {"ratio": 48}])
def test_size_is_a_cap(model, cat, target):
    assert 0.97 <= len(imgcomp.encode(cat, model, **target)) / (cat.size / 48) <= 1


def test_targets_hold_for_each_page(model, cat, psnr):
    stack = np.stack([cat, cat // 2])
    back = through(stack, model, psnr=32)[1]
    assert all(32 <= psnr(*pair) < 32.3 for pair in zip(stack, back, strict=True))
    assert len(imgcomp.encode(stack, model, ratio=40)) <= stack.size / 40


@pytest.mark.parametrize("bound", [0, 1, 4])
def test_max_error_holds_for_every_sample(model, cat, bound):
    assert np.abs(through(cat, model, max_error=bound)[1].astype(int) - cat).max() == bound


def test_a_target_out_of_reach_names_the_best(trained, cat):
    with pytest.raises(imgcomp.TargetError, match=r"reaches \d\d\.\d\d dB at best"):
        imgcomp.encode(cat, trained("pca", components=4), psnr=45)
    with pytest.raises(imgcomp.TargetError, match=r"smallest file .* is \d+ bytes"):
        imgcomp.encode(cat, bpp=0.001)


def test_stripes_give_the_same_bytes_on_any_threads(model, sample, psnr):
    tall = np.tile(sample("camera")[100:400], (4, 1))
    data = imgcomp.encode(tall, model, quality=30, threads=1)
    assert data == imgcomp.encode(tall, model, quality=30, threads=3)
    back = imgcomp.decode(data, model, threads=1)
    assert np.array_equal(back, imgcomp.decode(data, model, threads=3)) and psnr(tall, back) > 27


def test_calls_are_safe_in_threads_and_after_a_fork(model, cat):
    expected = imgcomp.encode(cat, model)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: imgcomp.encode(cat, model), range(8))) == {expected}
    if (child := os.fork()) == 0:
        os._exit(imgcomp.encode(cat, model, threads=2) != expected)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("method", BLOCK_METHODS)
def test_a_model_learned_from_the_image_is_embedded(method, cat, psnr):
    options = {} if method == "pca" else {"epochs": 3}
    data = imgcomp.encode(cat, method=method, quality=40, **options)
    assert psnr(cat, imgcomp.decode(data)) > 26


def test_missing_and_wrong_models_are_told_apart(trained, cat):
    data = imgcomp.encode(cat, model := trained("pca"))
    with pytest.raises(imgcomp.MissingModelError, match=model.id):
        imgcomp.decode(data)
    with pytest.raises(imgcomp.WrongModelError, match=model.id):
        imgcomp.decode(data, trained("gha"))
    embedded = imgcomp.encode(cat, model, embed_model=True)
    assert np.array_equal(imgcomp.decode(embedded), imgcomp.decode(data, model))


@pytest.mark.parametrize(
    "options",
    [
        {"quality": 101},
        {"quality": "70"},
        {"psnr": float("nan")},
        {"quality": 0, "bpp": 1},
        {"fixed_rate": True},
        {"components": 4},
        {"method": "pca", "effort": 2},
        {"method": "pca", "codebook_size": 8},
        {"qualty": 5},
        {"threads": 0},
        {"model": "m.imgm"},
    ],
)
def test_bad_options_are_refused(cat, options):
    with pytest.raises(imgcomp.OptionError):
        imgcomp.encode(cat, **options)


@pytest.mark.parametrize(
    "pixels", [np.zeros((4, 4), object), np.zeros((0, 4), "u1"), np.zeros(4, "u1"), None]
)
def test_bad_pixels_are_refused(pixels):
    with pytest.raises(imgcomp.ImageError):
        imgcomp.encode(pixels)


def test_the_pixel_limit_holds_both_ways(cat):
    with pytest.raises(imgcomp.LimitError):
        imgcomp.encode(cat, max_pixels=1000)
    with pytest.raises(imgcomp.LimitError):
        imgcomp.decode(imgcomp.encode(cat), max_pixels=1000)
