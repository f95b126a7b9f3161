"""Each lossless format gives back its samples and structure."""

import imagecodecs
import numpy as np
import pytest
from images.image_files import (
    assert_survives,
    chunk,
    noise,
    npy_file,
    palette_image,
    pillow,
    pillow_file,
    png_file,
    rewritten,
    seen,
)

from imgcomp.images import open_image, read_array


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize(("colour_type", "channels"), [(0, ()), (4, (2,)), (2, (3,)), (6, (4,))])
def test_png_keeps_depth_and_channels(dtype, colour_type, channels):
    pixels = noise(5, 7, *channels, dtype=dtype)
    rows = [row.astype(row.dtype.newbyteorder(">")).tobytes() for row in pixels]
    data = png_file(7, 5, 8 * pixels.itemsize, colour_type, rows)
    assert_survives(data, pixels)
    assert open_image(data).description.to_bytes() == b"\0"


@pytest.mark.parametrize(("depth", "row"), [(1, [1, 0]), (2, [170, 85]), (4, [153, 187])])
def test_shallow_grey_png_reads_as_in_pillow(depth, row):
    data = png_file(2, 1, depth, 0, [b"\x9b"])
    assert_survives(data, np.array([row], np.uint8))
    assert np.asarray(pillow(data)).astype(int).tolist() == [row]
    assert open_image(data).codes


def test_interlaced_png(capfd, caplog):
    data = png_file(2, 2, 8, 0, [b"\1", b"\2", b"\3\4"], interlace=1)
    assert_survives(data, np.array([[1, 2], [3, 4]], np.uint8))
    assert not capfd.readouterr().err and not caplog.records


def test_png_chunks_keep_their_places():
    before, after = chunk(b"gAMA", b"\0\0\xb1\x8f"), chunk(b"prVt", b"mine")
    copy = rewritten(png_file(1, 1, 8, 0, [b"\7"], before, after))
    assert copy.index(before) < copy.index(b"IDAT") < copy.index(after)


def test_colour_key_stays_exact_or_becomes_alpha():
    pixels = noise(4, 4, 3)
    data = pillow_file(pixels, "PNG", transparency=tuple(pixels[1, 2].tolist()))
    assert_survives(data, pixels)
    assert open_image(data).codes
    np.testing.assert_array_equal(read_array(rewritten(data, expand=True)), seen(data))


@pytest.mark.parametrize("colours", [2, 4, 16, 200])
@pytest.mark.parametrize("format", ["PNG", "GIF", "BMP", "TIFF"])
def test_palettes_keep_indices_and_colours(format, colours):
    options = {"transparency": 1, "optimize": False} if format in ("PNG", "GIF") else {}
    image = palette_image(colours)
    data = pillow_file(image, format, **options)
    assert open_image(data).codes
    copies = [assert_survives(data, np.asarray(image)), rewritten(data, expand=True)]
    for copy in copies + [rewritten(data, other) for other in ("png", "gif", "tiff", "webp")]:
        np.testing.assert_array_equal(seen(copy), seen(data))
    (page,) = open_image(data).training_pages()
    np.testing.assert_array_equal(page, seen(data)[..., :3])


@pytest.mark.parametrize("format", ["PNG", "BMP", "TIFF", "PPM"])
def test_one_bit(format):
    pixels = noise(9, 11, top=1)
    data = pillow_file(pixels.astype(bool), format)
    assert open_image(data).codes
    assert pillow(assert_survives(data, pixels)).mode == "1"
    np.testing.assert_array_equal(seen(rewritten(data, expand=True)), seen(data))


@pytest.mark.parametrize("channels", [(), (3,), (4,)])
def test_bmp(channels):
    pixels = noise(5, 7, *channels)
    data = pillow_file(pixels, "BMP", dpi=(300, 150))
    assert assert_survives(data, pixels) == data
    assert not open_image(data).codes


def test_interlaced_gif_with_a_comment():
    pixels = noise(20, 20)
    data = pillow_file(pixels, "GIF", comment=b"hello", interlace=True, optimize=False)
    assert pillow(assert_survives(data, pixels)).info["comment"] == b"hello"
    assert b"hello" not in rewritten(data, strip=True)


def test_lossless_webp_keeps_colour_under_transparency():
    pixels = noise(6, 5, 4)
    pixels[:3, :, 3] = 0
    assert_survives(pillow_file(pixels, "WEBP", lossless=True, exact=True), pixels)


@pytest.mark.parametrize("channels", [(), (3,), (4,)])
@pytest.mark.parametrize("format", ["JPEG", "WEBP", "AVIF"])
def test_lossy_formats_come_back_without_more_loss(format, channels):
    image = pillow(pillow_file(noise(17, 19, *channels), "PNG"))
    is_cmyk = format == "JPEG" and image.mode == "RGBA"
    data = pillow_file(image.convert("CMYK") if is_cmyk else image, format, progressive=True)
    copy = pillow(rewritten(data))
    assert (copy.format, copy.mode) == ("TIFF" if is_cmyk else "PNG", pillow(data).mode)
    np.testing.assert_array_equal(np.asarray(copy), np.asarray(pillow(data)))


@pytest.mark.parametrize("bits", [8, 10])
def test_a_grey_avif_has_one_channel_whatever_pillow_says(bits):
    pixels = noise(17, 19, dtype=np.uint8 if bits == 8 else np.uint16, top=2**bits - 1)
    data = bytes(imagecodecs.avif_encode(pixels, 100, bitspersample=bits, numthreads=1))
    np.testing.assert_array_equal(read_array(data), pixels, strict=True)


@pytest.mark.parametrize(
    ("data", "pixels"),
    [
        (b"P1\n3 1\n1 0 1\n", np.uint8([[0, 1, 0]])),
        (b"P2\n# note\n2 1\n15\n3 15\n", np.uint8([[3, 15]])),
        (b"P3\n1 1\n1000\n1 2 999\n", np.uint16([[[1, 2, 999]]])),
        (b"P5\n2 1\n255\n\n#", np.uint8([[10, 35]])),
        (b"P6\n1 1\n4095\n\x0f\xff\0\1\1\0", np.uint16([[[4095, 1, 256]]])),
    ],
)
def test_pnm_is_not_rescaled(data, pixels):
    assert assert_survives(data, pixels) == data


@pytest.mark.parametrize(
    "array",
    [
        noise(4, 5),
        noise(4, 5, 1),
        noise(3, 4, 5, 6, dtype=np.int16),
        noise(4, 5, dtype=np.uint16).astype(">u2"),
        np.asfortranarray(noise(4, 5, 3)),
    ],
)
def test_npy(array):
    data = npy_file(array)
    assert assert_survives(data, array.astype(array.dtype.newbyteorder("="))) == data
