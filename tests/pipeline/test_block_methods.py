import numpy as np
import pytest

import imgcomp
from imgcomp.coders.block.codebook import Codebook
from imgcomp.coders.block.encoder.bit_allocation import bits_by_log_variance, fit_quantiser
from imgcomp.coders.block.encoder.codeword_search import CodewordSearch
from imgcomp.coders.block.encoder.projection import Projection
from imgcomp.coders.block.transform import Transform
from imgcomp.options import BLOCK_METHODS
from imgcomp.primitives.blocks import cut_blocks
from imgcomp.primitives.picture import new_picture


@pytest.mark.parametrize("method", BLOCK_METHODS)
def test_a_fixed_rate_keeps_under_its_cap_and_improves_with_it(trained, sample, psnr, method):
    pixels, model, scores = sample("chelsea")[:203, :301], trained(method), []
    for ratio in (60, 30, 15):
        data = imgcomp.encode(pixels, model, fixed_rate=True, ratio=ratio)
        assert 0.75 <= len(data) * ratio / pixels.size <= 1
        scores.append(psnr(pixels, imgcomp.decode(data, model)))
    assert 22 < scores[0] < scores[1] < scores[2]


def test_the_textbook_codec_comes_close_to_unquantised_pca(sample, psnr):
    pixels = sample("camera")[::2, ::2]
    model = imgcomp.train(pixels, method="gha", components=8)
    decoded = imgcomp.decode(imgcomp.encode(pixels, model, fixed_rate=True, ratio=11), model)
    blocks = pixels.reshape(32, 8, 32, 8).swapaxes(1, 2).reshape(-1, 64)
    left_out = np.linalg.eigvalsh(np.cov(blocks.T))[:-8].sum() / 64
    assert psnr(pixels, decoded) > 10 * np.log10(255**2 / left_out) - 0.3
    assert np.ptp(model.arrays["basis"][0]) < 0.2 * model.arrays["basis"][0].mean()  # the mean


@pytest.mark.parametrize(("method", "size"), [("pca", 32), ("gha", 5)])
def test_a_basis_need_not_hold_the_constant_block(random, psnr, method, size):
    patterns = random.random((4, size, size)) * (random.random((4, size, size)) < 0.3)
    weights = random.uniform(-30, 30, (8, 8, 4))
    pixels = np.rint(128 + np.einsum("rck,kyx->rycx", weights, patterns)).astype(np.uint8)
    pixels = pixels.reshape(8 * size, 8 * size)
    model = imgcomp.train(pixels, method=method, block_size=size, components=4)
    fixed, coded = (
        psnr(pixels, imgcomp.decode(imgcomp.encode(pixels, model, quality=90, **rate), model))
        for rate in ({"fixed_rate": True}, {})
    )
    assert coded > fixed - 2 > 40


def test_bits_follow_the_log_variance():
    assert bits_by_log_variance(np.array([4096, 256, 4, 1, 0]), 4).tolist() == [5, 3, 0, 0, 0]


@pytest.mark.parametrize(("bits", "lloyd_max"), [(1, 0.3634), (3, 0.03454), (5, 0.0025)])
def test_a_fitted_quantiser_is_near_the_best_for_a_gaussian(random, bits, lloyd_max):
    values = np.rint(random.normal(300, 1000, 10_000)).astype(np.int16)
    quantiser = fit_quantiser(values, bits)
    error = np.mean((quantiser.values()[quantiser.quantise(values)] - values) ** 2)
    assert error < 1.1 * lloyd_max * 1000**2


def test_the_codebook_search_matches_numpy(trained, random):
    model = trained("kmeans")
    codebook, words = Codebook(model, 8), model.arrays["codewords"].astype(int)
    blocks = random.integers(-900, 900, (40, 64), dtype=np.int16)
    indices, errors = CodewordSearch(codebook).search(blocks, 0.0)
    left = (blocks + 4) >> 3
    for stage, own in enumerate(words):
        distances = ((left[:, None] - own) ** 2).sum(axis=2)
        assert np.all(errors[:, stage + 1] <= distances.min(axis=1) + 1)
        left = left - own[indices[:, stage]]
        assert np.array_equal(errors[:, stage + 1], (left**2).sum(axis=1))
    rebuilt = codebook.reconstruct(indices, np.full(40, len(words), np.int32))
    assert np.array_equal(rebuilt >> 3, ((blocks + 4) >> 3) - left)


def test_a_priced_search_stops_where_no_stage_is_likely_to_pay(trained, sample):
    search = CodewordSearch(Codebook(trained("kmeans"), 8))
    plane = new_picture(sample("chelsea")).planes(slice(None), 8)[0]
    blocks, prices = cut_blocks(plane, 8)[0], search.prices(4.0)  # more blocks than a batch holds
    found = search.search(blocks, 4.0)
    search.prices = lambda _: prices._replace(
        least_errors=0 * prices.least_errors, most_deficit=np.inf
    )
    indices, errors = search.search(blocks, 4.0)
    spent = np.take_along_axis(prices.codewords.T, indices, axis=0).cumsum(axis=1)
    costs = (errors + np.pad(spent, ((0, 0), (1, 0))))[:, :-1]
    deficits = costs - np.minimum.accumulate(costs, axis=1)
    is_near = deficits < prices.most_deficit + errors[:, :-1] // 16
    tried = np.logical_and.accumulate(is_near & (errors[:, :-1] >= prices.least_errors), axis=1)
    assert 0 < tried.mean() < 0.5
    assert np.array_equal(found.errors[:, 1:], np.where(tried, errors[:, 1:], -1))
    assert np.array_equal(found.indices, indices * tried)


def test_a_network_gives_faint_blocks_no_coefficients(trained, random):
    model = trained("autoencoder")
    projection = Projection(model, Transform(model, 8))
    blocks = (random.normal(0, 1, (200, 64)) * random.uniform(0, 90, (200, 1))).astype(np.int16)
    is_strong = (blocks.astype(int) ** 2).sum(axis=1, keepdims=True) >= 1.25 * 320**2
    (found,) = projection.analyse(blocks, 320 << 4)
    assert np.array_equal(found, projection.coefficients(blocks) * is_strong)
    assert 0.3 < is_strong.mean() < 0.7 and not projection.analyse(blocks, 9000 << 4)[0].any()


@pytest.mark.parametrize("method", ["pca", "kmeans", "autoencoder"])
@pytest.mark.parametrize("size", [4, 5, 13, 32])
def test_other_block_sizes(trained, sample, psnr, method, size):
    pixels, model = sample("chelsea")[:101, :150], trained(method, block_size=size)
    for fixed_rate in (False, True):
        data = imgcomp.encode(pixels, model, quality=60, fixed_rate=fixed_rate)
        assert psnr(pixels, imgcomp.decode(data, model)) > (22 if method == "kmeans" else 30)
