import hashlib
import io

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from imgcomp.coders.bounded import decode_bounded, encode_bounded
from imgcomp.coders.bounded.tile_modes import Mode
from imgcomp.errors import DamagedFileError, NewerFormatError
from imgcomp.formats.fields import varint

SAMPLE_TYPES = [np.uint8, np.uint16, np.int16]


def scramble(shape, top):
    """Noise in 0..top that does not depend on NumPy's generators, so that bytes can be pinned."""
    size = 4 * int(np.prod(shape))
    words = np.frombuffer(hashlib.shake_128(b"noise").digest(size), "<u4")
    return (words % (top + 1)).astype(np.int64).reshape(shape)


def photo(height, width, channels, dtype=np.uint8):
    """Ridges with grain that the channels share, clipped at both ends of the type's range."""
    y, x, channel = np.ogrid[:height, :width, :channels]
    limits = np.iinfo(dtype)
    ridges = abs((x * x // 64 + 3 * y) % 600 - 300) - 25 + 4 * channel
    picture = (ridges + scramble((height, width, 1), 8)) * ((limits.max - limits.min) // 255)
    picture += scramble((height, width, channels), 2) + limits.min
    return picture.clip(limits.min, limits.max).astype(dtype)


def labels(size, dtype):
    y, x = np.ogrid[:size, :size]
    mask = np.zeros((size, size, 1), dtype)
    for label, (row, column) in enumerate(scramble((8, 2), size), 1):
        mask[(y - row) ** 2 + (x - column) ** 2 < (size // 12) ** 2] = label * label
    return mask


def screenshot(channels):
    """Lines of text in an alphabet of eight random glyphs."""
    glyphs = scramble((8, 12, 8), 3) // 3
    page = np.block([[glyphs[letter] for letter in line] for line in scramble((10, 20), 7)])
    return scramble((2, channels), 255).astype(np.uint8)[page]


def round_trip(samples, bound):
    data = encode_bounded(samples, bound)
    out = np.empty_like(samples)
    decode_bounded(data, out, bound)
    assert np.abs(out.astype(int) - samples).max() <= bound
    return data


@pytest.mark.parametrize("dtype", SAMPLE_TYPES)
@pytest.mark.parametrize("bound", [0, 1, 4, 300, 10**30])
@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (1, 70, 2), (70, 1, 3), (2, 3, 4), (37, 53, 3), (9, 17, 35)]
)
def test_every_sample_is_within_the_bound(shape, bound, dtype):
    limits = np.iinfo(dtype)
    extremes = np.array([limits.min, limits.min + 1, limits.max], dtype)[scramble(shape, 2)]
    noise = (scramble(shape, limits.max - limits.min) + limits.min).astype(dtype)
    for samples in (photo(*shape, dtype), extremes, noise):
        round_trip(samples, bound)


@pytest.mark.parametrize("dtype", SAMPLE_TYPES)
def test_strided_arrays_code_like_their_copies(dtype):
    samples = photo(60, 80, 4, dtype)[::-2, ::3, 1:].transpose(1, 0, 2)
    samples.flags.writeable = False
    data = encode_bounded(samples, 0)
    assert data == encode_bounded(samples.copy(), 0)
    canvas = np.zeros((*samples.shape[:2], 6), dtype)
    decode_bounded(memoryview(data), canvas[:, :, ::2], 0)
    assert np.array_equal(canvas[:, :, ::2], samples)
    assert not canvas[:, :, 1::2].any()


@pytest.mark.parametrize("shape", [(8200, 5, 1), (3, 4100, 2), (260, 2050, 1)])
def test_threads_do_not_change_a_tiled_image(shape):
    samples = photo(*shape, np.uint16)
    data = encode_bounded(samples, 0)
    assert encode_bounded(samples, 0, threads=3) == data
    out = np.empty_like(samples)
    decode_bounded(data, out, 0, threads=3)
    assert np.array_equal(out, samples)


@pytest.mark.parametrize("bound", [0, 1, 4])
def test_photographs_are_smaller_than_jpeg_ls(bound):
    samples = photo(128, 192, 3)
    assert len(round_trip(samples, bound)) < 0.8 * len(imagecodecs.jpegls_encode(samples, bound))


@pytest.mark.parametrize("bound", [0, 9])
def test_flat_images_are_exact_and_nearly_free(bound):
    samples = np.full((500, 700, 3), (201, 7, 90), np.uint8)
    data = encode_bounded(samples, bound)
    out = np.empty_like(samples)
    decode_bounded(data, out, bound)
    assert np.array_equal(out, samples)
    assert len(data) < 32


@pytest.mark.parametrize("dtype", SAMPLE_TYPES)
def test_label_masks_are_nearly_free(dtype):
    assert len(round_trip(labels(512, dtype), 0)) < 800


@pytest.mark.parametrize(("dtype", "bits"), [(np.uint8, 8), (np.uint16, 12), (np.uint16, 16)])
def test_noise_barely_grows(dtype, bits):
    samples = scramble((128, 128, 1), 2**bits - 1).astype(dtype)
    assert len(round_trip(samples, 0)) < 1.03 * samples.size * bits / 8


@pytest.mark.parametrize(
    "values", [np.arange(256) << 4, np.arange(256) * 257, np.arange(256) * 65535 // 1023 + 9]
)
def test_unused_values_cost_little(values):
    samples = photo(128, 128, 1)
    spread = values.astype(np.uint16)[samples]
    assert len(round_trip(spread, 0)) < 1.03 * len(encode_bounded(samples, 0))
    for bound in (15, 16, 64, 65, 600):
        round_trip(spread, bound)


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_screenshots_are_no_larger_than_webp(channels):
    samples = screenshot(channels)
    webp = io.BytesIO()
    Image.fromarray(samples.squeeze()).save(webp, "WEBP", lossless=True, exact=True)
    data = round_trip(samples, 0)
    assert data[0] == Mode.WEBP
    assert len(data) <= webp.tell()


@pytest.mark.parametrize("alpha", [0, 255])
def test_webp_keeps_colours_under_uniform_alpha(alpha):
    samples = screenshot(4)
    samples[:, :, 3] = alpha
    assert round_trip(samples, 0)[0] == Mode.WEBP


@pytest.mark.parametrize(
    ("samples", "bound", "digest"),
    [
        (photo(140, 150, 3), 0, "b6b9a128eb5e"),
        (photo(140, 150, 3), 2, "9802e4a60cd8"),
        (photo(40, 50, 2, np.int16), 0, "f78ca0e8a82f"),
        (labels(200, np.uint16), 0, "5d5fedefd266"),
    ],
)
def test_the_format_does_not_drift(samples, bound, digest):
    assert hashlib.sha256(encode_bounded(samples, bound)).hexdigest()[:12] == digest


@pytest.mark.parametrize(
    "samples",
    [
        photo(20, 37, 3),
        photo(20, 37, 2, np.int16),
        (np.arange(256, dtype=np.uint16) ** 2)[photo(60, 20, 1) // 8 * 8],
        labels(64, np.uint16),
        screenshot(3),
    ],
)
def test_damage_is_refused_or_decodes_to_something(samples):
    random, data, refused = np.random.default_rng(0), encode_bounded(samples, 0), 0
    for _ in range(200):
        damaged = bytearray(data[: random.choice([len(data), random.integers(len(data)) + 1])])
        damaged[int(len(damaged) * random.random() ** 3)] = random.integers(256)
        try:
            decode_bounded(bytes(damaged), np.empty_like(samples), random.choice([0, 3, 65535]))
        except (DamagedFileError, NewerFormatError):
            refused += 1
    assert refused > 100


@pytest.mark.parametrize(
    "data",
    [
        b"",
        bytes([Mode.RAW, 1, 2, 3]),
        bytes([Mode.WEBP, 0, 0]),
        bytes([Mode.RANKED, 0, 0, 1, 0]),
        bytes([Mode.RANKED, 0, 1]) + varint(1 << 60) + b"\0",
        bytes([Mode.RANKED, 0, 1, 100, 1, 0]),
    ],
)
def test_impossible_tiles_are_refused(data):
    with pytest.raises(DamagedFileError):
        decode_bounded(data, np.empty((4, 4, 1), np.uint16), 0)
