import numpy as np
import pytest

from imgcomp.primitives.blocks import cut_blocks, paste_blocks
from imgcomp.primitives.colour import SLACK
from imgcomp.primitives.fixed_point import DenseLayer, apply_layer, packed, padded_width
from imgcomp.primitives.picture import new_picture, used_range
from imgcomp.primitives.scaling import add_doubled, halved
from imgcomp.primitives.steps import COARSEST_CODE, step_code, step_size

TAPS = np.array([2, -17, 69, 229, -34, 7], np.int32)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("shape", [(1, 1), (5, 13), (70, 67)])
@pytest.mark.parametrize(
    ("dtype", "low", "high"), [("u1", 0, 255), ("u2", 900, 1300), ("i2", -200, 99)]
)
def test_planes_hold_samples_exactly(random, channels, shape, dtype, low, high):
    pixels = random.integers(low, high + 1, (*shape, channels)).astype(dtype)
    picture, back = new_picture(pixels), np.empty_like(pixels)
    planes = picture.planes(slice(None), 8)
    picture.colour.to_pixels(planes, back)
    assert np.array_equal(back, pixels)
    means, matrix, shift = picture.colour
    padded = np.pad(pixels, [(0, -shape[0] % 8), (0, -shape[1] % 8), (0, 0)], "edge")
    plain = (padded - means) @ np.linalg.inv(matrix / 128) * 2.0**shift
    assert np.abs(planes[:, :, :-SLACK] - plain.transpose(2, 0, 1)).max() < 2.5


def test_a_hot_pixel_does_not_move_the_used_range(random):
    channel = random.integers(100, 301, (64, 64)).astype(np.uint16)
    channel[3, 3] = 65535
    assert used_range(channel) == (100, 300)


@pytest.mark.parametrize("size", [4, 5, 8, 12, 31, 32])
def test_blocks_are_cut_as_numpy_would_and_pasted_back(random, size):
    plane = random.integers(-7000, 7000, (2 * size, 3 * size + SLACK), dtype=np.int16)
    plain = plane[:, :-SLACK].reshape(2, size, 3, size).swapaxes(1, 2).reshape(6, -1)
    blocks, means = cut_blocks(plane, size)
    assert np.array_equal(means, np.floor(plain.mean(axis=1) + 0.5))
    assert np.array_equal(blocks[:, : size * size], plain - means[:, None])
    assert not blocks[:, size * size :].any()
    back = np.zeros_like(plane)
    paste_blocks(blocks, means, size, back)
    assert np.array_equal(back[:, :-SLACK], plane[:, :-SLACK])


@pytest.mark.parametrize(("inputs", "outputs"), [(1, 1), (25, 7), (64, 64), (130, 97)])
def test_a_layer_is_a_rounded_matrix_product(random, inputs, outputs):
    weights = random.integers(-4000, 4000, (inputs, outputs), dtype=np.int16)
    rows = np.zeros((70, padded_width(inputs)), np.int16)
    rows[:, :inputs] = random.integers(-3000, 3000, (70, inputs))
    plain = ((rows[:, :inputs].astype(int) @ weights + 512) >> 10).clip(-32768, 32767)
    layer = DenseLayer(packed(weights), 10)
    assert np.array_equal(apply_layer(layer, rows)[:, :outputs], plain)
    assert np.array_equal(apply_layer(layer, rows, rectify=True)[:, :outputs], plain.clip(0))


def doubled_rows(values, taps):
    wide = np.pad(values.astype(int), ((3, 3), (0, 0)), "edge")
    rows = [
        own @ wide[index + start : index + start + 6]
        for index in range(len(values))
        for start, own in ((0, taps), (1, taps[::-1]))
    ]
    return (np.array(rows) + 128).astype(np.int32) >> 8


@pytest.mark.parametrize("width", [4, 12, 16, 44])
@pytest.mark.parametrize(("largest", "gain"), [(3000, 1), (32767, 1), (32767, 2), (32767, 143)])
def test_doubling_matches_numpy_for_any_band_of_rows(random, width, largest, gain):
    small, taps = random.integers(-largest, largest, (21, width), dtype=np.int16), TAPS * gain
    plain = doubled_rows(doubled_rows(small, taps).T, taps).T.clip(-32768, 32767)
    for rows in (slice(0, 42), slice(0, 8), slice(16, 24), slice(32, 42)):
        out = np.ones_like(plain[rows], np.int16, order="C")
        add_doubled(small, taps, rows.start, out)
        assert np.array_equal(out, np.minimum(plain[rows] + 1, 32767))


def test_halving_undoes_doubling_of_a_smooth_plane():
    small = (1000 * np.sin(np.add.outer(np.arange(20) / 3, np.arange(24) / 4))).astype(np.int16)
    large = np.zeros((40, 48), np.int16)
    add_doubled(small, TAPS, 0, large)
    assert np.abs(halved(large, TAPS) - small)[3:-3, 3:-3].max() <= 12


def test_steps_rise_with_their_codes():
    assert np.all(np.diff([step_size(code) for code in range(COARSEST_CODE + 1)]) >= 0)
    for levels in (0.5, 3, 19.5, 1000):
        assert step_size(step_code(levels)) == pytest.approx(levels * 256, rel=0.005)
